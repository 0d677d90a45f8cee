"""Requests, replies and errors, in the format of Tableau's REST API."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, tostring

_SUMMARIES = {
    "en": {400: "Bad Request", 401: "Unauthorized Access", 403: "Forbidden",
           404: "Resource Not Found", 409: "Resource Conflict", 429: "Too Many Requests"},
    "de": {400: "Ungültige Anfrage", 401: "Nicht autorisierter Zugriff", 403: "Verboten",
           404: "Ressource nicht gefunden", 409: "Ressourcenkonflikt", 429: "Zu viele Anfragen"},
}  # fmt: skip


@dataclass(slots=True)
class ApiRequest:
    method: str
    path: str
    query: Mapping[str, str]
    body: bytes = field(repr=False)
    session_key: str | None = field(repr=False)
    connection: int  # a number that is the same for requests on one connection
    # The rest is filled in as the request is handled.
    at: float = 0.0
    name: str = "unknown"  # of the API method, such as `refresh` or `query_job`
    site: str | None = None  # the content URL of the site that it is for
    status: int | None = None  # None: no reply was sent


@dataclass(frozen=True, slots=True)
class ApiReply:
    status: int
    body: bytes = b""
    content_type: str = "application/xml;charset=UTF-8"
    headers: Mapping[str, str] = field(default_factory=dict)


class ApiError(Exception):
    def __init__(self, code: int, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status or code // 1000

    def reply(self, language: str) -> ApiReply:
        summary = _SUMMARIES[language].get(self.code // 1000, "Error")
        detail = str(self) if language == "en" else "Die Anfrage wurde nicht ausgeführt."
        texts = tag("summary", summary), tag("detail", detail)
        return respond(tag("error", *texts, code=self.code), status=self.status)


def format_time(instant: float) -> str:
    return f"{datetime.fromtimestamp(instant, UTC):%Y-%m-%dT%H:%M:%SZ}"


def tag(name: str, /, *children: Element | str | None, **attributes: object) -> Element:
    """Build an XML element, leaving out the children and attributes that are None."""
    element = Element(name)
    element.text = "".join(child for child in children if isinstance(child, str))
    element.extend([child for child in children if isinstance(child, Element)])
    for key, value in attributes.items():
        if value is not None:
            element.set(key, str(value).lower() if isinstance(value, bool) else str(value))
    return element


def respond(*children: Element, status: int = 200) -> ApiReply:
    root = tag("tsResponse", *children, xmlns="http://tableau.com/api")
    return ApiReply(status, tostring(root, encoding="UTF-8", xml_declaration=True))
