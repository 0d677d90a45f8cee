"""Where the site menu leads: to the same page with its filters, wherever they still make sense."""

from collections.abc import Iterable
from typing import NamedTuple

from fastapi import Request

from slotwise.services import access
from slotwise.services.access import Caller

_LISTS = (
    "/",
    "/runs",
    "/runs/external",
    "/tasks",
    "/chains",
    "/calendars",
    "/schedules",
    "/sources",
    "/freshness",
    "/unused",
    "/limits",
    "/forecast",
    "/pauses",
    "/account",
)
_NEW_WORK = ("/tasks/new", "/chains/new", "/tasks/run-content")
_NAMING = ("name", "task", "search")
_DROPPED = ("site", "before", "after")  # a page's cursor belongs to the list that it came from


class SiteChoice(NamedTuple):
    path: str
    query: dict[str, list[str]]  # without the site


def site_choice(
    request: Request, path: str, site: str | None, admin_pages: Iterable[str], sites: Iterable[str]
) -> SiteChoice:
    """The page that shows `site` in place of the page at `path`.

    `site` is None for all sites, and empty for one that is yet to be typed.
    """
    caller: Caller = request.user
    if path.startswith("/sites/"):
        if site and access.may_manage(caller, site):
            return SiteChoice(f"/sites/{site}", {})
        path = "/admin/sites/"
    path = path.replace("/admin/sources/", "/sources/", 1)
    lists = (*_LISTS, *admin_pages) if access.may_administer(caller) else _LISTS
    if path in lists or (path in _NEW_WORK and access.may_create_work(caller, site or "")):
        return SiteChoice(path, _filters(request, set() if site is None else set(sites) - {site}))
    return SiteChoice(next((it for it in lists if path.startswith(f"{it}/")), "/"), {})


def _filters(request: Request, other_sites: set[str]) -> dict[str, list[str]]:
    """Leaves out a filter that names another site's work, since it would match nothing."""
    query = request.query_params
    kept = {key: query.getlist(key) for key in query if key not in _DROPPED}
    for key in _NAMING:
        named_site, slash, _ = query.get(key, "").partition("/")
        if slash and named_site in other_sites:
            del kept[key]
    return kept
