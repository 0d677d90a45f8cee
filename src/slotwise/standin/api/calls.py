"""The routes of the API, and the context that their handlers are given."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from slotwise.standin.estate import Content, Site
from slotwise.standin.state import Session, StandInState
from slotwise.standin.switches import Switches
from slotwise.standin.wire import ApiError, ApiReply, ApiRequest, format_time

_NOT_FOUND = {"datasource": 404004, "workbook": 404006, "task": 404026, "flow": 404027}


@dataclass(frozen=True)
class ApiCall:
    """One request as its handler sees it, with its session, site and parsed body."""

    state: StandInState
    request: ApiRequest
    version: tuple[int, int]
    path: Mapping[str, str]  # the named parts of the route

    @property
    def switches(self) -> Switches:
        return self.state.switches

    @cached_property
    def session(self) -> Session:
        if not self.request.session_key:
            raise ApiError(self.switches.no_token_code, "No authentication credentials were given.")
        session = self.state.sessions.get(self.request.session_key)
        if session is None or self.request.at > session.used_at + self.switches.session_idle_s:
            raise ApiError(401002, "Invalid authentication credentials were provided.")
        session.used_at = self.request.at
        return session

    @property
    def site(self) -> Site:
        return self.session.site

    @property
    def by_admin(self) -> bool:
        return self.session.user.administers(self.site)

    @cached_property
    def body(self) -> Element:
        try:
            root = fromstring(self.request.body or b"<tsRequest/>")
        except ParseError as error:
            raise ApiError(400000, f"The payload is not well formed: {error}") from error
        if root.tag.rpartition("}")[2] != "tsRequest":
            raise ApiError(400000, "The payload's root must be tsRequest.")
        return root

    def require_admin(self, action: str) -> None:
        if not self.by_admin:
            raise ApiError(403004, f"Only administrators may {action}.")

    def content(self, type: str) -> Content:
        content = self.site.content.get(self.path["id"])
        if content is None or content.type != type:
            raise self.not_found(type)
        return content

    def not_found(self, type: str) -> ApiError:
        code = _NOT_FOUND[type] if self.switches.not_found_subcodes else 404000
        code = self.switches.not_found_code or code
        return ApiError(code, f"The {type} '{self.path['id']}' could not be found.")

    def timestamp(self, instant: float | None) -> str | None:
        """Format a time as Tableau's clock would have shown it, with its skew."""
        return None if instant is None else format_time(instant + self.switches.clock_skew_s)


@dataclass(frozen=True)
class Route:
    """One method of the API, and the first version that has it."""

    name: str
    method: str
    path: str  # a regular expression, in which `{id}` is one named part
    since: tuple[int, int]
    handle: Callable[[ApiCall], ApiReply]
    scope: str | None = None  # what a connected app needs; None if it may never call this

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", self.path))
