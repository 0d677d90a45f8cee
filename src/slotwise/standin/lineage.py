"""A site's lineage, as the objects of the Metadata API. It is made for one query."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias, TypeVar

from slotwise.standin.estate import (
    Content,
    CustomSql,
    Database,
    Site,
    Table,
    Upstream,
    VirtualConnection,
)
from slotwise.standin.switches import Switches

T = TypeVar("T")
Node: TypeAlias = dict[str, Any]  # a function stands for a field that is worked out if asked for


class LineageGraph:
    def __init__(self, site: Site, switches: Switches) -> None:
        self._site = site
        self._switches = switches
        self.is_over_limit = False
        self.has_filtered = False
        self._nodes_left = switches.metadata_node_limit

    def indexed(self, type: str) -> list[Content]:
        return [it for it in self._site.content.values() if it.type == type and it.indexed]

    def nodes(self, items: Iterable[T], make: Callable[[T], Node]) -> list[Node]:
        """As many of the items as the query's limit still allows."""
        wanted = list(items)
        given = wanted[: self._nodes_left]
        self._nodes_left -= len(given)
        self.is_over_limit |= len(given) < len(wanted)
        return [make(it) for it in given]

    def content(self, content: Content) -> Node:
        is_output = content in self._writers
        parts = [(it, content.has_extract) for it in _embedded(content.reads)]
        parts += [(it, False) for it in _embedded(content.reads_live)]
        return {
            "id": _id_of(content.id),
            "luid": content.id,
            "name": content.name,
            "projectName": content.project.name,
            "hasExtracts": self._switches.flow_outputs_have_extracts
            if is_output
            else content.has_extract,
            "embeddedDatasources": self._field(
                lambda: enumerate(parts), lambda it: self._part(content, it[0], *it[1])
            ),
            **self._upstream(self._before(content)),
            **self._related("downstream", lambda: self._reach(content.writes, self._after)),
        }

    def _part(self, workbook: Content, index: int, reads: list[Upstream], extract: bool) -> Node:
        parents = [it for it in reads if isinstance(it, Content) and it.indexed]
        return {
            "id": _id_of((workbook.id, index)),
            "name": f"Data source {index + 1}",
            "hasExtracts": extract,
            "parentPublishedDatasources": self._field(lambda: parents, self.content),
            **self._upstream(reads),
        }

    def _upstream(self, direct: list[Upstream]) -> Node:
        unparsed = any(isinstance(it, CustomSql) and not it.tables for it in direct)
        related = self._related("upstream", lambda: self._reach(direct, self._before))
        return {"containsUnsupportedCustomSql": unparsed, **related}

    def _related(self, way: str, find: Callable[[], list[Upstream]]) -> Node:
        def of(kind: type[T]) -> list[T]:
            return [it for it in find() if isinstance(it, kind)]

        def contents(type: str) -> Callable[[], list[Content]]:
            return lambda: [it for it in of(Content) if it.type == type and it.indexed]

        def databases() -> Iterable[Database]:
            return dict.fromkeys(it.database for it in of(Table)) | dict.fromkeys(
                it.database for it in of(CustomSql)
            )

        return {
            f"{way}Tables": self._field(lambda: self._visible(of(Table)), self._table),
            f"{way}Databases": self._field(databases, _database),
            f"{way}Datasources": self._field(contents("datasource"), self.content),
            f"{way}Flows": self._field(contents("flow"), self.content),
            f"{way}VirtualConnections": self._field(
                lambda: of(VirtualConnection), lambda it: {"id": _id_of(it), "name": it.name}
            ),
        }

    def _field(self, find: Callable[[], Iterable[T]], make: Callable[[T], Node]) -> object:
        return lambda _: self.nodes(find(), make)

    def _visible(self, tables: list[Table]) -> list[Table]:
        if self._switches.hidden_tables == "nameless":
            return tables
        shown = [it for it in tables if it not in self._site.hidden_tables]
        self.has_filtered |= len(shown) < len(tables)
        return shown

    def _table(self, table: Table) -> Node:
        if table in self._site.hidden_tables:
            return {"id": _id_of(table)}
        database, schema = table.database, table.schema
        prefix = f"{database.name}.{schema}" if database.type == "bigquery" else schema
        return {
            "id": _id_of(table),
            "name": table.name,
            "schema": schema,
            "fullName": ".".join(f"[{it}]" for it in (prefix, table.name) if it),
            "connectionType": database.type,
            "database": _database(database),
        }

    def _reach(
        self, direct: Iterable[Upstream], step: Callable[[Upstream], list[Upstream]]
    ) -> list[Upstream]:
        found = list(dict.fromkeys(direct))
        for each in found:  # it grows meanwhile
            is_wrapper = isinstance(each, CustomSql | VirtualConnection)
            if is_wrapper or self._switches.shortcuts_reach_through:
                found += [it for it in dict.fromkeys(step(each)) if it not in found]
        return found

    def _before(self, item: Upstream) -> list[Upstream]:
        if isinstance(item, CustomSql | VirtualConnection):
            return list(item.tables)
        reads = [*item.reads, *item.reads_live] if isinstance(item, Content) else []
        return [*reads, *self._writers.get(item, ())]

    def _after(self, item: Upstream) -> list[Upstream]:
        writes = item.writes if isinstance(item, Content) else []
        return [*writes, *self._readers.get(item, ())]

    @cached_property
    def _writers(self) -> Mapping[Upstream, list[Content]]:
        return self._by(lambda content: content.writes)

    @cached_property
    def _readers(self) -> Mapping[Upstream, list[Content]]:
        return self._by(lambda content: chain.from_iterable(map(_unwrapped, content.reads)))

    def _by(self, keys: Callable[[Content], Iterable[Upstream]]) -> dict[Upstream, list[Content]]:
        found = defaultdict(list)
        for content in self._site.content.values():
            for key in keys(content):
                found[key].append(content)
        return found


def _unwrapped(item: Upstream) -> Iterable[Upstream]:
    return item.tables if isinstance(item, CustomSql | VirtualConnection) else [item]


def _embedded(reads: list[Upstream]) -> list[list[Upstream]]:
    """A workbook has a data source for each published one that it uses, and one for the rest."""
    parts: list[list[Upstream]] = [[it] for it in reads if isinstance(it, Content)]
    parts.append([it for it in reads if not isinstance(it, Content)])
    return [it for it in parts if it]


def _database(database: Database) -> Node:
    return {
        "__typename": "File" if database.is_file else "DatabaseServer",
        "id": _id_of(database),
        "name": database.name,
        "connectionType": database.type,
        "hostName": database.host,
        "port": database.port or -1,
    }


def _id_of(item: object) -> str:
    """The Metadata API's own id, which is not the one of the REST API."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(item)))
