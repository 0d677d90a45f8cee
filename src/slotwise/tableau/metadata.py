"""Asks the Metadata API about many items at once, and reads its replies.

A reply may hold both data and errors, and its data is then partial. Tableau's own words are
localised and may name anything, so only its codes are used.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from slotwise.tableau.errors import BadReply, Rejected, TableauRefused, TableauThrottled
from slotwise.tableau.site import MetadataRequest, SiteClient

Row: TypeAlias = Mapping[str, Any]

MAX_QUERIES = 40  # for one reading, since other calls in the background wait behind it
BACKFILL = "BACKFILL_RUNNING"
FILTERED = "PERMISSIONS_MODE_SWITCHED"
NO_CODE = "UNKNOWN"
OLD_SCHEMA = "OLD_SCHEMA"  # our own code: only the basic fields could be asked for
OFF = "Tableau's Metadata API is turned off."
DENIED = "Tableau does not let Slotwise use its Metadata API."
NOT_UNDERSTOOD = "Tableau's Metadata API did not accept Slotwise's query."

_REFUSALS = {"FEATURE_DISABLED": OFF, "ACCESS_DENIED": DENIED, "FILTER_REQUIRED": DENIED}
_LIMITS = frozenset({"NODE_LIMIT_EXCEEDED", "TIME_LIMIT_EXCEEDED", "MAX_PAGE_SIZE_EXCEEDED"})
_RATE_LIMIT = "RATE_EXCEEDED"
_THROTTLED_S = 300.0

_TABLES = """upstreamDatabases { id } upstreamTables { id name schema fullName connectionType
    database { __typename id name connectionType ... on DatabaseServer { hostName port } } }"""
_FLOWS = "containsUnsupportedCustomSql upstreamFlows { luid name }"
_VIRTUAL = "upstreamVirtualConnections { id }"
_FED = f"{_FLOWS} {_VIRTUAL} upstreamDatasources {{ luid name }}"
_EMBEDDED = f"hasExtracts parentPublishedDatasources {{ luid name }} {_TABLES}"
# By type: the root field, the basic fields, and all. Some Tableaus may lack the further ones.
_FIELDS = {
    "datasource": (
        "publishedDatasources",
        f"hasExtracts {_TABLES}",
        f"hasExtracts {_TABLES} {_FED}",
    ),
    "workbook": (
        "workbooks",
        f"embeddedDatasources {{ {_EMBEDDED} }}",
        f"embeddedDatasources {{ {_EMBEDDED} {_FLOWS} }} {_VIRTUAL}",
    ),
    "flow": (
        "flows",
        f"downstreamTables {{ id }} {_TABLES}",
        f"downstreamTables {{ id }} {_TABLES} {_FED}",
    ),
}
TYPES = tuple(_FIELDS)


class MetadataRefused(TableauRefused):
    """The Metadata API will say nothing on this site. The message is one of our own sentences."""


@dataclass(frozen=True, slots=True)
class Page:
    rows: list[Row] | None  # None if the reply has no data
    codes: frozenset[str]  # of its errors
    next_cursor: str | None = None


@dataclass(frozen=True, slots=True)
class Described:
    """What the API gave for one item."""

    row: Row | None  # None if it was left out
    codes: frozenset[str]  # of the errors in the same reply


class Metadata:
    """Makes the queries of one reading on one site."""

    def __init__(self, site: SiteClient) -> None:
        self._site = site
        self._queries = 0
        self._basic: set[str] = set()  # the types for which Tableau did not take all the fields

    def describe(self, type: str, ids: Sequence[str]) -> dict[str, Described]:
        """Describe each item, by its id in the REST API. A page that is too big is halved."""
        pages = list(self._pages(type, ids))
        codes = frozenset().union(*(page.codes for page in pages))
        if len(ids) > 1 and not codes.isdisjoint({*_LIMITS, FILTERED, NO_CODE}):
            half = len(ids) // 2
            return self.describe(type, ids[:half]) | self.describe(type, ids[half:])
        rows = {str(row.get("luid")): row for page in pages for row in page.rows or ()}
        codes |= {OLD_SCHEMA} if type in self._basic else set()
        return {id: Described(rows.get(id), codes) for id in ids}

    def _pages(self, type: str, ids: Sequence[str]) -> Iterator[Page]:
        page = self._ask(type, ids, None)
        if _is_invalid(page) and type not in self._basic:
            self._basic.add(type)
            page = self._ask(type, ids, None)
        if _is_invalid(page):
            raise MetadataRefused(NOT_UNDERSTOOD)
        yield page
        while page.next_cursor and not page.codes - {BACKFILL}:
            yield (page := self._ask(type, ids, page.next_cursor))

    def _ask(self, type: str, ids: Sequence[str], after: str | None) -> Page:
        self._queries += 1
        if self._queries > MAX_QUERIES:
            raise BadReply(f"The Metadata API needs over {MAX_QUERIES} queries for these items.")
        root, basic, whole = _FIELDS[type]
        query = f"""query Lineage($ids: [String], $first: Int, $after: String) {{
            {root}Connection(filter: {{luidWithin: $ids}}, first: $first, after: $after) {{
            pageInfo {{ hasNextPage endCursor }}
            nodes {{ luid name {basic if type in self._basic else whole} }} }} }}"""
        variables = {"ids": list(ids), "first": len(ids), "after": after}
        body = json.dumps({"query": " ".join(query.split()), "variables": variables})
        try:
            page = read_page(self._site.call(MetadataRequest(body=body.encode())))
        except Rejected as error:
            if error.status == 401:  # the session may have ended
                raise
            raise MetadataRefused(OFF if error.status == 404 else DENIED) from error
        if _RATE_LIMIT in page.codes:
            raise TableauThrottled("Tableau is limiting calls to its Metadata API.", _THROTTLED_S)
        if not page.rows and (refusals := sorted(page.codes & _REFUSALS.keys())):
            raise MetadataRefused(_REFUSALS[refusals[0]])
        return page


def _is_invalid(page: Page) -> bool:
    return page.rows is None and page.codes.isdisjoint({*_LIMITS, BACKFILL})


def is_answer(status: int, body: bytes) -> bool:
    """Whether the API itself has answered. Its codes may come with any HTTP status.

    Without such a code, a 401 is a session that has ended, and a 5xx is trouble that may pass.
    """
    try:
        codes = read_page(body).codes
    except ValueError:
        return False
    return status in (200, 400) or not codes.isdisjoint({*_REFUSALS, *_LIMITS, _RATE_LIMIT})


def read_page(body: bytes) -> Page:
    """Read the reply to a query of one root field. Raises ValueError if it has another shape."""
    try:
        reply = json.loads(body)
        errors = (it.get("extensions") or {} for it in reply.get("errors") or ())
        codes = frozenset(str(it.get("code") or NO_CODE) for it in errors)
        found = next(iter((reply.get("data") or {}).values()), None)
        if found is None:
            return Page(None, codes or frozenset({NO_CODE}))
        rows, paging = (
            (found, {}) if isinstance(found, list) else (found["nodes"], found["pageInfo"])
        )
        cursor = str(paging["endCursor"]) if paging.get("hasNextPage") else None
        return Page([dict(row) for row in rows if row], codes, cursor)
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError("it is not the answer to a query") from error
