from tests.access.table import ADMIN, Route

ROUTES = [
    Route("GET", "/api/v1/nodes", ADMIN),
    Route("GET", "/admin/nodes", ADMIN),
    Route("GET", "/metrics", ADMIN),
    Route("HEAD", "/metrics", ADMIN),
]
