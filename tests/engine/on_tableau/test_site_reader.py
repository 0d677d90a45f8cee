import math

import pytest

from slotwise.core.lifecycle import slowing
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.use_map import Exemption, UseMap
from slotwise.engine import site_reader, site_round
from slotwise.engine.calls import Verb
from slotwise.standin import Database, Fault, Plan
from slotwise.standin.timetable import Schedule, Subscription
from slotwise.tableau import followers, metadata
from slotwise.tableau.site import DownloadRequest
from tests.support.rig import extract
from tests.support.tableau import connected_app_keys

DW = Database("dw", host="dw.example.com")
ORDERS = {"fin/orders": extract("Finance/Orders")}
NIGHTLY = {"fin/orders": extract("Finance/Orders", schedule="daily")}
DAILY = {"schedules": {"daily": {"daily": "05:00"}}}
MONTH = 32 * DAY

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def orders(fin):
    return fin.add_datasource("Finance/Orders", Plan(20)).reading(DW.table("s.a"))


@pytest.fixture
def book(rig, fin, orders):
    """It reads the data source live, and was last viewed 100 days ago."""
    book = fin.add_workbook("Finance/Reports/The Board").reading(orders)
    book.has_extract, book.created_at = False, rig.now - 400 * DAY
    rig.tableau.view(rig.tableau.view_catalog.add_view(book, "By month"), 3, days_ago=100)
    return book


def set_up(rig, tasks=ORDERS, sections=None, **keys):
    """Polls are rare, so that hours pass quickly."""
    rig.set_up(tasks, sections, **{"poll_every": "1h", **keys})
    rig.wait(2 * MINUTE)


def skip(rig, seconds):
    """Let time pass with no leader, and the next one read the site."""
    rig.crash(until=rig.now + seconds)
    rig.wait(2 * MINUTE)


def states(rig):
    return {it.listed.name: it for it in rig.board().content_map.by_key.values()}


def readings(rig):
    return rig.board().environment_state("prod").readings["fin"]


def use(rig):
    board = rig.board()
    return UseMap(board).of(board.setup.tasks["fin/orders"], MONTH)


def idle_days(rig):
    return (rig.now - use(rig).idle_since) // DAY


def view_of(rig, book):
    return rig.tableau.view_catalog.views_of(book)[0]


def test_a_watched_site_is_listed_described_and_counted(rig, fin, orders, book):
    book.owner = rig.tableau.add_user("ann", [fin], email="ann@example.com").user
    fin.add_flow("Clean").reading(DW.table("s.b")).writing(fin.add_datasource("Output"))
    set_up(rig, watch_only=True)
    found = states(rig)
    listed, lineage = found["The Board"].listed, found["The Board"].lineage
    assert found.keys() == {"Orders", "The Board", "Clean", "Output"}
    assert (listed.path, listed.url_name) == ("Finance/Reports/The Board", "TheBoard")
    assert (listed.number, listed.is_followed) == (str(book.number), False)
    assert (listed.owner, listed.owner_email) == ("ann", "ann@example.com")
    assert [(it.name, it.url_name) for it in listed.views] == [("By month", "Bymonth")]
    assert [it.id for it in lineage.extracts] == list(lineage.reads) == [orders.id]
    assert found["Output"].lineage.extracts[0].written_by == (found["Clean"].key.id,)
    assert (use(rig).exemption, idle_days(rig), readings(rig).problem) == (None, 89, "")


def test_the_list_is_read_hourly_and_the_rest_daily_across_a_restart(rig, book):
    def counts():
        return [rig.tableau.counts[it] for it in ("list_alerts", "usage_stats", "list_users")]

    set_up(rig)
    first = readings(rig)
    rig.wait(2 * HOUR)
    assert counts() == [3, 1, 1]
    skip(rig, MINUTE)
    assert (counts(), readings(rig).described_at) == ([3, 1, 1], first.described_at)
    skip(rig, DAY)
    assert counts() == [4, 2, 2]
    assert min(readings(rig).described_at, readings(rig).counted_at) > first.counted_at + DAY
    assert idle_days(rig) == 90


def test_new_content_is_never_stored_without_its_lineage_and_its_count(rig, fin, orders, book):
    set_up(rig)
    fin.add_workbook("New").reading(orders)
    seen = []
    rig.after_step = lambda: seen.append(states(rig).get("New"))
    rig.wait(HOUR)
    assert seen[-1] and all(it.lineage.reads and it.use for it in seen if it)
    assert idle_days(rig) == 0


