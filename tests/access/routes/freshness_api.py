from tests.access.table import ANYONE, Route

ROUTES = [
    Route("GET", "/api/v1/freshness", ANYONE),
    Route("GET", "/api/v1/unused", ANYONE, query={"all": True}),
]
