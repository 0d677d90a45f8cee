"""The scopes that a connected app needs for each call."""

import re

_BY_CALL = (
    ("POST", r"/(datasources|workbooks|tasks/extractRefreshes)/.*", "tasks:run"),
    ("POST", r"/flows/[^/]+/run", "flows:run"),
    ("GET", r"/jobs.*", "jobs:read"),
    ("PUT", r"/jobs/.*", "jobs:update"),
    ("GET", r"/flows/runs.*", "flow_runs:read"),
    ("PUT", r"/flows/runs/.*", "flow_runs:update"),
    ("GET", r"/flows.*", "flows:read"),
    ("GET", r"/views/[^/]+/(image|pdf)", "views:download"),
    ("GET", r"/workbooks/[^/]+/pdf", "workbooks:download"),
    ("GET", r"/(projects|datasources|workbooks|views|customviews).*", "content:read"),
    ("POST", r"/api/metadata/graphql", "content:read"),
    ("GET", r"/tasks/runFlow.*", "flow_tasks:read"),
    ("GET", r"/(tasks/extractRefreshes|subscriptions).*", "tasks:read"),
    ("GET", r"/users.*", "users:read"),
    ("GET", r"(/sites)?", "sites:read"),
)
ALL = tuple(dict.fromkeys(f"tableau:{scope}" for _, _, scope in _BY_CALL))
COMPLETE_FROM_API = (3, 27)  # before it, no scope covers jobs or running a flow


def needed_for(method: str, path: str) -> str | None:
    for its_method, pattern, scope in _BY_CALL:
        if method == its_method and re.fullmatch(pattern, path):
            return f"tableau:{scope}"
    return None