@pytest.mark.parametrize("has_statistics", [True, False])
@pytest.mark.parametrize("how", ["reset", "reset and climbed back", "republished and climbed back"])
def test_a_counter_that_is_reset_is_a_use(rig, book, how, has_statistics):
    rig.tableau.switches.usage_stats, rig.tableau.switches.indirect_use_counts = (
        has_statistics,
        False,
    )
    other = rig.tableau.view_catalog.add_view(book, "By day")
    set_up(rig)
    skip(rig, MONTH)
    assert states(rig)["The Board"].use.used_at is None
    (rig.tableau.republish if "republished" in how else rig.tableau.reset_counters)(book)
    if "climbed" in how:  # only the statistics, the time of change or another view can show it
        is_shown = has_statistics or "republished" in how
        rig.tableau.view(book if is_shown else other, 3)
    skip(rig, DAY)
    assert idle_days(rig) == 0


@pytest.mark.parametrize("exports_count", [True, False])
def test_a_render_is_never_taken_off_a_count(rig, book, exports_count):
    rig.tableau.switches.exports_count = exports_count
    set_up(rig)
    image = DownloadRequest("export", "GET", f"/views/{view_of(rig, book).id}/image")
    rig.worlds["prod"]._in_background("fin").call(image)
    if not exports_count:  # so that either way the count is higher by one, as is that of renders
        rig.tableau.view(book)
    skip(rig, DAY)
    assert idle_days(rig) == 0


@pytest.mark.parametrize("reads", [[], ["dw/other"]])
def test_what_only_slotwise_mails_is_in_use_though_no_counter_moves(rig, book, reads):
    shown = {"view": view_of(rig, book).id, "to": "a@example.com", "render_as": "service_account"}
    mail = {"fin/mail": {"environment": "prod", "subscription": shown, "reads": reads}}
    sections = {
        "notifications": {"mail": {"host": "127.0.0.1", "from": "s@example.com"}},
        "sources": {"dw": {"hosts": "dw.example.com"}},
    }
    render_with = {"token": {"name": "render", "secret_env": "UNUSED"}}
    set_up(rig, ORDERS | mail, sections, render_with=render_with)
    assert use(rig).exemption is Exemption.FOLLOWED


@pytest.mark.parametrize("by", ["alert", "subscription"])
def test_an_alert_or_a_subscription_is_a_use_until_it_is_suspended(rig, fin, book, by):
    view, timetable = view_of(rig, book), rig.tableau.timetable
    if by == "alert":
        follower = rig.tableau.add_alert(view)
    else:
        follower = Subscription(fin, rig.tableau.admin, "News", view.id)
        timetable.work[follower] = timetable.add(Schedule("Mail", type="Subscription"))
    set_up(rig)
    assert use(rig).exemption is Exemption.FOLLOWED
    follower.suspended = True
    rig.wait(HOUR)
    assert (use(rig).exemption, idle_days(rig)) == (None, 0)


@pytest.mark.parametrize("as_app", [True, False])
def test_use_is_unknown_if_tableau_may_hide_who_follows(rig, fin, book, tmp_path, as_app):
    if as_app:
        set_up(rig, **connected_app_keys(rig.tableau.add_connected_app(), tmp_path))
    else:
        rig.tableau.admin.server_admin, rig.tableau.admin.roles = False, {fin: "Creator"}
        set_up(rig)
    assert readings(rig).problem == (followers.NO_ALERTS if as_app else followers.NOT_ADMIN)
    assert (states(rig)["The Board"].listed.owner, use(rig).exemption) == ("admin", "uncounted")


def test_use_is_unknown_if_a_connected_app_may_not_list_flows(rig, book, tmp_path):
    rig.tableau.switches.usage_has_scope, app = True, rig.tableau.add_connected_app()
    app.withheld_scopes.add("tableau:flows:read")
    set_up(rig, **connected_app_keys(app, tmp_path))
    assert ("flows" in readings(rig).problem, use(rig).exemption) == (True, "uncounted")


def test_an_old_tableau_has_counts_for_workbooks_only(rig, book):
    rig.tableau.switches.api_version = (3, 16)
    set_up(rig)
    found = states(rig)
    assert (found["The Board"].use.totals, found["Orders"].use) == ((3, 3), None)
    assert use(rig).exemption is Exemption.DIRECT_USE


def test_without_lineage_content_is_still_listed_and_nothing_is_unused(rig, book):
    rig.tableau.switches.metadata_api = "off"
    set_up(rig)
    assert states(rig)["The Board"].lineage.problem == readings(rig).problem == metadata.OFF
    assert use(rig).exemption is Exemption.NO_LINEAGE
    rig.tableau.switches.metadata_api = "on"
    rig.wait(HOUR)
    assert (use(rig).exemption, readings(rig).problem) == (None, "")


