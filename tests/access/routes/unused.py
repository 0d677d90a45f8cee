from tests.access.table import ANYONE, Route

ROUTES = [
    Route("GET", "/unused", ANYONE, query={"everything": "true"}),
    Route("GET", "/api/v1/unused", ANYONE, query={"all": True}),
]
