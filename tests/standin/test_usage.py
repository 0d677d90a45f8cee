import httpx
import pytest

from slotwise.standin import StandIn
from slotwise.standin.timetable import Schedule
from tests.standin.official_client import sign_in
from tests.support.tableau import ManualClock

DAY = 86400


@pytest.fixture
def clock():
    clock = ManualClock()
    clock.now = 20_000.0 * DAY
    return clock


@pytest.fixture
def tableau(clock):
    with StandIn(clock=clock) as tableau:
        yield tableau


def test_tableaus_own_client_reads_addresses_and_counts_of_views(tableau):
    site = tableau.add_site("fin")
    books = [site.add_workbook(f"{project}/The Board") for project in "AB"]
    tableau.view(tableau.view_catalog.add_view(books[1], "By month"), 4)
    server = sign_in(tableau, "fin")
    listed, [view] = server.workbooks.get()[0], server.views.get(usage=True)[0]
    assert [it.content_url for it in listed] == ["TheBoard", "TheBoard_2"]
    assert listed[1].webpage_url.endswith("/#/site/fin/workbooks/2")
    assert (view.workbook_id, view.total_views) == (books[1].id, 4)
    assert view.content_url == "TheBoard_2/sheets/Bymonth"


@pytest.mark.parametrize("resets", [True, False])
def test_a_view_counts_for_what_it_reads_live_and_republishing_may_reset_it(tableau, resets):
    tableau.switches.republishing_resets = resets
    orders, book = tableau.default_site.add_datasource("A"), tableau.default_site.add_workbook("B")
    book.reads_live = [orders]
    tableau.view(book, 2, days_ago=20)
    tableau.republish(book)
    headers = {"X-Tableau-Auth": sign_in(tableau).auth_token}

    def hits(it):
        url = f"{tableau.url}/api/-/content/usage-stats/{it.type}s/{it.id}"
        return list(httpx.get(url, headers=headers, trust_env=False).json().values())

    assert hits(orders) == [2, 0, 2, 2, 2]
    assert hits(book) == ([0] * 5 if resets else hits(orders))


def test_a_site_may_suspend_the_refreshes_of_unused_content_and_never_resumes_them(tableau, clock):
    site = tableau.default_site
    site.auto_suspend_refresh, site.auto_suspend_days = True, 10
    schedule = tableau.timetable.add(Schedule("Daily"))
    used, unused, alerted = books = [site.add_workbook(name) for name in "ABC"]
    tableau.add_alert(tableau.view_catalog.add_view(alerted, "View"))
    for book in books:
        tableau.timetable.refresh(schedule, book)
        tableau.view(book, days_ago=2 if book is used else 11)
    clock.now += DAY
    tableau.view(unused)
    clock.now += DAY
    assert [len(tableau.jobs(it)) for it in books] == [2, 0, 2]