@pytest.mark.parametrize(
    ("on", "fault"),
    [
        ("list_site_views", {"code": 500000, "detail": "The Board is broken"}),
        ("list_alerts", {"status": 503}),
        ("list_subscriptions", {"login_page": True}),
    ],
)
def test_a_list_that_fails_in_part_changes_nothing(rig, book, on, fault):
    set_up(rig)
    before = states(rig)
    failing = rig.tableau.inject(Fault(on, times=math.inf, **fault))
    rig.wait(HOUR)
    assert (states(rig), readings(rig).problem) == (before, site_reader.NOT_LISTED)
    failing.clear()
    rig.wait(6 * MINUTE)
    assert (states(rig), readings(rig).problem) == (before, "")


def test_counts_that_cannot_be_read_are_kept_until_they_are_too_old(rig, fin, book):
    set_up(rig)
    before = states(rig)["The Board"].use
    rig.tableau.inject(Fault("usage_stats", status=503, times=math.inf))
    fin.add_datasource("New")
    skip(rig, 2 * DAY)
    rig.wait(20 * MINUTE)
    assert (states(rig)["The Board"].use, states(rig)["New"].use) == (before, None)
    assert (readings(rig).problem, use(rig).exemption) == (site_round.NOT_COUNTED, "uncounted")


def test_lineage_that_keeps_failing_holds_a_round_up_only_for_a_while(rig, book):
    rig.tableau.inject(Fault("metadata", status=504, times=math.inf))
    set_up(rig)
    assert not states(rig)
    rig.wait(20 * MINUTE)
    assert states(rig)["The Board"].lineage.problem == site_round.NOT_DESCRIBED
    assert use(rig).exemption is Exemption.NO_LINEAGE


def test_a_view_of_slowed_content_is_noticed_within_a_quarter_of_an_hour(rig, fin, book):
    for number in range(400):  # so that a check asks about its one workbook, and lists no views
        rig.tableau.view_catalog.add_view(book, f"Sheet {number}")
    weekly = {"schedules": {"daily": {"daily": "05:00"}}}
    tasks = {"fin/orders": extract("Finance/Orders", schedule="daily")}
    set_up(rig, tasks, weekly, unused={"after": "32d", "every": "never"})
    skip(rig, 4 * DAY)
    rig.wait(HOUR + slowing.CHECK_EVERY_S)
    assert rig.tableau.counts["list_views"] >= 5
    assert rig.board().task_state("fin/orders").slowing.slowed_at
    jobs = len(rig.tableau.jobs())
    rig.tableau.view(book)
    rig.wait(slowing.CHECK_EVERY_S + MINUTE)
    assert rig.board().task_state("fin/orders").slowing.slowed_at is None
    assert len(rig.tableau.jobs()) == jobs + 1


def test_a_refresh_by_tableau_is_no_use_even_if_it_is_heard_of_late(rig, orders, book):
    set_up(rig, poll_every="1m", watch_only=True)
    rig.until(readings(rig).listed_at + HOUR - 30)
    rig.tableau.submit(orders)
    rig.wait(HOUR + 5 * MINUTE)
    assert states(rig)["Orders"].listed.changed_at == orders.refreshed_at
    assert idle_days(rig) == 89


def test_a_refresh_that_ends_during_a_round_is_no_use(rig, fin, orders, book):
    set_up(rig, poll_every="1m")
    rig.trigger("fin/orders")
    fin.add_datasource("New")
    rig.tableau.inject(Fault("usage_stats", status=503))
    rig.until(readings(rig).listed_at + HOUR + MINUTE)
    rig.trigger("fin/orders")
    rig.wait(HOUR + MINUTE)
    assert (rig.states(), "New" in states(rig), idle_days(rig)) == (["succeeded"] * 2, True, 89)


def test_a_site_whose_work_is_deleted_is_forgotten_with_any_answer_under_way(rig, book):
    set_up(rig)
    rig.now += DAY
    asked = [it for it in rig.engine.step(rig.now) if it.verb is Verb.LIST_CONTENT]
    rig.set_up({})
    rig.engine.step(rig.now, rig.make(asked))
    rig.wait(2 * HOUR)
    assert (len(asked), states(rig), rig.board().environment_state("prod").readings) == (1, {}, {})


