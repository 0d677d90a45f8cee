"""Reads what an address of Tableau's names. It only parses, and never fetches."""

import html
import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl, unquote, urlsplit

from slotwise.core.model.content import ContentType

WRAPPING = "\"'`<>“”‘’„«»\u200b\ufeff"
_MAX_REDIRECTS = 3
_WITH_SCHEME = re.compile(rf"https?://[^\s|{WRAPPING}]+", re.IGNORECASE)
_ENCODED = re.compile(r"https?%3A%2F%2F", re.IGNORECASE)
_ENTITY = re.compile(r"&(#\w+|amp|quot);")  # `html.unescape` alone would take `&reg` in a query
_EXPORTED = re.compile(r"\.(pdf|png|csv|twbx?|tdsx?)$", re.IGNORECASE)
_BEFORE_SITE = ("site", "t")
_SITE_KEYS = ("site", "siteUrlName")  # of a sign-in page
# What each kind of page shows, and how many parts later that is named.
_PAGES = {
    "views": (ContentType.WORKBOOK, 1),
    "authoring": (ContentType.WORKBOOK, 1),
    "workbooks": (ContentType.WORKBOOK, 1),
    "datasources": (ContentType.DATASOURCE, 1),
    "authoringnewworkbook": (ContentType.DATASOURCE, 2),
    "flows": (ContentType.FLOW, 1),
}
_FIRST_PARTS = {*_BEFORE_SITE, *_PAGES}


class UnclearAddress(ValueError):
    """The text is an address, but not of one piece of content. The message says why."""


@dataclass(frozen=True, slots=True)
class Server:
    host: str  # in lower case; empty if the address has none
    port: int | None = None  # None for the usual ones
    prefix: tuple[str, ...] = ()  # the parts of the path that come before Tableau's own

    @staticmethod
    def at(url: str) -> "Server":
        parts = urlsplit(url)
        port = None if parts.port in (80, 443) else parts.port
        return Server((parts.hostname or "").rstrip("."), port, tuple(_split(parts.path.lower())))


@dataclass(frozen=True, slots=True)
class Address:
    server: Server
    site: str  # its content URL, which is empty for Default
    type: ContentType
    number: str = ""  # it has this, or else the next
    url_name: str = ""  # some links have the id here


def parse(typed: str) -> Address | None:
    """Return None if the text is not an address. It may have a link's or embed code's markup."""
    text = _ENTITY.sub(lambda it: html.unescape(it[0]), typed).strip().strip(WRAPPING).strip()
    if _ENCODED.match(text):
        text = unquote(text)
    first = _WITH_SCHEME.search(text)
    # In an address that lacks its own scheme, a later one is part of the query.
    is_bare = first is None or re.fullmatch(r"[^\s<]*\?\S*", text[: first.start()])
    urls = [_with_host(text)] if is_bare else _WITH_SCHEME.findall(text)
    found = {it for url in urls if (it := _read(url.rstrip(".,;:!)]"), _MAX_REDIRECTS))}
    if len(found) > 1:
        raise UnclearAddress("holds several addresses. Give one at a time.")
    if found:
        return found.pop()
    if "redirect_to_" in text:
        raise UnclearAddress(
            "is a link that only Tableau can follow. Open it, and paste the address that the "
            "browser then shows."
        )
    if first or "#/" in text:
        raise UnclearAddress(
            "is not the address of a view, a workbook, a data source or a flow. Open one of those, "
            "and paste the address that the browser then shows."
        )
    return None


def _with_host(text: str) -> str:
    """Put `//` before the host of an address that has no scheme."""
    if text.startswith(("/", "#")):
        return text
    return f"/{text}" if text.partition("/")[0].lower() in _FIRST_PARTS else f"//{text}"


def _read(url: str, redirects: int) -> Address | None:
    try:
        # Some mail programs encode the `#`.
        url = url if "#" in url else re.sub(r"^([^?]*/)%23/", r"\1#/", url)
        server, parts = Server.at(url), urlsplit(url)
    except ValueError:
        return None
    route, _, route_query = parts.fragment.partition("?")
    in_route, in_path = _split(route), _split(parts.path)
    if found := _page(server, in_route):
        return found
    start = next((n for n, it in enumerate(in_path) if it.lower() in _FIRST_PARTS), len(in_path))
    server = replace(server, prefix=server.prefix[:start])
    if found := _page(server, in_path[start:]):
        return found
    query = parse_qsl(f"{route_query}&{parts.query}")
    return _redirected(server, query, redirects - 1) if redirects else None


def _page(server: Server, parts: list[str]) -> Address | None:
    site = ""
    if len(parts) > 1 and parts[0].lower() in _BEFORE_SITE:
        site, parts = parts[1], parts[2:]
    kind = parts[0].lower() if parts else ""
    if kind not in _PAGES or len(parts) <= _PAGES[kind][1]:
        return None
    type, position = _PAGES[kind]
    name = _EXPORTED.sub("", parts[position])
    # After `views`, digits are a name: a workbook may be called 2027.
    if kind == f"{type}s" and parts[position].isdecimal():
        return Address(server, site, type, number=name)
    return Address(server, site, type, url_name=name) if name else None


def _redirected(server: Server, query: list[tuple[str, str]], redirects: int) -> Address | None:
    """Sign-in pages, and mail programs' checks of links, carry the real address in their query."""
    site = next((value for key, value in query if key in _SITE_KEYS), "")
    for _, value in query:
        is_address = value.startswith(("/", "#/")) or _WITH_SCHEME.match(value)
        if is_address and (found := _read(value, redirects)):
            own = found.server.host
            return found if own else replace(found, server=server, site=found.site or site)
    return None


def _split(path: str) -> list[str]:
    # A query's `?` is sometimes encoded along with the rest.
    return [it for it in unquote(path).partition("?")[0].split("/") if it not in ("", "!")]
