from tests.access.table import ADMIN, SITE, Route

DELETION = {"path": "/admin/sites/{name}/delete", "url": f"/admin/sites/{SITE}/delete"}

ROUTES = [
    Route("GET", "/admin/sites", ADMIN),
    Route("POST", "/admin/sites", ADMIN, form={"name": "fresh"}),
    Route("GET", allowed=ADMIN, **DELETION),
    Route("POST", allowed=ADMIN, status=409, **DELETION),
]
