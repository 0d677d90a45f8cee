"""Comparisons on the stand-in, which has two backgrounders. Its clock starts on a Monday."""

from contextlib import closing
from functools import partial

import pytest

from slotwise.config.keys import Key
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.refusals import Conflict
from slotwise.handover import job_history
from slotwise.handover.import_file import prepare_import
from slotwise.handover.report import ImportOptions
from slotwise.replay.history.reader import read_history
from slotwise.services.backend import Backend
from slotwise.services.handover.comparing import CompareOptions, make_comparison
from slotwise.standin import Fault, Plan
from slotwise.standin.timetable import FlowTask, LinkedTask, Subscription
from tests.support.rig import at
from tests.support.stored_connections import connect

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(make_bench):
    return make_bench(policy="fifo")


def refresh(bench, schedule, path="Finance/Orders", minutes=10, **keys):
    task = bench.refresh(schedule, path, **keys)
    task.content.plan = Plan(minutes * MINUTE)
    return task


def live(bench, days=0, until=None):
    """Let time pass in Tableau alone, which is quicker than stepping the engine."""
    bench.rig.now = at(until) if until else bench.rig.now + days * DAY
    bench.tableau.jobs()


def change(bench, section, name, **keys):
    key = Key(section, name)
    bench.edit(key, bench.documents()[key] | keys)


def compare(bench, **options):
    with closing(Backend(bench.rig.database)) as backend:
        options = CompareOptions(environment="prod", **options)
        return make_comparison(backend, bench.deployment(), options, lambda _text: None)


def one_sided(found):
    return {it.name: (it.tableau_only, it.slotwise_only) for it in found.one_sided}


def minutes(waits):
    return [it / MINUTE for it in (waits.median_s, waits.p95_s, waits.worst_s)]


def three_at_five(bench):
    """A and B start at 05:00, and C when they end at 05:10."""
    nightly = bench.schedule()
    tasks = [refresh(bench, nightly, f"Finance/{name}") for name in "ABC"]
    bench.take()
    return tasks


def test_an_identical_set_up_has_no_one_sided_firing_and_is_only_read(bench):
    nightly, timetable = bench.schedule(), bench.timetable
    orders = refresh(bench, nightly).content
    timetable.refresh(bench.schedule("Often", start="00:15:00", every_minutes=240), orders)
    timetable.refresh(bench.schedule("Noon", start="12:00:00"), orders, incremental=True)
    refresh(bench, bench.schedule("Weekly", frequency="Weekly", weekdays=["Tuesday"]), "HR/Orders")
    refresh(bench, bench.schedule("Off", active=False), "Finance/Old")
    steps = [FlowTask(bench.finance.add_flow(f"Prep/{name}", Plan(60))) for name in "AB"]
    timetable.work[LinkedTask(steps)] = bench.schedule("Flows", type="Flow", start="03:00:00")
    mail = Subscription(bench.finance, bench.tableau.admin, "Sales", orders.id)
    timetable.work[mail] = bench.schedule("Mail", type="Subscription", start="07:00:00")
    change(bench, "environment", "prod", render_with={"password": {"user": "a", "secret_env": "B"}})
    bench.take(flow_mode="full")
    live(bench, days=9)
    before = len(bench.tableau.requests())

    found = compare(bench)

    assert (found.one_sided, found.gaps) == ([], [])
    assert found.on_both_sides == 7 * (1 + 6 + 1 + 2) + 1
    assert found.verdict.startswith("Slotwise would have made the same 71 firings as Tableau")
    assert [note[:36] for note in found.notes] == ["Left out: 7 firings of subscriptions"]
    acts = {it.name for it in bench.tableau.requests()[before:] if it.method != "GET"}
    assert acts <= {"sign_in", "switch_site"}


def test_the_same_slots_and_order_give_the_same_waits(bench):
    three_at_five(bench)
    live(bench, days=8)
    found = compare(bench)
    assert minutes(found.waits.tableau) == minutes(found.waits.slotwise) == [0, 10, 10]
    assert (found.slots_warning, found.notes, found.slower_sites) == (None, [], [])
    assert found.verdict == (
        "Slotwise would have made the same 21 firings as Tableau, had a mean wait of 3m 20s "
        "against Tableau's 3m 20s, and slowed no task."
    )


