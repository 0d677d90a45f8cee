"""Lets other nodes call Tableau on the leader's session, which their own sign-in would end.

Only single requests are relayed, and the caller parses the replies. So a long import never holds
the session for more than one page, and the same code can read Tableau directly or by relay.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast
from xml.etree.ElementTree import tostring

from slotwise.tableau import wire
from slotwise.tableau.errors import (
    BadReply,
    OutOfScope,
    Rejected,
    TableauError,
    TableauRefused,
    TableauThrottled,
    TableauUnanswered,
    TableauUnreachable,
)
from slotwise.tableau.session import SessionSite
from slotwise.tableau.site import JSON_QUERIES, Request, SiteClient

T = TypeVar("T")
# By the name that is sent between nodes, which must not change. A subclass comes before its base.
_ERRORS_BY_KIND: dict[str, type[TableauError]] = {
    "BadReply": BadReply,
    "Unreachable": TableauUnreachable,
    "Refused": TableauRefused,
    "Unanswered": TableauUnanswered,
}


class SessionInfo(NamedTuple):
    """What the leader's session knows once it has signed in to a site."""

    version: wire.Version
    user_id: str
    clock_ahead_s: float
    has_switched: bool | None = None


@dataclass(frozen=True)
class RelayedSite(SiteClient):
    """A site that is called through the leader. `ask` carries a request there and back."""

    content_url: str
    ask: Callable[[dict[str, Any]], Any]

    def session_info(self) -> SessionInfo:
        answered = self.ask({})
        if "standing" not in answered:
            raise _error(answered)
        (major, minor), user_id, clock_ahead_s = answered["standing"]
        return SessionInfo((major, minor), user_id, clock_ahead_s, answered.get("has_switched"))

    def call(self, request: Request[T]) -> T:
        answered = self.ask(
            {
                "purpose": request.purpose,
                "method": request.method,
                "path": request.path,
                "query": dict(request.query),
                "body": request.body and request.body.decode(),
                "acts": request.acts,
                "of_site": request.of_site,
            }
        )
        if "json" in answered:
            return cast(T, answered["json"].encode())
        if "xml" not in answered:
            raise _error(answered)
        try:
            return request.read(wire.parse(answered["xml"].encode()))
        except ValueError as problem:
            message = f"Asked to {request.purpose}, Tableau's reply cannot be read: {problem}."
            raise (TableauUnanswered if request.acts else BadReply)(message) from None


def handle_request(site: SessionSite, question: Mapping[str, Any]) -> dict[str, Any]:
    """Make a relayed request on the leader. An empty one asks for the `SessionInfo`.

    An error is returned as data, with its kind.
    """
    try:
        if not question:
            # Nodes of other versions read the key `standing`, so it must not change.
            session, user_id = site.session, site.user_id
            standing = [list(session.version), user_id, session.transport.skew.ahead_s]
            return {"standing": standing, "has_switched": session.has_switched}
        if query := JSON_QUERIES.get(question["path"]):
            reply = site.call(query(body=question["body"].encode()))
            return {"json": reply.decode(errors="replace")}
        fields = {**question, "body": question["body"] and question["body"].encode()}
        return {"xml": site.call(Request(read=lambda root: tostring(root, "unicode"), **fields))}
    except Rejected as error:
        return {
            "message": str(error),
            "code": error.code,
            "out_of_scope": isinstance(error, OutOfScope),
        }
    except TableauThrottled as error:
        return {"message": str(error), "wait_s": error.wait_s}
    except TableauError as error:
        kind = next(kind for kind, cls in _ERRORS_BY_KIND.items() if isinstance(error, cls))
        return {"message": str(error), "kind": kind}


def _error(answered: Mapping[str, Any]) -> TableauError:
    message = answered["message"]
    if "code" in answered:
        kind = OutOfScope if answered["out_of_scope"] else Rejected
        return kind(message, answered["code"])
    if "wait_s" in answered:
        return TableauThrottled(message, answered["wait_s"])
    return _ERRORS_BY_KIND[answered["kind"]](message)
