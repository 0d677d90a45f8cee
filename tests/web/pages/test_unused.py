"""The Unused page, and what the pages of tasks, runs and the forecast say of slowed work."""

import html
import re
from contextlib import closing

import pytest

from slotwise.core.lifecycle import content
from slotwise.store.db.database import Database
from slotwise.web.pages import unused
from tests.support.databases import create_migrated_sqlite
from tests.support.idle_estate import WEEKLY, IdleEstate, refresh
from tests.support.loads import command
from tests.support.rig_pages import pages_of
from tests.support.server import ServerProcess

TASKS = {
    "fin/ledger": refresh("ledger", owner="ann"),
    "fin/bobs": refresh("bobs", "evening", owner="<b>bob</b>"),
    "fin/step": refresh("step", None),
    "fin/busy": refresh("busy", owner="ann"),
    "fin/script": command(),
    "hr/payroll": refresh("payroll"),
    "ops/dark": refresh("dark"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    database = Database(create_migrated_sqlite(home / "slotwise.db"))
    with closing(database), closing(IdleEstate(database)) as estate:
        chains = {"fin/chain": {"schedule": "nightly", "steps": ["step"]}}
        estate.set_up(TASKS, chains=chains, site_keys={"fin": {"unused": WEEKLY}})
        estate.discover({"busy": 1}, uncounted=["dark"])
        content.readings_of(estate.rig.engine.board, "prod", "ops").problem = "Tableau said <no>."
        estate.pass_days(5)
        with pages_of(estate.rig, home) as server:
            yield server


@pytest.fixture(scope="module")
def admin(server):
    return server.as_user("root", admin=True)


def words(page, id="main"):
    """The text of the element with this id."""
    opening = re.search(rf'<(\w+)[^>]* id="{re.escape(id)}"[^>]*>', page.text)
    inside = page.text[opening.end() :].partition(f"</{opening[1]}>")[0]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inside)).split())


def link(page, label):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>{label}<', page.text)[1])


def rows(page):
    return re.findall(r'<tr id="row-([^"]*)"', page.text)


def test_the_page_ranks_the_tasks_and_says_what_is_saved_and_what_would_be(admin):
    page = admin.get("/unused")
    assert rows(page) == ["fin/bobs", "fin/ledger", "fin/step", "hr/payroll"]
    assert [words(page, it) for it in ("spent", "saving", "saved", "would-save")] == [
        "Unused, at the usual pace 28.0 h a week",
        "Being saved 18.0 h a week",
        "Saved 6.0 h so far",
        "A rule would save 6.0 h a week more",
    ]
    assert "slowed Not since 2026-11-25 ann 7.0 h" in words(page, "row-fin/ledger")
    assert "<b>bob</b>" in words(page, "row-fin/bobs")
    assert "Not yet Tableau said <no>." in words(page, "sites")
    assert "no recent counts for ops" in words(page, "uncounted")
    dark = words(admin.get(link(page, "All refreshes")), "row-ops/dark")
    assert "its site's counts have not been read" in dark


def test_a_rule_is_tried_as_people_type_it_and_changes_nothing(admin):
    page = admin.get("/unused", params={"try_after": " 30 Days ", "try_every": "Never"})
    assert words(page, "would-save") == "This rule would save 28.0 h a week"
    assert words(page, "saving") == "Being saved 18.0 h a week"
    assert "to stop after 30d unused" in words(page, "totals")
    assert "6.0 h a week more" in words(admin.get(link(page, "Clear")), "would-save")


@pytest.mark.parametrize(
    ("after", "every", "field", "cause"),
    [
        ("32", "7d", "after", "Give a number and its unit"),
        ("2d", "7d", "after", "from 7d to 3650d"),
        ("", "7d", "after", "cannot be left empty"),
        ("32d", '"><i>weekly', "every", "such as 7d, or never"),
        ("32d", "9" * 5000, "every", ""),
    ],
)
def test_a_mistake_in_the_rule_is_shown_beside_its_field(admin, after, every, field, cause):
    page = admin.get("/unused", params={"try_after": after, "try_every": every})
    assert (page.status_code, page.text.count('aria-invalid="true"')) == (422, 1)
    assert cause in words(page, f"f-try_{field}-error")
    assert "<i>" not in page.text
    assert "tried rule" not in words(page, "totals")