def test_a_site_limit_slows_its_tasks_and_costs_a_deadline(bench):
    three_at_five(bench)
    bench.change_task("finance/C", ready_by="05:25")
    change(bench, "environment", "prod", limits={"default": {"concurrent": {"extract": 1}}})
    live(bench, days=3)
    found = compare(bench)
    assert minutes(found.waits_by_site[0].slotwise) == [10, 20, 20]
    assert [(it.name, it.owner, it.slotwise.mean_s) for it in found.slower_tasks] == [
        ("finance/B", "admin", 10 * MINUTE),
        ("finance/C", "admin", 20 * MINUTE),
    ]
    assert [it.name for it in found.slower_sites] == ["finance"]
    assert "met 0 of 3 deadlines against 3, and slowed 2 tasks." in found.verdict
    assert found.notes == ["Tableau lists no job from before 2027-01-04 05:00:00 UTC."]


def test_runs_that_would_expire_are_counted_apart_from_the_waits(bench):
    three_at_five(bench)
    change(bench, "environment", "prod", max_wait="5m")
    live(bench, days=2)
    found = compare(bench)
    assert (found.waits.firings, found.waits.not_run) == (4, {"expired": 2})
    assert [it.name for it in found.slower_tasks] == ["finance/C"]
    assert "left 2 firings without a run" in found.verdict


@pytest.mark.parametrize(
    ("slots", "worst", "warning"), [(1, 20, "ran up to 2 jobs"), (3, 0, "never ran more than 2")]
)
def test_slots_unlike_tableaus_backgrounders_are_pointed_out(bench, slots, worst, warning):
    three_at_five(bench)
    change(bench, "environment", "prod", slots=slots)
    live(bench, days=1)
    found = compare(bench)
    assert found.waits.slotwise.worst_s == worst * MINUTE
    assert warning in found.slots_warning


def test_a_wrong_zone_shows_on_both_sides(bench):
    refresh(bench, bench.schedule())
    bench.take()
    change(bench, "schedule", "Nightly", timezone="Europe/Berlin")
    live(bench, days=8)
    (task,) = compare(bench, days=2).one_sided
    assert task.tableau_text == "Sun 10 Jan 06:00, Mon 11 Jan 06:00"
    assert task.slotwise_text == "Sun 10 Jan 05:00, Mon 11 Jan 05:00"
    assert task.hint == "Tableau fires it 1h later. Check the time zone."


def test_hidden_weekdays_show_even_at_the_start_of_the_period(bench):
    nightly = bench.schedule()
    refresh(bench, nightly)
    bench.take()
    nightly.weekdays = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
    live(bench, days=12)
    (task,) = compare(bench).one_sided
    assert (task.tableau_text, task.slotwise_text) == ("", "Sat 9 Jan 05:00, Sun 10 Jan 05:00")
    assert "Saturday, Sunday" in task.hint


def test_work_that_is_off_on_one_side_is_a_difference(bench):
    first, _, _ = three_at_five(bench)
    bench.timetable.remove(first)
    bench.change_task("finance/B", enabled=False)
    live(bench, days=2)
    found = compare(bench)
    assert one_sided(found) == {"finance/A": (0, 2), "finance/B": (2, 0)}
    assert [it.hint[:16] for it in found.one_sided] == ["Tableau never ra", "It or its schedu"]


def test_run_now_and_other_sites_take_backgrounders_and_are_no_difference(bench):
    nightly = bench.schedule()
    orders = refresh(bench, nightly).content
    refresh(bench, nightly, "Finance/Stock")
    bench.take()
    refresh(
        bench,
        bench.schedule("HR", start="04:50:00"),
        "HR/Pay",
        40,
        site=bench.tableau.add_site("hr"),
    )
    live(bench, until="04:55")
    bench.tableau.submit(orders, Plan(20 * MINUTE), priority=0, run_now=True)
    live(bench, days=0.5)
    found = compare(bench, site="finance")
    assert found.one_sided == []
    assert minutes(found.waits.tableau) == minutes(found.waits.slotwise) == [15, 25, 25]


def test_a_site_narrows_the_report_but_not_the_load(bench):
    early, hr = bench.schedule("Early", start="04:50:00"), bench.tableau.add_site("hr")
    for name in "AB":
        refresh(bench, early, f"HR/{name}", 30, site=hr)
    refresh(bench, bench.schedule())
    bench.take()
    live(bench, days=1)
    (site,) = compare(bench, site="finance").waits_by_site
    assert (site.name, site.slotwise.worst_s) == ("finance", 20 * MINUTE)


