"""Where the site menu leads: to the same page with its filters, wherever they still make sense."""

from typing import NamedTuple

from fastapi import Request

from slotwise.services import access
from slotwise.services.access import Caller

_LISTS = ("/runs", "/tasks", "/chains", "/schedules", "/limits", "/forecast")
_NEW_WORK = ("/tasks/new", "/chains/new", "/tasks/run-content")
_DROPPED = ("site", "before", "after")  # a page's cursor belongs to the list that it came from


class SiteChoice(NamedTuple):
    path: str
    query: dict[str, list[str]]  # without the site


def site_choice(request: Request, path: str, site: str | None) -> SiteChoice:
    """The page that shows `site` in place of the page at `path`.

    `site` is None for all sites, and empty for one that is yet to be typed.
    """
    caller: Caller = request.user
    section = "/".join(path.split("/")[:2])
    if section == "/sites" and site and access.may_manage(caller, site):
        return SiteChoice(f"/sites/{site}", {})
    if not _suits(caller, path, site) or request.method != "GET":
        if section == "/admin" and access.may_administer(caller):
            return SiteChoice("/admin/environments", {})
        return SiteChoice(section if section in _LISTS else "/", {})
    query = {key: request.query_params.getlist(key) for key in request.query_params}
    named_site, slash, _ = request.query_params.get("name", "").partition("/")
    if slash and site not in (None, named_site) and set(named_site).isdisjoint("*?"):
        del query["name"]  # it names another site's work
    return SiteChoice(path, {key: it for key, it in query.items() if key not in _DROPPED})


def _suits(caller: Caller, path: str, site: str | None) -> bool:
    if path in _NEW_WORK:
        return access.may_create_work(caller, site or "")
    if path.startswith("/admin/"):
        return access.may_administer(caller)
    return path in ("/", "/account", *_LISTS)
