from tests.access.routes.editing import admin_pages
from tests.access.table import ADMIN, ANYONE, SOURCE, SPARE_SOURCE, VIEWER, Route

ROUTES = [
    Route("GET", "/api/v1/sources", ANYONE),
    Route("GET", "/api/v1/source-state", VIEWER, query={"name": SOURCE}),
    Route("GET", "/api/v1/source-tables", VIEWER, query={"name": SOURCE}),
    Route("GET", "/api/v1/unnamed-hosts", ADMIN),
    Route("GET", "/sources", ANYONE),
    Route("GET", "/sources/{name}", VIEWER, url=f"/sources/{SOURCE}"),
    *admin_pages("/admin/sources", SPARE_SOURCE),
]
