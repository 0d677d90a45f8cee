from tests.access.table import ADMIN, CALLER, Route

EVENT = {"eventTime": "2027-01-04T05:00:00Z", "job": {"namespace": "etl", "name": "orders"}}

ROUTES = [
    Route("POST", "/api/v1/lineage", CALLER + ADMIN, json=EVENT),
    Route("POST", "/api/v1/lineage/batch", CALLER + ADMIN, json=[EVENT]),
    Route("GET", "/api/v1/skipped-outputs", ADMIN),
]
