from tests.access.table import (
    ADMIN,
    ANYONE,
    CHAIN,
    MANAGER,
    MEMBER,
    OWNER,
    SITE,
    SPARE_CALENDAR,
    SPARE_ENVIRONMENT,
    SPARE_SCHEDULE,
    SPARE_SOURCE,
    SPARE_TASK,
    TABLEAU,
    VIEWER,
    WORK,
    Route,
)

API = "/api/v1"
IN_TABLEAU = {"environment": TABLEAU, "site": SITE}
STALE = {"version": "0"}  # it lacks `base` too, so those who may save get 400


def named(name, method, path, allowed, **options):
    return Route(method, path, allowed, url=path.format(site=SITE, name=name), **options)


def document(name, path, read_by, changed_by, deleted=None):
    """Returns a document's API routes. Requests send `If-Match: 0`, so allowed ones get 412."""
    return [
        named(name, "GET", API + path, read_by),
        named(name, "PUT", API + path, changed_by, json={}, status=412),
        named(name, "DELETE", API + path, deleted or changed_by, status=412),
    ]


def work_pages(home, name):
    one = home + "/{site}/{name}"
    return [
        Route("GET", home, ANYONE),
        Route("GET", f"{home}/new", MEMBER, query={"site": SITE}),
        Route("POST", f"{home}/new", MEMBER, form={"site": SITE, "name": "fresh"}, status=422),
        named(name, "GET", one, VIEWER),
        named(name, "GET", f"{one}/edit", OWNER),
        named(name, "POST", f"{one}/edit", OWNER, form=STALE, status=400),
        named(name, "GET", f"{one}/pause", OWNER),
        # Delete goes first, since it asks again while a run waits.
        *(named(name, "POST", f"{one}/{it}", OWNER) for it in ("delete", "run", "pause", "resume")),
    ]


def pausing(home, name, allowed):
    routes = (("GET", "pause"), ("POST", "pause"), ("POST", "resume"))
    return [named(name, method, f"{home}/{{name}}/{verb}", allowed) for method, verb in routes]


def admin_pages(home, name):
    return [
        Route("GET", f"{home}/new", ADMIN),
        Route("POST", f"{home}/new", ADMIN, form={"name": ""}, status=422),
        named(name, "GET", home + "/{name}/edit", ADMIN),
        named(name, "POST", home + "/{name}/edit", ADMIN, form=STALE, status=400),
        named(name, "POST", home + "/{name}/delete", ADMIN),
    ]


ROUTES = [
    Route("GET", f"{API}/setup", ADMIN),
    Route("GET", f"{API}/setup/differences", ADMIN),
    Route("GET", "/admin/file", ADMIN),
    Route("POST", f"{API}/setup", ADMIN, json={"timezone": "UTC"}),
    *document("", "/settings", ADMIN, ADMIN),
    *document(SPARE_ENVIRONMENT, "/environments/{name}", ADMIN, ADMIN),
    *document(SPARE_SOURCE, "/sources/{name}", ADMIN, ADMIN),
    *document(SPARE_SCHEDULE, "/schedules/{name}", ANYONE, ADMIN),
    *document(SITE, "/sites/{name}", MANAGER, MANAGER),
    *document(SPARE_TASK, "/tasks/{site}/{name}", VIEWER, OWNER),
    *document(CHAIN, "/chains/{site}/{name}", VIEWER, OWNER),
    # A member with no Tableau account owns no content.
    Route("GET", f"{API}/content", MANAGER, query={**IN_TABLEAU, "type": "flow"}),
    Route("GET", f"{API}/content/flow", MANAGER, query={**IN_TABLEAU, "flow": "People/Tidy"}),
    Route("GET", f"{API}/schedules", ANYONE),
    Route("POST", f"{API}/schedule-preview", ANYONE, json={"schedule": {"daily": "05:00"}}),
    Route("GET", f"{API}/task-state", VIEWER, query={"name": WORK}),
    Route("GET", f"{API}/durations", VIEWER, query={"name": WORK}),
    *work_pages("/tasks", SPARE_TASK),
    *work_pages("/chains", CHAIN),
    Route("GET", "/tasks/choices", MEMBER, query={"what": "tasks", "site": SITE}),
    Route("GET", "/schedules", ANYONE),
    Route("POST", "/schedules/preview", ADMIN),
    *admin_pages("/schedules", SPARE_SCHEDULE),
    *document(SPARE_CALENDAR, "/calendars/{name}", ANYONE, ADMIN),
    Route("GET", f"{API}/calendars", ANYONE),
    Route("GET", "/calendars", ANYONE),
    Route("POST", "/calendars/preview", ADMIN),
    *admin_pages("/calendars", SPARE_CALENDAR),
    Route("GET", "/admin/settings", ADMIN),
    Route("POST", "/admin/settings", ADMIN, form=STALE, status=400),
    named(SITE, "GET", "/sites/{name}", MANAGER),
    named(SITE, "POST", "/sites/{name}", MANAGER, form=STALE, status=400),
    *pausing("/sites", SITE, MANAGER),
    *pausing("/sources", SPARE_SOURCE, ADMIN),
    Route("GET", "/admin/environments", ADMIN),
    Route("POST", "/admin/switch", ADMIN, form={"to": "on"}),
    *admin_pages("/admin/environments", SPARE_ENVIRONMENT),
    *pausing("/admin/environments", SPARE_ENVIRONMENT, ADMIN),
]
