from tests.access.table import MANAGER, MEMBER, SITE, TABLEAU, Route

PAGE = "/tasks/run-content"
FLOW = {"site": SITE, "environment": TABLEAU, "flow": "People/Tidy"}

# No member here owns anything in Tableau. The page asks for a missing mode before it checks that.
ROUTES = [
    Route("POST", "/api/v1/content-runs", MANAGER, json={**FLOW, "mode": "full"}),
    Route("GET", PAGE, MEMBER, query={"site": SITE}),
    Route("POST", PAGE, MEMBER, form={**FLOW, "type": "flow"}, status=422),
]