def test_pages_and_the_site_menu_keep_the_tried_rule(admin, monkeypatch):
    monkeypatch.setattr(unused, "PAGE_ROWS", 3)
    second = admin.get(link(admin.get("/unused?try_after=8d&try_every=never"), "Next"))
    assert (rows(second), 'rel="next"' in second.text) == (["hr/payroll"], False)
    of_fin = admin.get(link(second, "fin"))
    assert rows(of_fin) == ["fin/bobs", "fin/ledger", "fin/step"]
    assert "would save 21.0 h" in words(of_fin, "would-save")
    assert "The list ends before this page" in admin.get("/unused?after=9").text
    assert admin.get("/unused?after=-1").status_code == 422


def test_only_an_admin_is_sent_to_the_forms_and_a_member_sees_only_their_own(server, admin):
    forms = re.findall(
        r'href="(/admin/environments/[^"]*|/sites/[^"]*)"', admin.get("/unused").text
    )
    assert {"/admin/environments/prod/edit", "/sites/hr"} <= set(forms)
    assert {admin.get(it).status_code for it in set(forms)} == {200}
    ann = server.as_user("ann", fin="member")
    page = ann.get("/unused?everything=true")
    assert rows(page) == ["fin/ledger", "fin/busy"]
    assert (words(page, "spent")[-12:], words(page, "saved")) == (
        "7.0 h a week",
        "Saved 2.0 h so far",
    )
    assert not re.search(r"bob|payroll|\bops\b|/admin/|/sites/", page.text)
    assert ann.get("/unused?site=hr").status_code == 404
    assert "You own no refreshes here" in server.as_user("new", fin="member").get("/unused").text


def test_the_page_of_a_task_or_chain_says_how_fresh_it_is_and_whether_it_is_slowed(admin):
    page = admin.get("/tasks/fin/ledger")
    said = words(page, "standing")
    assert "Behind since Thu 7 Jan 05:00 UTC" in said
    assert "so it runs only every 7d" in said
    assert "saves 6.0 h of its 7.0 h a week" in said
    assert link(page, "See its path") == "/freshness?name=fin%2Fledger"
    assert "Up to date" in words(admin.get("/tasks/fin/busy"), "standing")
    assert "1 of its tasks is slowed" in words(admin.get("/chains/fin/chain"), "standing")
    assert "Use" not in words(admin.get("/tasks/fin/script"), "standing")


def test_no_page_promises_a_run_that_will_be_skipped(admin):
    tasks = admin.get("/tasks")
    assert re.search(
        r"slowed .* 13 Jan .* skipped as unused unused", words(tasks, "row-fin/ledger")
    )
    assert "unused" not in words(tasks, "row-fin/busy")
    assert "Earlier ones are skipped as unused" in admin.get("/chains/fin/chain").text
    assert re.search("3 runs .*3 skipped as unused", words(admin.get("/forecast")))


def test_a_run_that_was_skipped_as_unused_says_so_and_is_no_cause_for_alarm(server, admin):
    for name in ("fin/ledger", "fin/chain"):
        run = server.rig.runs(name)[-1]
        page = admin.get(f"/runs/{run.id}")
        assert re.search(r'class="alert plain">.*Nobody uses what it', page.text)
        assert "Run anyway" in page.text
        assert "Nobody uses what it" in words(admin.get("/runs?reason=unused"), f"run-{run.id}")
    assert "Nothing is waiting" in admin.get("/").text


@pytest.mark.slow
def test_the_command_line_says_that_a_task_is_slowed_and_why_its_run_was_skipped(server):
    server.folder.write("token", server.as_client("cli", "admin").token)
    with closing(ServerProcess(server.folder.path)) as shell:
        assert re.search(r"fin/ledger .* 01-13 05:00:00 .* slowed", shell.slotwise("tasks").stdout)
        why = shell.slotwise("why", server.rig.runs("fin/ledger")[-1].id).stdout
    assert "skipped (unused)\nNobody uses what it refreshes" in why
