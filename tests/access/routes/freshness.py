from tests.access.table import ANYONE, SITE, TABLEAU, VIEWER, Route

ROUTES = [
    Route("GET", "/freshness", ANYONE),
    Route("GET", "/freshness/work/{site}/{name}", VIEWER),
    # This world has no content. tests/web/pages/test_freshness.py tries each role on some.
    Route(
        "GET",
        "/freshness/content/{environment}/{site}/{content_id}",
        ANYONE,
        url=f"/freshness/content/{TABLEAU}/{SITE}/none",
        status=404,
    ),
]
