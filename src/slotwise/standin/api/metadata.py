"""The Metadata API: a part of Tableau's GraphQL schema, with its paging, limits and refusals."""

import base64
import json
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.estate import Content
from slotwise.standin.lineage import LineageGraph, Node
from slotwise.standin.wire import ApiError, ApiReply

if TYPE_CHECKING:
    from graphql import DocumentNode, GraphQLError, GraphQLSchema

_ROOTS = {
    "datasource": ("publishedDatasources", "PublishedDatasource"),
    "workbook": ("workbooks", "Workbook"),
    "flow": ("flows", "Flow"),
}
_REFUSALS = {"off": "FEATURE_DISABLED", "denied": "ACCESS_DENIED", "busy": "RATE_EXCEEDED"}
_NAMED = "id: ID! name: String"
_DATABASE = f"{_NAMED} connectionType: String"
_READER = f"""{_NAMED} containsUnsupportedCustomSql: Boolean
    upstreamTables: [DatabaseTable!]! upstreamDatabases: [Database!]!"""
_CONTENT = f"""{_READER} luid: String! projectName: String
    upstreamVirtualConnections: [VirtualConnection!]!"""
_FED = "upstreamDatasources: [PublishedDatasource!]! upstreamFlows: [Flow!]!"


class _InvalidArgument(Exception):
    extensions = property(lambda _: {"code": "INVALID_ARGUMENT", "severity": "ERROR"})


def query(call: ApiCall) -> ApiReply:
    switches = call.switches
    if switches.metadata_api == "absent":
        raise ApiError(404003, f"Unknown resource '{call.request.path}' specified in URI.")
    if code := _REFUSALS.get(switches.metadata_api):
        return _reply({"errors": [_entry(code, "ERROR")]}, switches.metadata_refusal_status)
    try:
        body = json.loads(call.request.body)
        text, variables = str(body["query"]), body.get("variables")
    except (ValueError, KeyError, TypeError):
        raise ApiError(400000, "The payload must be JSON with a query.") from None
    return _reply(_Query(call).run(text, variables))


class _Query:
    def __init__(self, call: ApiCall) -> None:
        self._site, self._switches = call.site, call.switches
        self._graph = LineageGraph(call.site, call.switches)
        self._warnings = [_entry("BACKFILL_RUNNING")] * (call.switches.metadata_api == "backfill")

    def run(self, text: str, variables: dict[str, Any] | None) -> dict[str, Any]:
        from graphql import execute_sync  # slow to load, and most uses of the stand-in need none

        switches = self._switches
        schema = _schema(switches.datasources_show_upstream)
        document, invalid = _validated(schema, text)
        if document is None:
            return {"errors": [it.formatted for it in invalid]}
        root: Node = {}
        for type, (name, _) in _ROOTS.items():
            root[name] = partial(self._all, type)
            root[f"{name}Connection"] = partial(self._page, type)
        result = execute_sync(schema, document, root, variable_values=variables)
        errors = [*(it.formatted for it in result.errors or ()), *self._warnings]
        if self._graph.is_over_limit:
            uncoded = {"message": "Reached time limit for query execution.", "extensions": None}
            errors.append(_entry("NODE_LIMIT_EXCEEDED") if switches.limits_have_codes else uncoded)
        if self._graph.has_filtered and switches.hidden_tables == "filtered":
            errors.append(_entry("PERMISSIONS_MODE_SWITCHED"))
        return {"data": result.data} | ({"errors": errors} if errors else {})

    def _matching(self, type: str, filter: dict[str, Any] | None) -> list[Content]:
        found, filter = self._graph.indexed(type), filter or {}
        for luids in (filter.get("luidWithin"), [filter["luid"]] if "luid" in filter else None):
            found = found if luids is None else [it for it in found if it.id in luids]
        return found

    def _all(self, type: str, _: object, filter: dict[str, Any] | None = None) -> list[Node]:
        return self._graph.nodes(self._matching(type, filter), self._graph.content)

    def _page(self, type: str, _: object, **arguments: Any) -> Node:
        found, first = self._matching(type, arguments.get("filter")), arguments.get("first") or 100
        start = arguments.get("offset") or 0
        if after := arguments.get("after"):
            scope, _, position = base64.b64decode(after).decode().rpartition("/")
            if "offset" in arguments or scope != f"{self._site.id}/{type}":
                raise _InvalidArgument("The cursor is of another site or type, or has an offset.")
            start = int(position)
        if first > self._switches.metadata_page_limit:
            first = self._switches.metadata_page_limit
            self._warnings.append(_entry("MAX_PAGE_SIZE_EXCEEDED"))
        end = start + first
        cursor = base64.b64encode(f"{self._site.id}/{type}/{end}".encode()).decode()
        return {
            "nodes": self._graph.nodes(found[start:end], self._graph.content),
            "pageInfo": {"hasNextPage": end < len(found), "endCursor": cursor},
            "totalCount": len(found),
        }


@cache
def _schema(datasources_show_upstream: bool) -> "GraphQLSchema":
    from graphql import build_schema

    roots = (
        f"""
        input {type}_Filter {{ luid: String luidWithin: [String] }}
        type {type}sConnection {{ nodes: [{type}!]! pageInfo: PageInfo! totalCount: Int! }}
        extend type Query {{
            {name}(filter: {type}_Filter): [{type}!]!
            {name}Connection(filter: {type}_Filter, first: Int, after: String, offset: Int):
                {type}sConnection
        }}"""
        for name, type in _ROOTS.values()
    )
    return build_schema(f"""
        type Query
        type PageInfo {{ hasNextPage: Boolean! endCursor: String }}
        interface Database {{ {_DATABASE} }}
        type DatabaseServer implements Database {{ {_DATABASE} hostName: String port: Int }}
        type File implements Database {{ {_DATABASE} }}
        type DatabaseTable {{ {_DATABASE} schema: String fullName: String database: Database }}
        type VirtualConnection {{ {_NAMED} }}
        type PublishedDatasource {{
            {_CONTENT} {_FED if datasources_show_upstream else ""} hasExtracts: Boolean
        }}
        type EmbeddedDatasource {{
            {_READER} {_FED} hasExtracts: Boolean
            parentPublishedDatasources: [PublishedDatasource!]!
        }}
        type Workbook {{ {_CONTENT} {_FED} embeddedDatasources: [EmbeddedDatasource!]! }}
        type Flow {{
            {_CONTENT} {_FED} downstreamTables: [DatabaseTable!]!
            downstreamDatasources: [PublishedDatasource!]! downstreamFlows: [Flow!]!
        }}
        {"".join(roots)}""")


@lru_cache(maxsize=64)
def _validated(
    schema: "GraphQLSchema", text: str
) -> tuple["DocumentNode | None", list["GraphQLError"]]:
    from graphql import GraphQLError, parse, validate

    try:
        document = parse(text)
    except GraphQLError as error:
        return None, [error]
    errors = validate(schema, document)
    return None if errors else document, errors


def _entry(code: str, severity: str = "WARNING") -> dict[str, Any]:
    message = f"{code.replace('_', ' ').capitalize()}."
    return {"message": message, "extensions": {"code": code, "severity": severity}}


def _reply(content: dict[str, Any], status: int = 200) -> ApiReply:
    return ApiReply(status, json.dumps(content).encode(), "application/json;charset=UTF-8")


# Its path has no version and no site.
ROUTE = Route("metadata", "POST", "/api/metadata/graphql", (3, 5), query, "content:read")
