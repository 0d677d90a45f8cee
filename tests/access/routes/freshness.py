from tests.access import table
from tests.access.table import ANYONE, SITE, TABLEAU, VIEWER, WORKBOOK, Route

PAGE, API = "/freshness", "/api/v1/freshness"
CONTENT = "/freshness/content/{environment}/{site}/{content_id}"
ON_SITE = f"/freshness/content/{TABLEAU}/{SITE}"
# The neighbour's workbook reads the owner's data source, so its path has steps that are hidden.
SEE_THE_NEIGHBOURS = ("neighbour", "viewer", "manager", "admin")


def asking(case, name, allowed, page_status=303, api_status=None):
    """The page goes on to the answer if a name means just one thing."""
    return [
        Route("GET", path, allowed, query={"name": name}, status=status, case=case)
        for path, status in ((PAGE, page_status), (API, api_status))
    ]


ROUTES = [
    Route("GET", PAGE, ANYONE),
    Route("GET", API, ANYONE),
    Route("GET", "/freshness/work/{site}/{name}", VIEWER),
    Route("GET", CONTENT, VIEWER, url=f"{ON_SITE}/{table.WORKBOOK_ID}"),
    Route(
        "GET",
        CONTENT,
        SEE_THE_NEIGHBOURS,
        url=f"{ON_SITE}/{table.NEIGHBOURS_WORKBOOK_ID}",
        case="the neighbour's",
    ),
    *asking("a task", table.WORK, VIEWER),
    *asking("a workbook", f"{SITE}/{table.PROJECT}/{WORKBOOK}", VIEWER),
    *asking("a data source", f"{SITE}/{table.PROJECT}/{table.DATASOURCE}", VIEWER),
    *asking("a name alone", WORKBOOK, VIEWER),
    *asking("an id", table.WORKBOOK_ID, VIEWER),
    *asking("a glob", f"{SITE}/{table.PROJECT}/*", VIEWER, 200),
    *asking("an address", f"/#/site/{SITE}/views/{WORKBOOK}/Overview", VIEWER),
    *asking("the neighbour's", table.NEIGHBOURS_WORKBOOK, SEE_THE_NEIGHBOURS),
    # Everyone is refused, and what is suggested instead must not be hidden from them.
    *asking("a slip", f"{SITE[:-1]}/{table.PROJECT[:-1]}/{WORKBOOK[:-1]}", ANYONE, 404, 404),
    *(
        Route("GET", it, ANYONE, query={"search": WORKBOOK[:4]}, case="a search")
        for it in (PAGE, API)
    ),
]
