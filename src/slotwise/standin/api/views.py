"""Reading views, and exporting them."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.lists import paged
from slotwise.standin.backgrounders import Status
from slotwise.standin.estate import url_name_of
from slotwise.standin.usage import note_use
from slotwise.standin.views import View, ViewExport
from slotwise.standin.wire import ApiError, ApiReply, respond, tag

_DEFAULT_MAX_AGE = "240"
_FILTERS_WORKBOOKS_FROM = (3, 23)  # older versions ignore the filters
_MAX_CACHED = 10_000


def list_views(call: ApiCall) -> ApiReply:
    return respond(tag("views", *(_element(call, it) for it in _views_of_workbook(call))))


def list_site_views(call: ApiCall) -> ApiReply:
    views = [it for it in _views_of_site(call) if call.session.user not in it.denied]
    return paged(call, "views", views, lambda view: _with_workbook(call, view))


def list_alerts(call: ApiCall) -> ApiReply:
    rows = [
        tag(
            "dataAlert",
            tag("owner", id=alert.owner.id, name=alert.owner.name),
            tag("view", tag("workbook", id=view.workbook.id), id=view.id, name=view.name),
            id=alert.id,
            suspended=alert.suspended,
        )
        for view in _views_of_site(call)
        for alert in view.alerts
        if call.by_admin or alert.owner is call.session.user
    ]
    return paged(call, "dataAlerts", rows, lambda row: row)


def query_view(call: ApiCall) -> ApiReply:
    return respond(_with_workbook(call, _view(call)))


def list_custom_views(call: ApiCall) -> ApiReply:
    rows = [
        tag(
            "customView",
            tag("view", id=view.id),
            tag("owner", id=custom.owner.id),
            id=custom.id,
            shared=custom.shared,
        )
        for view in list(call.state.view_catalog.views.values())
        for custom in view.custom_views
        if view.workbook.site is call.site and (call.by_admin or custom.owner is call.session.user)
    ]
    return paged(call, "customViews", rows, lambda row: row)


def view_image(call: ApiCall) -> ApiReply:
    view = _view(call)
    return ApiReply(200, _export(call, [view]).as_png(view.padding_bytes), "image/png")


def view_pdf(call: ApiCall) -> ApiReply:
    view = _view(call)
    return ApiReply(200, _export(call, [view]).as_pdf(view.padding_bytes), "application/pdf")


def workbook_pdf(call: ApiCall) -> ApiReply:
    if not (views := _views_of_workbook(call)):
        raise ApiError(403004, "The user may see no view of this workbook.")
    export = _export(call, views, filtered=call.version >= _FILTERS_WORKBOOKS_FROM)
    return ApiReply(
        200, export.as_pdf(sum(view.padding_bytes for view in views)), "application/pdf"
    )


def _export(call: ApiCall, views: Sequence[View], *, filtered: bool = True) -> ViewExport:
    view_catalog, request, user = call.state.view_catalog, call.request, call.session.user
    options = dict(request.query)
    max_age = options.pop("maxAge", _DEFAULT_MAX_AGE)
    if not max_age.isdecimal() or int(max_age) < 1:
        raise ApiError(400000, "maxAge is a number of minutes, from 1.")
    for view in views if call.switches.exports_count else ():
        note_use(view.workbook, view, request.at, call.switches)
    key = repr((request.path, user.id, sorted(options.items())))
    cached = view_catalog.cache.get(key)
    if cached and request.at - cached[0] < int(max_age) * view_catalog.minute_s:
        return cached[1]
    given = {name: options.pop(name) for name in list(options) if name.startswith("vf_")}
    filters = {name.removeprefix("vf_"): _values(text) for name, text in given.items() if filtered}
    sources = {source for view in views for source in (view.workbook, *view.sources)}
    jobs = call.state.backgrounders.jobs.values()
    refreshes = sum(job.content in sources and job.status is Status.SUCCESS for job in jobs)
    export = ViewExport([view.name for view in views], user.name, refreshes, filters, options)
    if len(view_catalog.cache) >= _MAX_CACHED:
        view_catalog.cache.clear()
    view_catalog.cache[key] = request.at, export
    return export


def _values(text: str) -> list[str]:
    return [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", text)]


def _view(call: ApiCall) -> View:
    view = call.state.view_catalog.views.get(call.path["id"])
    if view is None or view.workbook.id not in call.site.content:
        raise ApiError(404011, f"The view '{call.path['id']}' could not be found.")
    if call.session.user in view.denied:
        raise ApiError(403004, f"The user may not see the view '{view.name}'.")
    return view


def _views_of_workbook(call: ApiCall) -> list[View]:
    views = call.state.view_catalog.views_of(call.content("workbook"))
    return [it for it in views if call.session.user not in it.denied]


def _views_of_site(call: ApiCall) -> list[View]:
    views = list(call.state.view_catalog.views.values())
    return [it for it in views if it.workbook.id in call.site.content]


def _element(call: ApiCall, view: View) -> Element:
    url = f"{view.workbook.url_name}/sheets/{url_name_of(view.name)}"
    is_counted = call.request.query.get("includeUsageStatistics") == "true"
    usage = tag("usage", totalViewCount=view.hits) if is_counted else None
    return tag("view", usage, id=view.id, name=view.name, contentUrl=url)


def _with_workbook(call: ApiCall, view: View) -> Element:
    element = _element(call, view)
    element.append(tag("workbook", id=view.workbook.id))
    return element


_VIEW, _WORKBOOK = "/sites/{site}/views/{id}", "/sites/{site}/workbooks/{id}"
_CUSTOM_VIEWS = "/sites/{site}/customviews"
ROUTES = [
    Route("list_custom_views", "GET", _CUSTOM_VIEWS, (3, 18), list_custom_views, "content:read"),
    Route("list_views", "GET", _WORKBOOK + "/views", (2, 0), list_views, "content:read"),
    Route("list_site_views", "GET", "/sites/{site}/views", (2, 2), list_site_views, "content:read"),
    Route("list_alerts", "GET", "/sites/{site}/dataAlerts", (3, 2), list_alerts),
    Route("query_view", "GET", _VIEW, (3, 0), query_view, "content:read"),
    Route("view_image", "GET", _VIEW + "/image", (2, 5), view_image, "views:download"),
    Route("view_pdf", "GET", _VIEW + "/pdf", (2, 7), view_pdf, "views:download"),
    Route("workbook_pdf", "GET", _WORKBOOK + "/pdf", (3, 4), workbook_pdf, "workbooks:download"),
]
