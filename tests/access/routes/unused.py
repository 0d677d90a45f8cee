from tests.access.table import ANYONE, Route

ROUTES = [Route("GET", "/unused", ANYONE, query={"everything": "true"})]
