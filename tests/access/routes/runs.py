from tests.access.table import ADMIN, ANYONE, LIVE_RUN, OWNER, VIEWER, WORK, Route

API, NAMES = "/api/v1", {"names": [WORK]}

ROUTES = [
    Route("GET", f"{API}/runs", ANYONE),
    Route("GET", f"{API}/runs.csv", ANYONE),
    Route("GET", f"{API}/external-jobs", ANYONE),
    Route("GET", f"{API}/external-jobs.csv", ANYONE),
    Route("POST", f"{API}/runs", OWNER, json=NAMES),
    Route("POST", f"{API}/triggers", OWNER, json=NAMES),
    Route("GET", API + "/runs/{run_id}", VIEWER),
    Route("GET", API + "/runs/{run_id}/result", VIEWER),
    Route("GET", API + "/runs/{run_id}/logs", VIEWER),
    Route("POST", API + "/runs/{run_id}/cancel", OWNER, url=f"{API}/runs/{LIVE_RUN}/cancel"),
    Route("POST", API + "/runs/{run_id}/retry", OWNER),
    Route("GET", f"{API}/catch-up", ANYONE),
    Route("POST", f"{API}/catch-up", ANYONE, json={"run_ids": [1, 2]}),
    Route("POST", f"{API}/pause", OWNER, json=NAMES),
    Route("POST", f"{API}/resume", OWNER, json=NAMES),
    Route("GET", f"{API}/pauses", ANYONE),
    Route("GET", "/pauses", ANYONE),
    Route("GET", f"{API}/status", ANYONE),
    Route("PUT", f"{API}/switch", ADMIN, json={"off": False}),
    Route("POST", f"{API}/notifications/test", ADMIN, status=409),  # no mail is set up
    Route("GET", "/runs", ANYONE),
    Route("GET", "/runs.csv", ANYONE),
    Route("GET", "/runs/external", ANYONE),
    Route("GET", "/runs/external.csv", ANYONE),
    Route("GET", "/runs/{run_id}", VIEWER),
    Route("GET", "/runs/{run_id}/log", VIEWER),
    Route("POST", "/runs/{run_id}/cancel", OWNER, url=f"/runs/{LIVE_RUN}/cancel"),
    Route("POST", "/runs/{run_id}/retry", OWNER),
]
