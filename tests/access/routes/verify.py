from tests.access.routes.handover import API, NOWHERE, absent

ROUTES = [
    absent("POST", f"{API}/verify-plans", json={**NOWHERE, "content": "Scratch"}),
    absent("GET", API + "/verify-plans/{id}"),
    absent("POST", f"{API}/verifications", json={"plan": "none"}),
    absent("POST", API + "/verifications/{id}/stop"),
    absent("GET", API + "/verifications/{id}"),
]
