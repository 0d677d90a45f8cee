from tests.access.table import ADMIN, Route

ROUTES = [Route("GET", "/api/v1/tableau/doctor", ADMIN)]
