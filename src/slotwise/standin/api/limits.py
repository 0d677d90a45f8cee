"""Tableau Cloud's limits on calls, for each site."""

import math
from collections import deque
from dataclasses import replace

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.wire import ApiError, ApiReply

_STARTS = ("refresh", "run_extract_task", "run_flow")
_JOB_QUERIES = ("list_jobs", "query_job", "cancel_job")


def throttle(call: ApiCall, route: Route) -> ApiReply | None:
    """Count the call against its site's limit, or return a refusal if that is used up."""
    switches, now = call.switches, call.request.at
    if not switches.cloud or route.name not in (*_STARTS, *_JOB_QUERIES):
        return None
    meter, most, window_s = (
        ("starts", switches.starts_per_hour, 3600)
        if route.name in _STARTS
        else ("job queries", switches.job_queries_per_day, 86400)
    )
    times = call.state.call_times.setdefault((call.site, meter), deque())
    while times and times[0] <= now - window_s:
        times.popleft()
    if len(times) < most:
        times.append(now)
        return None
    reply = ApiError(429000, f"The site has made too many {meter}.").reply(switches.language)
    wait = {"Retry-After": str(math.ceil(times[0] + window_s - now))}
    return replace(reply, headers=wait if switches.sends_retry_after else {})
