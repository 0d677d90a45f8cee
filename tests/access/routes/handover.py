from tests.access.table import ADMIN, Route

API, PAGES = "/api/v1/tableau", "/admin/handover"
# An admin is told that these do not exist; everyone else must be turned away before that.
NOWHERE = {"environment": "nowhere"}
ONE = {**NOWHERE, "id": "none"}


def absent(method, path, **options):
    return Route(method, path, ADMIN, url=path.replace("{id}", "none"), status=404, **options)


ROUTES = [
    Route("GET", f"{API}/handover", ADMIN),
    absent("POST", f"{API}/imports", json={**NOWHERE, "timezone": "UTC"}),
    absent("POST", f"{API}/previews", json=NOWHERE),
    absent("POST", f"{API}/syncs", json=NOWHERE),
    absent("GET", API + "/syncs/{id}"),
    absent("GET", API + "/errands/{id}"),
    absent("GET", API + "/imports/{id}"),
    absent("GET", API + "/previews/{id}"),
    absent("GET", f"{API}/schedule", query=ONE),
    absent("POST", f"{API}/schedule", json={**ONE, "active": False}),
    absent("POST", f"{API}/cut-over", json={**ONE, "cut_over": True}),
    Route("GET", PAGES, ADMIN),
    absent("POST", f"{PAGES}/imports", form={**NOWHERE, "timezone": "UTC"}),
    absent("GET", PAGES + "/imports/{id}"),
    absent("GET", PAGES + "/imports/{id}/imported.yaml"),
    absent("GET", PAGES + "/imports/{id}/history.csv"),
    absent("POST", PAGES + "/imports/{id}/apply", form={}),
    absent("POST", f"{PAGES}/previews", form=NOWHERE),
    absent("GET", PAGES + "/previews/{id}"),
    absent("POST", f"{PAGES}/syncs", form=NOWHERE),
    absent("GET", PAGES + "/syncs/{id}"),
    absent("POST", f"{API}/comparisons", json=NOWHERE),
    absent("GET", API + "/comparisons/{id}"),
    Route("GET", f"{PAGES}/comparisons", ADMIN),
    absent("POST", f"{PAGES}/comparisons", form=NOWHERE),
    absent("GET", PAGES + "/comparisons/{id}"),
]