def test_a_schedule_that_is_cut_over_is_load_once_and_is_not_compared(bench):
    early = bench.schedule("Early", start="04:50:00")
    pilot = refresh(bench, early, "Finance/Pilot", 30).content
    refresh(bench, bench.schedule())
    bench.take()
    change(bench, "environment", "prod", slots=1)
    bench.cut_over("Early")
    bench.rig.until("04:50")
    # The engine's jobs are scripted, so the stand-in is given the one that it would have got.
    bench.tableau.submit(pilot, priority=0, run_now=True).id = bench.rig.world.jobs[0].id
    live(bench, days=0.5)
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 1)
    assert found.waits.slotwise.worst_s == 20 * MINUTE
    assert "Left out: 1 firing of work that is cut over, or was then." in found.notes


def watched(bench):
    change(bench, "environment", "prod", watch_only=True)
    bench.wait(2 * DAY)
    change(bench, "environment", "prod", watch_only=False)


def paused(bench):
    bench.rig.pause("site", "finance")
    bench.wait(2 * DAY)


def down(bench):
    bench.rig.crash(until=bench.now() + 2 * DAY)


@pytest.mark.parametrize("start_nothing", [watched, paused, down])
def test_days_of_a_past_cutover_are_left_out_even_if_no_job_was_started(make_bench, start_nothing):
    bench = make_bench(poll_every="15m")
    nightly, flows = bench.schedule(), bench.schedule("Flows", type="Flow")
    refresh(bench, nightly)
    steps = [FlowTask(bench.finance.add_flow(f"Prep/{name}", Plan(60))) for name in "AB"]
    bench.timetable.work[LinkedTask(steps)] = flows
    bench.take(flow_mode="full")
    bench.wait(DAY)
    bench.cut_over("Nightly"), bench.cut_over("Flows")
    start_nothing(bench)
    bench.roll_back(nightly), bench.roll_back(flows)
    live(bench, days=1)
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 6)
    assert "Left out: 6 firings of work that is cut over, or was then." in found.notes


@pytest.mark.parametrize("pass_time", [lambda bench: bench.wait(2 * DAY), down])
def test_watched_work_that_is_not_cut_over_is_compared(make_bench, pass_time):
    bench = make_bench(poll_every="15m", watch_only=True)
    refresh(bench, bench.schedule(start="00:30:00"), "Finance/First")
    refresh(bench, bench.schedule("Later"))
    bench.take()
    change(bench, "schedule", "Later", timezone="Europe/Berlin")
    pass_time(bench)
    assert one_sided(compare(bench)) == {"finance/Orders": (2, 2)}


def test_a_firing_that_stood_down_is_compared(make_bench):
    bench = make_bench(poll_every="15m")
    nightly, early = bench.schedule(), bench.schedule("Early", start="03:00:00")
    task = refresh(bench, nightly)
    bench.take()
    bench.cut_over()
    bench.timetable.work[task] = early
    with closing(bench.run_on_tableau()):
        bench.wait(DAY)
        bench.roll_back(nightly)
    assert bench.rig.states() == ["skipped:stood_down"]
    assert one_sided(compare(bench)) == {"finance/Orders": (1, 1)}


def test_a_firing_that_tableau_coalesced_is_no_difference(bench):
    hourly = bench.schedule(start="05:00:00", end="07:00:00", every_minutes=60, frequency="Hourly")
    refresh(bench, hourly)
    bench.take()
    bench.tableau.set_backgrounders(0)
    live(bench, until="05:30")
    hourly.next_run_at += HOUR  # the stand-in would queue a second job
    live(bench, until="06:30")
    bench.tableau.set_backgrounders(2)
    live(bench, until="09:00")
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 2)
    assert "1 firing for which Tableau made no job" in found.notes[-1]


def test_a_firing_that_slotwise_would_coalesce_has_no_wait(bench):
    hourly = bench.schedule(start="05:00:00", end="07:00:00", every_minutes=60, frequency="Hourly")
    refresh(bench, hourly, minutes=70)
    bench.take()
    live(bench, until="12:00")
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides, found.waits.firings) == ([], 3, 2)
    assert found.notes[-1] == "Slotwise would have coalesced 1 firing that Tableau ran."


