from tests.access.table import ADMIN, ANYONE, ENVIRONMENT, SITE, Route

_LISTS = ("environments", "usage", "tasks", "forecast", "timeline", "queue", "hours", "advice")
_LIMITS = {"environment": ENVIRONMENT, "of": SITE}

ROUTES = [
    *(Route("GET", f"/api/v1/{name}", ANYONE) for name in _LISTS),
    *(Route("GET", path, ANYONE) for path in ("/", "/forecast", "/banners", "/limits")),
    Route("GET", "/limits/edit", ADMIN, query=_LIMITS),
    Route(
        "POST",
        "/limits/edit",
        ADMIN,
        query=_LIMITS,
        form={"version": "0", "base": '{"type": "local", "slots": 1}'},
        status=409,
    ),
]
