"""One workbook's bad morning, as its owner sees it. All that the server knows is from Tableau."""

import json
import re
from contextlib import closing
from functools import partial

import pytest
from playwright.sync_api import expect

from slotwise.standin import Database, StandIn
from tests.support.server import ServerProcess
from tests.support.tableau import HELD, environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ANN, OCTAVIA, PASSWORD = "ann@example.com", "octavia@example.com", "correct horse battery"
UPSTREAM, TABLE, ERROR = "fin/payroll", "vault/pay.salaries", "Bad login"
BOOK = "fin/Books/Month end"
HIDDEN = ("payroll", "wages", "vault", "salaries", "octavia", ERROR.lower())
TIME = r"(\w+ \d+ \w+ )?\d\d:\d\d UTC"  # with its date, if the test runs past midnight


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        yield tableau


@pytest.fixture
def wages(tableau):
    table = Database("hr", host="vault.example.com").table("pay.salaries")
    return tableau.add_site("fin").add_datasource("People/Wages").reading(table)


@pytest.fixture
def book(tableau, wages):
    """Ann's workbook has its own extract, made from a data source that is not hers."""
    ann = tableau.add_user("ann", [wages.site], email=ANN, password=PASSWORD).user
    book = wages.site.add_workbook("Books/Month end", owner=ann).reading(wages)
    tableau.view_catalog.add_view(book, "By region")
    return book


@pytest.fixture
def server(tableau, book, smtp, tmp_path):
    on_loads = {"environment": "prod", "when": "any_loaded", "settle": 0, "retries": 0}
    tasks = {
        "payroll": {**on_loads, "datasource": "People/Wages", "owner": OCTAVIA},
        "close": {**on_loads, "workbook": "Books/Month end", "owner": "ann"},
    }
    with closing(ServerProcess(tmp_path / "home")) as server:
        server.start()
        setup = {
            "timezone": "UTC",
            "environments": {"prod": environment_body(tableau, tmp_path, poll_every="100ms")},
            "sources": {"vault": {"hosts": "vault.example.com"}},
            "notifications": {"mail": smtp.settings(), "url": server.folder.read("url")},
            "sites": {"fin": {"tasks": tasks}},
        }
        server.apply(json.dumps(setup))
        for name, its_input in ((UPSTREAM, "pay.salaries"), ("fin/close", UPSTREAM)):
            eventually(partial(knows_input, server, name, its_input))
        yield server


def knows_input(server, name, its_input):
    return its_input in json.dumps(server.get("/task-state", name=name)["loads"])


def sign_in(page):
    page.get_by_role("link", name="Tableau", exact=True).click()
    page.get_by_label("Tableau name").fill("ann")
    page.get_by_label("Tableau password").fill(PASSWORD)
    page.get_by_label("Site").fill("fin")
    page.get_by_role("button", name="Sign in with Tableau").click()


def leaks(text):
    return [word for word in HIDDEN if word in text.lower()]


def shows(page, sentence, *boxes):
    """Wait for the page to update itself. The boxes are from upstream down, each by its parts."""
    expect(page.locator("#sentence")).to_have_text(re.compile(f"^{sentence}$"))
    drawn = [re.compile(r"[\s\S]*".join(parts)) for parts in boxes]
    expect(page.locator("figure.path .box")).to_have_text(drawn)
    expect(page.locator("figure.path .box.last")).to_be_visible()
    assert not leaks(page.content())


def test_an_owner_follows_her_workbook_through_a_failure_of_work_that_she_may_not_see(
    page, server, tableau, wages, book, smtp
):
    def start_upstream():
        """Report a load. Returns the job that it leads to, which runs until it is released."""
        before = len(tableau.jobs(wages))
        wages.next_plans.append(HELD)
        server.post("/loads", tables=[TABLE])
        return eventually(lambda: tableau.jobs(wages)[before:])[0]

    def is_fresh():
        shows(
            page,
            rf"Up to date, with data as of {TIME}\.",
            ("Hidden table", "1 loaded"),
            ("fresh", "Hidden work", "You may not see it"),
            ("Task", "fresh", "close", "As of"),
            ("Workbook", "fresh", "Month end", "As of"),
        )

    tableau.release(start_upstream())
    eventually(lambda: BOOK in (it["name"] for it in server.get("/freshness")))
    page.goto(f"{server.folder.read('url')}/freshness")
    sign_in(page)
    expect(page.locator(".answers li")).to_have_text([re.compile(r"Month end[\s\S]*yours")])
    assert not leaks(page.content())
    address = f"{tableau.url}/#/site/fin/views/{book.url_name}/Byregion?:iid=1"
    page.get_by_label("Is my dashboard up to date?").fill(address)
    page.get_by_role("button", name="Check").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Month end")
    is_fresh()
    answer_url = page.url

    job = start_upstream()
    shows(
        page,
        rf"Behind since {TIME}: a hidden table was loaded, "
        rf"and work that you may not see is running\. Expected by .*\.",
        ("Hidden table", "1 new"),
        ("behind", "Hidden work", "Newer data has come"),
        ("Task", "behind", "close"),
        ("Workbook", "behind", "Month end"),
    )

    tableau.release(job, ERROR)
    shows(
        page,
        rf"Failing since {TIME}: work that you may not see failed\.( Expected by .*)?",
        ("Hidden table", "1 new"),
        ("failing", "Hidden work", "Its last run failed"),
        ("Task", "failing", "close"),
        ("Workbook", "failing", "Month end"),
    )
    [failure] = eventually(lambda: smtp.to(ANN))
    [link] = re.findall(r"http://\S+", failure.text)
    page.goto(link)
    expect(page).to_have_url(answer_url)

    tableau.release(start_upstream(), ERROR)
    eventually(lambda: len(server.get("/runs", status="failed")) == 2)
    tableau.release(start_upstream())
    is_fresh()
    assert len(tableau.jobs(book)) == 2

    # The news of the end never overtakes that of a failure, so no second one can be on its way.
    eventually(lambda: len(smtp.to(ANN)) > 1)
    assert smtp.subjects(ANN) == [
        f"The data of {BOOK} is held up by a failure",
        f"The data of {BOOK} is no longer held up",
    ]
    assert not leaks("".join(f"{it.items()} {it.text} {it.html}" for it in smtp.to(ANN)))
    assert UPSTREAM in smtp.to(OCTAVIA)[0].text and ERROR in smtp.to(OCTAVIA)[0].text
