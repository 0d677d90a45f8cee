from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotwise.services.freshness.addresses import Server, UnclearAddress, parse

HOST = "https://bi.example.com"
VIEW = f"{HOST}/#/site/fin/views/Sales/Map"
GUID = "78466c86-905b-4553-9d55-5206170c7e56"


@pytest.mark.parametrize(
    "typed",
    [
        VIEW,
        f"{VIEW}?:iid=1",
        f"{VIEW}/{GUID}/MyView?:iid=2",
        f"{VIEW}/ann@example.com/MyView",
        f"{HOST}/t/fin/views/Sales/Map?:showAppBanner=false&:origin=viz_share_link#1",
        f"{HOST}/t/fin/views/Sales/Map?:embed=y&next=/views/Other/Map&region=1",
        f"{HOST}/t/fin/views/Sales/Map.pdf",
        f"{HOST}/t/fin/views/Sales.png?:size=800,600",
        f"{HOST}/t/fin/workbooks/Sales.twbx",
        f"{HOST}/t/fin/authoring/Sales/Map#1",
        f"{HOST}/trusted/abc==:def/t/fin/views/Sales/Map",
        f"{HOST}/?:isFromSaml=y#/site/fin/views/Sales/Map",
        f"{HOST}/%23/site/fin/views/Sales/Map",
        f"{HOST}/#/site/fin/views/Sales%3F:iid=1",
        f"{HOST}/#/signin?redirect=%2Fsite%2Ffin%2Fviews%2FSales%2FMap%3F:iid%3D1&error=42",
        f"{HOST}/#/signin?externalRedirect=%2Ft%2Ffin%2Fviews%2FSales%2FMap%3F%3Aiid%3D1&site=fin",
        f"{HOST}/#/signin?redirect=/views/Sales/Map&site=fin",
        f"https://links.example.net/?url={quote(VIEW, safe='')}&data=05",
        quote(VIEW, safe=""),
        "bi.example.com/#/site/fin/views/Sales/Map",
        "bi.example.com/t/fin/views/Sales/Map?back=https://other.example.com/views/A/B",
        "HTTP://ann:secret@BI.Example.com.:443//t/fin/views/Sales/",
        f"  {VIEW}\r\n",
        f'"{VIEW}"',
        f"“{VIEW}”",
        f"<{VIEW}>",
        f"<{VIEW}|Sales>",
        f"[{VIEW}]({VIEW})",
        f"Is this stale? {HOST}/#/site/fin/views/Sales.",
        f"<script src='{HOST}/javascripts/api/tableau.embedding.3.latest.min.js'></script>\n"
        f"<tableau-viz src='{HOST}/t/fin/views/Sales/Map' toolbar='bottom'></tableau-viz>",
        f'<iframe src="{HOST}&#47;t&#47;fin&#47;views&#47;Sales&#47;Map?:embed=y&amp;:tabs=n">',
    ],
)
def test_one_view_in_the_shapes_in_which_people_paste_it(typed):
    found = parse(typed)
    assert (found.server.host, found.server.port) == ("bi.example.com", None)
    assert (found.site, found.type, found.url_name) == ("fin", "workbook", "Sales")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/#/views/Sales/Map", ("", "workbook", "", "Sales")),
        ("/views/Sales/Map", ("", "workbook", "", "Sales")),
        ("/#/views/2027/Map", ("", "workbook", "", "2027")),
        ("/#/views/Ums%C3%A4tze/Map", ("", "workbook", "", "Umsätze")),
        ("/t/views/views/workbooks/12", ("views", "workbook", "", "workbooks")),
        ("/#/site/fin/workbooks/123", ("fin", "workbook", "123", "")),
        ("/#/site/fin/workbooks/123/views?order=name:asc", ("fin", "workbook", "123", "")),
        ("/#/workbooks/123/datasources", ("", "workbook", "123", "")),
        ("/#/datasources/7/connections", ("", "datasource", "7", "")),
        (f"/#/datasources/{GUID}", ("", "datasource", "", GUID)),
        (f"/t/fin/authoringNewWorkbook/{GUID}/Orders#4", ("fin", "datasource", "", "Orders")),
        ("/#/site/fin/flows/9/overview", ("fin", "flow", "9", "")),
    ],
)
@pytest.mark.parametrize("before", [HOST, f"{HOST}/bi/prod", "bi:8000", ""])
def test_each_kind_of_page(before, path, expected):
    found = parse(before + path)
    assert (found.site, found.type, found.number, found.url_name) == expected


@pytest.mark.parametrize(
    ("typed", "server"),
    [
        ("https://gw:8443/BI/prod/#/views/A/B", Server("gw", 8443, ("bi", "prod"))),
        ("https://gw/bi/t/fin/views/A/B", Server("gw", None, ("bi",))),
        ("https://gw/bi/#/signin?redirect=%2Fviews%2FA%2FB", Server("gw", None, ("bi",))),
        ("http://[::1]:8000/views/A/B", Server("::1", 8000)),
        ("views/A/B", Server("")),
        ("#/site/fin/views/A/B", Server("")),
    ],
)
def test_the_server_is_all_that_comes_before_tableaus_own_path(typed, server):
    assert parse(typed).server == server


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        (f"{HOST}/#/redirect_to_view/138", "only Tableau can follow"),
        (f"{HOST}/#/site/fin/redirect_to_view/138", "only Tableau can follow"),
        (f"{HOST}/#/site/fin/projects/4", "not the address of a view"),
        (f"{HOST}/#/site/views/home", "not the address of a view"),
        (f"{HOST}/#/site/fin/workbooks", "not the address of a view"),
        ("bi.example.com/#/home", "not the address of a view"),
        ("https://bi:port/views/A/B", "not the address of a view"),
        ("https://[oops/views/A/B", "not the address of a view"),
        (f"{VIEW} {HOST}/#/views/Other/Map", "several addresses"),
    ],
)
def test_an_address_of_no_one_thing_is_refused_with_the_cause(typed, says):
    with pytest.raises(UnclearAddress, match=says):
        parse(typed)


@pytest.mark.parametrize("typed", ["", "Sales", "fin/Sales/Orders", "fin/*", "Who bought what?"])
def test_a_name_is_no_address(typed):
    assert parse(typed) is None


PIECES = ["https://", "h", ":", "/", "#", "?", "=", "&", "%2F", "%", "[", "views", "t", "1", "\0"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=20).map("".join))
def test_any_text_names_something_or_is_refused(typed):
    try:
        found = parse(typed)
    except UnclearAddress:
        return
    assert found is None or bool(found.number) != bool(found.url_name)