def test_the_steps_of_a_linked_task_follow_each_other_until_one_fails(bench):
    flows = bench.schedule("Flows", type="Flow")
    first, second = (bench.finance.add_flow(f"Prep/{it}", Plan(20 * MINUTE)) for it in "AB")
    linked = LinkedTask([FlowTask(first), FlowTask(second)])
    bench.timetable.work[linked] = flows
    bench.take(flow_mode="full")
    change(bench, "chain", "finance/A (linked)", ready_by="05:45")
    linked.steps = linked.steps[:1]  # the stand-in would queue both at once
    live(bench, until="05:20")
    bench.tableau.submit(second)
    first.plan = Plan(MINUTE, error="no source")
    live(bench, days=1.5)
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides, found.waits.not_run) == ([], 3, {})
    (chain,) = found.deadlines
    assert (chain.deadlines, chain.tableau_met, chain.slotwise_met) == (2, 1, 1)


def test_work_that_is_new_in_the_period_is_compared_from_then_on(bench):
    nightly = bench.schedule()
    refresh(bench, nightly)
    live(bench, days=3)
    refresh(bench, nightly, "Finance/Joined")
    alone = refresh(bench, bench.schedule("Own", start="09:00:00"), "Finance/Published")
    alone.content.created_at = bench.now()
    bench.take()
    live(bench, days=2)
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 5 + 2 + 2)
    assert "6 firings from before the content was published" in found.notes[-1]


def test_the_edges_of_the_period_cut_no_firing_in_two(bench):
    three_at_five(bench)
    live(bench, until="2027-01-06 05:02")
    just_after = compare(bench, days=2)
    live(bench, until="2027-01-06 05:07")
    still_waiting = compare(bench, days=2)
    assert just_after.one_sided == still_waiting.one_sided == []
    assert (just_after.on_both_sides, just_after.waits.firings) == (3, 3)
    assert (still_waiting.on_both_sides, still_waiting.waits.firings) == (6, 5)


def test_days_that_tableau_has_purged_are_left_out(bench):
    three_at_five(bench)
    bench.tableau.switches.job_retention_s = 2 * DAY
    live(bench, days=9)
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 6)


def same_titles(bench):
    nightly = bench.schedule()
    refresh(bench, nightly, "Finance/Orders")
    stopped = refresh(bench, nightly, "Archive/Orders")
    bench.take()
    bench.timetable.remove(stopped)
    live(bench, days=3)


@pytest.mark.parametrize("has_titles", [True, False])
def test_a_job_whose_title_does_not_settle_it_is_looked_up(bench, has_titles):
    bench.tableau.switches.job_titles = has_titles
    same_titles(bench)
    found = compare(bench)
    (task,) = found.one_sided
    assert (bench.task(task.name)["datasource"], task.slotwise_only) == ("Archive/Orders", 3)
    assert (found.gaps, bench.tableau.counts["query_job"]) == ([], 3)


def test_jobs_past_the_limit_of_look_ups_are_not_guessed(bench, monkeypatch):
    monkeypatch.setattr(job_history, "MAX_QUERIES", 1)
    same_titles(bench)
    found = compare(bench)
    assert [it.slotwise_times for it in found.one_sided] == [[at("2027-01-06 05:00")]]
    assert (found.on_both_sides, bench.tableau.counts["query_job"]) == (1, 1)
    assert found.gaps[-1] == "Left out: 4 firings whose job could not be read or matched."
    assert found.verdict.startswith("In what could be read and matched, Slotwise")


def test_content_is_followed_by_its_id_and_lost_content_is_named(bench):
    renamed, deleted, _ = three_at_five(bench)
    known = {"path": "Finance/A", "content_id": renamed.content.id}
    bench.change_task("finance/A", imported=bench.task("finance/A")["imported"] | known)
    live(bench, days=1)
    renamed.content.name = "Renamed"
    bench.timetable.remove(deleted)
    bench.finance.remove(deleted.content)
    live(bench, days=1)
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 4)
    assert found.gaps[0] == "finance: The content of these tasks was not found: finance/B."


def test_a_short_list_is_no_difference(bench):
    three_at_five(bench)
    live(bench, days=3)
    bench.tableau.switches.dropped_rows = 1
    bench.tableau.add_site("last")
    found = compare(bench)
    assert found.one_sided == []
    assert "finance: Tableau counts 9 jobs, but listed only 8." in found.gaps


