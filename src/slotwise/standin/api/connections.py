"""Listing the connections of a data source, workbook or flow."""

from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.estate import Connection, Content
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def list_connections(call: ApiCall) -> ApiReply:
    if call.session.scopes is not None and not call.switches.connections_have_scope:
        raise ApiError(401002, "Invalid authentication credentials were provided.")
    content = call.content(call.path["type"])
    if call.switches.connections_need_admin:
        call.require_admin("list connections")
    return respond(tag("connections", *(_row(call, content, it) for it in content.connections)))


def _row(call: ApiCall, content: Content, connection: Connection) -> Element:
    embedded = tag("datasource", id=connection.id, name=content.name)
    return tag(
        "connection",
        embedded if content.type == "workbook" else None,
        id=connection.id,
        type=connection.type,
        serverAddress=connection.address,
        serverPort=connection.port if call.switches.connection_ports else None,
        userName=connection.user,
        embedPassword=bool(connection.user),
    )


_PATH = "/sites/{site}/(?P<type>%s)s/{id}/connections"
ROUTES = [
    Route("list_connections", "GET", _PATH % type, since, list_connections, scope)
    for type, since, scope in (
        ("datasource", (2, 3), "content:read"),
        ("workbook", (2, 0), "content:read"),
        ("flow", (3, 3), "flows:read"),
    )
]