@pytest.mark.parametrize("plan", [Plan(5, "Login failed"), Plan(5, "x", error_in_status_note=True)])
def test_a_failed_job_of_tableaus_shows_until_one_succeeds(rig, orders, plan):
    def last():
        return rig.board().task_state("fin/orders").refreshes

    set_up(rig, poll_every="15s", watch_only=True)
    job = rig.tableau.submit(orders, plan)
    rig.wait(8 * MINUTE)
    assert (last().failed_since, last().data_as_of, rig.learnt()) == (job.ended_at, None, {})
    job = rig.tableau.submit(orders)
    rig.wait(8 * MINUTE)
    assert (last().failed_since, last().data_as_of) == (None, job.started_at)


def stop_orders(rig):
    set_up(rig, NIGHTLY, DAILY, unused={"after": "32d", "every": "never"})
    skip(rig, 4 * DAY)
    rig.wait(HOUR)
    assert rig.board().is_slowed("fin/orders")


def test_a_change_of_tableaus_clock_is_no_use(rig, book):
    stop_orders(rig)
    rig.tableau.switches.date_header_skew_s = 60
    rig.wait(2 * HOUR)
    assert idle_days(rig) == 93


def test_a_used_workbook_that_reads_nothing_keeps_no_data_source_running(rig, fin, book):
    welcome = fin.add_workbook("Other/Welcome")
    welcome.has_extract = False
    rig.tableau.view(rig.tableau.view_catalog.add_view(welcome, "Hello"))
    set_up(rig)
    assert use(rig).exemption is None


def test_statistics_that_are_refused_once_change_nothing(rig, book):
    stop_orders(rig)
    rig.tableau.switches.usage_stats = False
    rig.wait(slowing.CHECK_EVERY_S)
    assert (use(rig).exemption, readings(rig).problem) == (None, site_round.NOT_COUNTED)


def test_work_runs_while_its_views_cannot_be_checked_and_is_slowed_again_after(rig, book):
    stop_orders(rig)
    fault = rig.tableau.inject(Fault("list_site_views", code=500000, times=math.inf))
    rig.wait(2 * HOUR)
    assert not rig.board().is_slowed("fin/orders")
    fault.clear()
    rig.wait(2 * HOUR)
    assert rig.board().is_slowed("fin/orders")


def test_publishing_before_the_first_count_is_a_use(rig, book):
    rig.tableau.switches.republishing_resets = False
    rig.tableau.republish(book)
    set_up(rig)
    assert idle_days(rig) == 0


def test_a_followed_workbook_that_one_list_leaves_out_was_in_use_until_then(rig, fin, book):
    rig.tableau.add_alert(view_of(rig, book))
    set_up(rig)
    del fin.content[book.id]
    rig.wait(HOUR)
    assert (use(rig).exemption, idle_days(rig)) == (None, 0)


def test_a_subscription_of_another_site_on_the_same_content_is_a_use(rig, book):
    subscription = {"view": view_of(rig, book).id, "to": "a@example.com"}
    mail = {"environment": "prod", "subscription": subscription | {"render_as": "service_account"}}
    set_up(
        rig,
        ORDERS | {"team/mail": mail | {"reads": ["dw/other"]}},
        {
            "sources": {"dw": {}},
            "notifications": {"mail": {"host": "127.0.0.1", "from": "s@example.com"}},
        },
        sites={it: {"content_url": "fin"} for it in ("fin", "team")},
        render_with={"token": {"name": "render", "secret_env": "UNUSED"}},
    )
    rig.wait(10 * MINUTE)
    assert use(rig).exemption is Exemption.FOLLOWED


def test_a_refresh_that_tableau_made_while_slotwise_was_down_is_no_use(rig, orders, book):
    timetable = rig.tableau.timetable
    timetable.refresh(timetable.add(Schedule("Nightly")), orders)
    rig.now += 4.8 * HOUR
    set_up(rig, poll_every="1m", watch_only=True)
    skip(rig, 2 * HOUR)
    rig.wait(1.1 * HOUR)
    assert idle_days(rig) == 89


def test_more_checks_than_fit_between_two_hold_up_no_site(rig, monkeypatch):
    monkeypatch.setattr(slowing, "CHECK_EVERY_S", 1.0)
    names = [f"s{it}" for it in range(3)]
    for name in names:
        last = rig.tableau.add_site(name).add_datasource("Finance/Orders").reading(DW.table("s.a"))
        rig.tableau.view(last, days_ago=100)
    tasks = {f"{it}/orders": NIGHTLY["fin/orders"] for it in names}
    set_up(rig, tasks, DAILY, unused={"after": "32d", "every": "never"})
    rig.wait(3 * MINUTE)
    assert all(it.slowing.told_at for it in rig.board().task_states())
    rig.tableau.view(last)
    rig.wait(2 * MINUTE)
    assert rig.board().task_state("s2/orders").slowing.told_at is None