@pytest.mark.parametrize("call", ["list_jobs", "list_content"])
def test_a_refused_list_is_no_difference(bench, call):
    three_at_five(bench)
    live(bench, days=2)
    bench.tableau.inject(Fault(on=call, code=403004, times=100))
    found = compare(bench)
    assert found.verdict == "No firing could be compared."
    assert any(gap.startswith("finance: Its") for gap in found.gaps)


def test_a_site_that_cannot_be_entered_spoils_no_other(bench):
    hr, nightly = bench.tableau.add_site("hr"), bench.schedule()
    refresh(bench, nightly)
    refresh(bench, nightly, "HR/Pay", site=hr)
    bench.take()
    live(bench, days=2)
    hr.active = False
    found = compare(bench)
    assert (found.one_sided, found.on_both_sides) == ([], 2)
    assert found.gaps[0].startswith("hr: Its jobs could not be read.")


def test_too_many_jobs_are_refused(bench, monkeypatch):
    monkeypatch.setattr(job_history, "MAX_JOBS", 5)
    three_at_five(bench)
    live(bench, days=2)
    with pytest.raises(Conflict, match="Compare fewer"):
        compare(bench)


def on_erp(bench, *names, **keys):
    bench.edit(Key("source", "erp"), {"hosts": ["ora1.example.com"], **keys})
    connect(bench.rig, [f"finance/{name}" for name in names])


@pytest.mark.parametrize(
    ("rule", "worst"),
    [({"concurrent": 1}, 20), ({"closed": {"daily": "04:00", "for": "2h", "timezone": "UTC"}}, 70)],
)
def test_a_sources_rules_hold_the_tasks_that_connect_to_it(bench, rule, worst):
    three_at_five(bench)
    on_erp(bench, *"ABC", **rule)
    live(bench, days=2)
    found = compare(bench)
    assert (found.waits.slotwise.worst_s, found.gaps) == (worst * MINUTE, [])


def test_a_job_that_stays_tableaus_takes_a_place_in_its_source(bench):
    first, *_ = three_at_five(bench)
    on_erp(bench, *"AB", concurrent=1)
    change(bench, "environment", "prod", slots=4)
    live(bench, until="04:55")
    bench.tableau.submit(first.content, Plan(20 * MINUTE), priority=0, run_now=True)
    live(bench, days=0.5)
    found = compare(bench)
    assert found.waits.slotwise.worst_s == 25 * MINUTE
    assert found.gaps[0].startswith("The connections of 1 task have not been read")


def test_a_night_of_failures_leaves_no_source_down(bench):
    tasks = three_at_five(bench)
    on_erp(bench, *"ABC", concurrent=2)
    for error in (None, "ORA-12541", None):
        for task in tasks:
            task.content.plan = Plan(10 * MINUTE, error=error)
        live(bench, days=1)
    waits = compare(bench).waits
    assert (waits.firings, waits.not_run, waits.slotwise) == (9, {}, waits.tableau)


def test_a_later_import_gives_replay_the_hosts_of_each_job(bench):
    three_at_five(bench)
    on_erp(bench, *"AB")
    live(bench, days=1)
    hosts_of = partial(bench.rig.board().source_map.hosts_of_job, "prod")
    given = bench.deployment(), bench.imported_work(), ImportOptions(timezone="UTC"), bench.now
    history = prepare_import(*given, lambda _text: None, hosts_of).report.history
    jobs = read_history(history.encode()).jobs
    ora1 = "oracle://ora1.example.com:1521"
    assert {job.title: job.hosts_cell for job in jobs} == {"A": ora1, "B": ora1, "C": ""}


def test_work_that_waits_for_data_is_compared_by_its_schedule(bench):
    three_at_five(bench)
    first, second, _ = sorted(key.name for key in bench.documents() if key.section == "task")
    change(bench, "task", first, when="any_loaded", after=[second.partition("/")[2]])
    live(bench, days=8)
    found = compare(bench)
    assert (found.one_sided, found.slower_tasks, found.waits.not_run) == ([], [], {})
    assert minutes(found.waits.tableau) == minutes(found.waits.slotwise)
    assert [note[:34] for note in found.notes] == ["`when` is ignored for 1 of the tas"]
