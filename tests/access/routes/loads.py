from tests.access.table import ADMIN, ANYONE, CALLER, TABLE, Route

ROUTES = [
    Route("POST", "/api/v1/loads", CALLER + ADMIN, json={"tables": [TABLE]}),
    Route("GET", "/api/v1/loads", ANYONE),
]
