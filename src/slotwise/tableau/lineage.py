"""Works out what content reads, from what the Metadata API says of it and of what feeds it.

The API's `upstream…` fields are shortcuts, which may reach past direct neighbours. Only a
workbook's link to a published data source is known to be direct. Elsewhere all that is upstream
counts, since a table that is behind an extract may also be read directly.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from slotwise.core.model.content import ContentLineage
from slotwise.core.model.lineage import Reading, RemoteContent, RemoteTable
from slotwise.tableau import metadata
from slotwise.tableau.errors import BadReply
from slotwise.tableau.metadata import Described, Metadata, Row
from slotwise.tableau.remote_tables import is_file, remote_table, text_of
from slotwise.tableau.site import SiteClient

MAX_INPUTS = 1000  # of one item

# Owners read these, so they name nothing.
NOT_INDEXED = "Tableau's Metadata API does not know all of its content yet."
BACKFILL = "Tableau is still building the index of its Metadata API."
PARTIAL = "Tableau's Metadata API gave only a part of its answer."
HIDDEN = "Tableau hides some of what it reads from Slotwise's user."
OLD_SCHEMA = "This Tableau's Metadata API does not say all that feeds its content."
CUSTOM_SQL = "It has custom SQL in which Tableau cannot find the tables."
VIRTUAL = "It reads a virtual connection, which may have an extract of its own."
FILE = "It reads a file, whose changes are not reported."
NO_TABLES = "Tableau names no table for one of its connections."
TOO_MANY = f"It has over {MAX_INPUTS:,} inputs."
_PASSING = (NOT_INDEXED, BACKFILL, PARTIAL)
_BY_CODE = {metadata.BACKFILL: BACKFILL, metadata.FILTERED: HIDDEN, metadata.OLD_SCHEMA: OLD_SCHEMA}
_LINKS = {
    "parentPublishedDatasources": "datasource",
    "upstreamDatasources": "datasource",
    "upstreamFlows": "flow",
}


class Item(NamedTuple):
    type: str  # datasource, workbook or flow
    id: str


class Subject(NamedTuple):
    item: Item
    is_shown: bool = False  # what someone sees who opens it, and not what its refresh reads


def read_lineage(site: SiteClient, subjects: Collection[Subject]) -> dict[Subject, Reading]:
    with _shape_checked():
        described = _describe_all(Metadata(site), {it.item for it in subjects})
        return {it: _Walk(described).read(it) for it in subjects}


def read_content_lineage(site: SiteClient, items: Collection[Item]) -> dict[str, ContentLineage]:
    """Where the data of each item comes from, by its id."""
    with _shape_checked():
        described = _describe_all(Metadata(site), set(items))
        return {it.id: _content_lineage(described, it) for it in items}


def problems_of(codes: Iterable[str]) -> list[str]:
    return [_BY_CODE.get(code, PARTIAL) for code in sorted(codes)]


@contextmanager
def _shape_checked() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        raise BadReply("The Metadata API's reply has fields of the wrong shape.") from error


def _content_lineage(described: dict[Item, Described], item: Item) -> ContentLineage:
    shown = _Walk(described).read(Subject(item, is_shown=True))
    row = described[item].row or {}
    parts = _rows(row, "embeddedDatasources") if item.type == "workbook" else [row]
    linked = {it for part in parts for key in _LINKS for it in _linked(part, key)} - {item}
    gaps = problems_of(described[item].codes)
    gaps += [] if row else [NOT_INDEXED]
    # What the user may not see comes as an object with no id, or with no fields at all.
    gaps += [HIDDEN] if not all(parts) or not all(it.id for it in linked) else []
    reads = tuple(sorted(it.id for it in linked if it.id))
    problem = next(iter(gaps), shown.problem)
    has_all_links = not (gaps or shown.may_pass)
    return ContentLineage(shown.upstream, shown.tables, reads, problem, has_all_links)


def _describe_all(api: Metadata, wanted: set[Item]) -> dict[Item, Described]:
    """Describe these items, and the data sources and flows that feed them at any depth."""
    found: dict[Item, Described] = {}
    while wanted:
        for type in metadata.TYPES:
            if ids := sorted(it.id for it in wanted if it.type == type):
                found |= {Item(type, id): it for id, it in api.describe(type, ids).items()}
        rows = [found[it].row or {} for it in wanted]
        rows += [part for row in rows for part in _rows(row, "embeddedDatasources")]
        linked = (it for row in rows for key in _LINKS for it in _linked(row, key))
        wanted = {it for it in linked if it.id and it not in found}
    return found


@dataclass
class _Walk:
    """Gathers the inputs of one subject."""

    described: dict[Item, Described]
    tables: set[RemoteTable] = field(default_factory=set)
    upstream: dict[str, RemoteContent] = field(default_factory=dict)
    problems: dict[str, None] = field(default_factory=dict)
    seen: set[Item] = field(default_factory=set)
    own_tables: set[str] = field(default_factory=set)  # the ids of a flow's outputs

    def read(self, subject: Subject) -> Reading:
        item = subject.item
        if subject.is_shown and item.type != "workbook":
            self._add_linked([item])
        elif row := self._row(item):
            self.seen.add(item)
            self.own_tables = _ids(row, "downstreamTables")
            if item.type == "workbook":
                self._add_workbook(row, subject)
            else:
                self._add_reader(row)
        tables = sorted(self.tables, key=lambda it: (it.name, str(it.host)))
        upstream = [it for _, it in sorted(self.upstream.items()) if item.id not in it.written_by]
        self._note(TOO_MANY, max(len(tables), len(upstream)) > MAX_INPUTS)
        problem = next(iter(self.problems), "")
        may_pass = any(it in _PASSING for it in self.problems)
        return Reading(
            item.id, tuple(tables[:MAX_INPUTS]), tuple(upstream[:MAX_INPUTS]), problem, may_pass
        )

    def _note(self, problem: str, is_so: object = True) -> None:
        if is_so:
            self.problems[problem] = None

    def _row(self, item: Item) -> Row | None:
        if not item.id:
            self._note(HIDDEN)
            return None
        described = self.described[item]
        self.problems |= dict.fromkeys(problems_of(described.codes))
        self._note(NOT_INDEXED, described.row is None)
        return described.row

    def _add_workbook(self, row: Row, subject: Subject) -> None:
        parts = _rows(row, "embeddedDatasources")
        self._note(NO_TABLES, not parts)
        self._note(HIDDEN, any(it.get("hasExtracts") is None for it in parts))
        extracts = [it for it in parts if it.get("hasExtracts")]
        if subject.is_shown:
            parts = [it for it in parts if not it.get("hasExtracts")]
            if extracts:
                id = subject.item.id
                self.upstream[id] = RemoteContent(id, text_of(row, "name"))
        else:
            parts = extracts or parts  # with none, the index may be behind
        for part in parts:
            if parents := list(_linked(part, "parentPublishedDatasources")):
                self._add_linked(parents)
                behind = {id for it in parents for id in self._ids_of(it, "upstreamTables")}
                self._add_tables(
                    it for it in _rows(part, "upstreamTables") if it.get("id") not in behind
                )
            else:
                self._note(VIRTUAL, row.get("upstreamVirtualConnections"))
                self._add_reader(part)

    def _add_reader(self, row: Row) -> None:
        """Add all that a data source or a flow reads."""
        tables = _rows(row, "upstreamTables")
        linked = [*_linked(row, "upstreamDatasources"), *_linked(row, "upstreamFlows")]
        self._note(CUSTOM_SQL, row.get("containsUnsupportedCustomSql"))
        self._note(VIRTUAL, row.get("upstreamVirtualConnections"))
        self._add_tables(tables)
        self._add_linked(linked)
        with_tables = {(it.get("database") or {}).get("id") for it in tables}
        self._note(
            NO_TABLES, _ids(row, "upstreamDatabases") - with_tables or not (tables or linked)
        )

    def _add_tables(self, tables: Iterable[Row]) -> None:
        for table in (it for it in tables if it.get("id") not in self.own_tables):
            if not text_of(table, "name"):
                self._note(HIDDEN)
            elif is_file(table):
                self._note(FILE)
            else:
                self.tables.add(remote_table(table))

    def _add_linked(self, items: Iterable[Item]) -> None:
        for item in (it for it in items if it not in self.seen):
            self.seen.add(item)
            if (row := self._row(item)) is None:
                continue
            is_flow = item.type == "flow"
            writers = () if is_flow else self._writers(row)
            if is_flow or writers or row.get("hasExtracts"):
                title = text_of(row, "name") or "content whose name is hidden"
                self.upstream[item.id] = RemoteContent(item.id, title, writers)
            else:
                self._note(HIDDEN, row.get("hasExtracts") is None)
                self._add_reader(row)

    def _writers(self, datasource: Row) -> tuple[str, ...]:
        """The flows that have it as an output: the nearest, unless they feed it through a table."""
        flows = {it for it in _linked(datasource, "upstreamFlows") if self._row(it)}
        further = {
            before
            for it in flows
            for before in _linked(self.described[it].row or {}, "upstreamFlows")
            if before != it
        }
        tables = _ids(datasource, "upstreamTables")
        writers = (
            it for it in flows - further if not tables & self._ids_of(it, "downstreamTables")
        )
        return tuple(sorted(it.id for it in writers))

    def _ids_of(self, item: Item, key: str) -> set[str]:
        described = self.described.get(item)
        return _ids((described and described.row) or {}, key)


def _rows(row: Row, key: str) -> list[Row]:
    """A list of objects. One that is null is kept, as an object of which nothing is shown."""
    return [it or {} for it in row.get(key) or ()]


def _ids(row: Row, key: str) -> set[str]:
    return {it["id"] for it in _rows(row, key) if it.get("id")}


def _linked(row: Row, key: str) -> Iterator[Item]:
    return (Item(_LINKS[key], text_of(it, "luid")) for it in _rows(row, key))
