"""The REST API, with one module for each area. Each module lists its methods in `ROUTES`."""

import re
from collections.abc import Callable
from functools import partial

from slotwise.standin.api import (
    auth,
    connections,
    content,
    flow_runs,
    jobs,
    metadata,
    people,
    schedules,
    starting,
    usage,
    views,
)
from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.limits import throttle
from slotwise.standin.state import StandInState
from slotwise.standin.wire import ApiError, ApiReply, ApiRequest

# `flows/runs` must be tried before `flows/{id}`.
_ROUTES = [
    *auth.ROUTES,
    *flow_runs.ROUTES,
    *content.ROUTES,
    *connections.ROUTES,
    *starting.ROUTES,
    *jobs.ROUTES,
    *people.ROUTES,
    *schedules.ROUTES,
    *views.ROUTES,
]
_UNVERSIONED = [metadata.ROUTE, *usage.ROUTES]
NAMES = frozenset(route.name for route in (*_ROUTES, *_UNVERSIONED))


def route(state: StandInState, request: ApiRequest) -> Callable[[], ApiReply]:
    """Fill in the request's API method and site, and return a function that would handle it."""
    for each in _UNVERSIONED:
        if each.method == request.method and (found := each.pattern.fullmatch(request.path)):
            session = state.sessions.get(request.session_key or "")
            request.name, request.site = each.name, session.site.content_url if session else None
            call = ApiCall(state, request, state.switches.api_version, found.groupdict())
            return partial(_handle, each, call)
    if url := re.fullmatch(r"/api/(\d+)\.(\d+)(/.*)", request.path):
        for each in _ROUTES:
            if each.method == request.method and (found := each.pattern.fullmatch(url[3])):
                call = ApiCall(state, request, (int(url[1]), int(url[2])), found.groupdict())
                site_id = call.path.get("site")
                urls = (site.content_url for site in state.sites.values() if site.id == site_id)
                request.name, request.site = each.name, next(urls, None)
                return partial(_handle, each, call)
    error = ApiError(404003, f"Unknown resource '{request.path}' specified in URI.")
    return partial(error.reply, state.switches.language)


def _handle(route: Route, call: ApiCall) -> ApiReply:
    try:
        if call.version > call.switches.api_version:
            raise ApiError(404001, "That version of the API is not supported.")
        if call.version < route.since:
            raise ApiError(404003, f"Unknown resource '{call.request.path}' specified in URI.")
        if "site" in call.path and call.site.id != call.path["site"]:
            raise ApiError(403000, "The session belongs to another site.")
        auth.check_scope(call, route)
        return throttle(call, route) or route.handle(call)
    except ApiError as error:
        return error.reply(call.switches.language)
