"""The report of unused content. Each refresh takes an hour, so its hours are its runs."""

from contextlib import closing

import pytest
from pytest import approx

from slotwise.config.unused import UnusedSpec
from slotwise.core.lifecycle import content, refreshes
from slotwise.core.model.clock import DAY, HOUR, WEEK
from slotwise.core.model.content import ContentKey, ContentLineage
from slotwise.core.model.refusals import NotFound
from slotwise.services.access import Caller, Role
from slotwise.services.capacity.forecast import get_forecast
from slotwise.services.freshness.unused import unused_report, use_of_task
from slotwise.services.setup.tasks import describe_task
from slotwise.store.cluster.requests import SetCutOver
from tests.support.idle_estate import WEEKLY, IdleEstate, refresh
from tests.support.loads import after
from tests.support.rig import at

ADMIN = Caller("root", is_admin=True)
ANN = Caller("ann", roles={"fin": Role.MEMBER})
IMPORTED = {"environment": "prod", "schedule": "s", "id": "t"}
ON_LOADS = {"reads": ["dw/orders"], "when": "any_loaded", "settle": 0}


@pytest.fixture
def estate(database):
    with closing(IdleEstate(database)) as estate:
        yield estate


def report(estate, caller=ADMIN, after=None, every=None, **options):
    estate.rig.restart()  # so that the report's snapshot is of this instant
    tried = UnusedSpec.model_validate({"after": after, "every": every}) if after else None
    return unused_report(estate.backend, caller, tried=tried, **options)


def by_name(found):
    return {it.name.partition("/")[2]: it for it in found.items}


def figures(found):
    items = by_name(found).items()
    return {name: approx((it.hours_per_week, it.saving_hours_per_week)) for name, it in items}


def test_the_most_hours_come_first_and_the_totals_cover_every_page(estate):
    tasks = {"fin/a": refresh("a"), "fin/b": refresh("b", "hourly"), "hr/c": refresh("c")}
    estate.set_up(tasks | {"fin/busy": refresh("busy", "hourly")})
    estate.discover({"busy": 14})
    assert list(by_name(report(estate))) == ["b", "a", "c"]
    assert list(by_name(report(estate, everything=True))) == ["b", "a", "c", "busy"]
    page = report(estate, offset=1, limit=1)
    assert (list(by_name(page)), page.total) == (["a"], 3)
    assert (page.unused_hours_per_week, page.would_save_hours_per_week) == approx((182, 179))
    assert report(estate, site="hr").would_save_hours_per_week == approx(6)


def test_a_saving_follows_the_firings_that_the_rule_lets_through(estate):
    estate.set_up({f"fin/{it}": refresh(it, it) for it in ("nightly", "weekdays", "monthly")})
    estate.discover()
    for every, nightly, weekdays, monthly in (
        ("7d", 6, 4, 0),
        ("36h", 3.5, 2, 0),  # every other night; Monday, Wednesday and Friday
        ("1h", 0, 0, 0),
        ("70d", 6.9, 4.9, 7 / 31 - 7 / 90),
        ("never", 7, 5, 7 / 31),
    ):
        assert figures(report(estate, after="32d", every=every)) == {
            "nightly": (7, nightly),
            "weekdays": (5, weekdays),
            "monthly": (7 / 31, monthly),
        }, every
    assert "runs no more often than every 7d" in by_name(report(estate))["monthly"].explanation


@pytest.mark.parametrize(
    "every", ["7d", "never", *(pytest.param(it, marks=pytest.mark.slow) for it in ("2d", "36h"))]
)
def test_what_it_says_that_a_rule_would_save_is_what_the_rule_then_saves(estate, every):
    tasks = {
        "fin/full": refresh("orders", "weekdays"),
        "fin/more": refresh("orders", "evening", mode="incremental"),
        "fin/step": refresh("step", None),
        "fin/both": refresh("both"),
        "fin/twice": refresh("twice"),
    }
    chains = {"fin/night": {"schedule": "nightly", "steps": [["step", "both"], "twice"]}}
    estate.set_up(tasks, chains=chains)
    estate.discover()
    said = by_name(report(estate, after="32d", every=every))
    usual = {"full": 5, "more": 7, "step": 7, "both": 7, "twice": 14}
    assert {name: it.hours_per_week for name, it in said.items()} == usual
    estate.set_up(tasks, chains=chains, rule={"after": "32d", "every": every})
    estate.pass_days(7)
    known = len(estate.rig.world.jobs)
    estate.pass_days(14)
    ran = [it.name for it in estate.rig.world.jobs[known:]]
    for it in said.values():
        assert it.hours_per_week - it.saving_hours_per_week == approx(ran.count(it.name) / 2)


def test_a_task_goes_from_warned_to_slowed_and_back_into_use(estate):
    estate.set_up({"fin/a": refresh("a")}, rule=WEEKLY)
    estate.discover({"a": 30})
    found = report(estate)
    [it] = found.items
    assert (it.state, it.slowed_from, it.last_used_at) == ("warned", at("00:00") + 3 * DAY, None)
    assert (found.would_save_hours_per_week, found.saving_hours_per_week) == approx((6, 0))
    estate.pass_days(6)
    found = report(estate)
    [it] = found.items
    assert it.explanation == "Nobody has used it for at least 36 days, so it runs only every 7d."
    assert it.next_run_from == at("2027-01-13 05:00")
    assert (found.would_save_hours_per_week, found.saving_hours_per_week) == approx((0, 6))
    assert found.saved_hours == approx(3)
    estate.view("a")
    found = report(estate, everything=True)
    assert (found.items[0].state, found.items[0].last_used_at) == ("used", estate.rig.now)
    assert (found.saving_hours_per_week, found.saved_hours) == approx((0, 3))


def test_a_tried_rule_replaces_the_one_in_force_in_the_figures_alone(estate):
    estate.set_up({f"fin/{it}": refresh(it) for it in "abc"}, rule=WEEKLY)
    estate.discover({"a": 90, "c": 14})
    estate.pass_days(4)
    for idle, every, hours in (("32d", "7d", 12), ("60d", "never", 7), ("14d", "2d", 10.5)):
        found = report(estate, after=idle, every=every)
        assert (found.would_save_hours_per_week, found.saving_hours_per_week) == approx((hours, 12))
        assert [it.state for it in found.items[:2]] == ["slowed", "slowed"]
        assert "every 7d" in found.items[0].explanation


def load_twice_a_week(estate):
    if (estate.rig.now - at("00:00")) % WEEK in (0, 3 * DAY):
        estate.rig.loaded("dw/orders")


@pytest.mark.parametrize(("schedule", "is_step"), [(None, True), ("nightly", False)])
def test_work_on_loads_keeps_its_usual_pace_long_after_its_last_run(estate, schedule, is_step):
    tasks = {"fin/a": refresh("a", schedule, **({} if is_step else ON_LOADS))}
    chains = {"fin/chain": {"steps": ["a"], **ON_LOADS}} if is_step else {}
    estate.set_up(tasks, chains=chains)
    estate.discover()
    estate.pass_days(14, lambda: load_twice_a_week(estate))
    [it] = report(estate).items
    assert (it.hours_per_week, it.saving_hours_per_week) == approx((2, 1), rel=0.1)
    estate.set_up(tasks, chains=chains, rule={"after": "32d", "every": "never"})
    estate.pass_days(35, lambda: load_twice_a_week(estate))
    [it] = report(estate).items
    assert (it.state, it.next_run_from) == ("slowed", None)
    assert (it.hours_per_week, it.saving_hours_per_week) == approx((2, 2), rel=0.1)


@pytest.mark.slow
def test_what_an_earlier_slowing_saved_does_not_add_to_the_usual_pace(estate):
    estate.set_up({"fin/a": refresh("a", None, **ON_LOADS)}, rule={"after": "7d", "every": "never"})
    estate.discover()
    estate.pass_days(42, lambda: load_twice_a_week(estate))
    estate.view("a")
    estate.pass_days(21, lambda: load_twice_a_week(estate))
    [it] = report(estate).items
    assert (it.state, it.hours_per_week) == ("slowed", approx(2, rel=0.25))


def test_the_slower_runs_of_work_on_loads_do_not_add_to_its_usual_pace(estate):
    estate.set_up({"fin/a": refresh("a", None, **ON_LOADS)}, rule=WEEKLY)
    estate.discover()
    estate.pass_days(35, lambda: estate.rig.loaded("dw/orders"))
    [it] = report(estate).items
    assert (it.hours_per_week, it.saving_hours_per_week) == approx((7, 6), rel=0.1)


def test_a_stopped_task_keeps_its_figures_when_its_last_run_is_long_past(estate):
    estate.set_up({"fin/a": refresh("a")}, rule={"after": "32d", "every": "never"})
    estate.discover()
    estate.pass_days(35)
    found = report(estate)
    assert (figures(found), found.saved_hours) == ({"a": (7, 7)}, approx(32))
    assert found.items[0].explanation.endswith("so it no longer runs by itself.")


@pytest.mark.parametrize("is_watched", [True, False])
def test_work_that_tableau_fires_saves_only_after_the_cutover(estate, is_watched):
    tasks = {"fin/a": refresh("a", imported=IMPORTED)}
    estate.set_up(tasks, rule=WEEKLY, prod={"watch_only": is_watched})
    estate.discover()
    estate.pass_days(4)
    found = report(estate)
    assert found.items[0].explanation.endswith("any saving comes only after the cutover.")
    assert (found.would_save_hours_per_week, found.after_cutover_hours_per_week) == approx((6, 6))
    assert (found.saving_hours_per_week, found.saved_hours) == (0, 0)
    estate.set_up(tasks, rule=WEEKLY)
    estate.rig.ask(SetCutOver(("prod/s",), True))
    estate.pass_days(4)
    found = report(estate)
    assert (found.saving_hours_per_week, found.after_cutover_hours_per_week) == approx((6, 0))


def test_a_job_that_taught_two_tasks_on_one_extract_counts_once(estate):
    estate.set_up({"fin/a": refresh("x", None), "fin/b": refresh("x"), "fin/c": refresh("x", None)})
    estate.discover()
    board = estate.rig.engine.board
    for day in range(14, 0, -1):
        for task in board.setup.tasks.values():
            started_at = board.now - day * DAY
            refreshes.note_success(board, task, started_at, started_at + HOUR)
    estate.rig.settle()
    assert figures(report(estate)) == {"a": (0, 0), "b": (7, 6), "c": (0, 0)}


def test_work_that_no_rule_would_change_saves_nothing_and_says_why(estate):
    tasks = {
        "fin/asked": refresh("asked", None),
        "fin/disabled": refresh("disabled", enabled=False),
        "fin/off": refresh("off", "off"),
        "fin/step": refresh("step", None),
        "fin/new": refresh("new", "monthly"),
    }
    chain = {"schedule": "nightly", "steps": ["step"], "enabled": False}
    estate.set_up(tasks, chains={"fin/chain": chain})
    estate.discover(untimed=["fin/new"])
    estate.pass_days(7, lambda: estate.rig.trigger("fin/asked"))
    found = report(estate, after="32d", every="never")
    items = by_name(found)
    assert (found.would_save_hours_per_week, items["new"].hours_per_week) == (0, None)
    assert items["asked"].hours_per_week == approx(7)
    assert "runs only when asked" in items["asked"].explanation
    for name in ("disabled", "off", "step"):
        assert (items[name].hours_per_week, "disabled" in items[name].explanation) == (0, True)


def test_each_reason_to_keep_a_task_is_given_without_a_name(estate):
    own = {"critical": {"priority": 5}, "due": {"ready_by": "07:00"}, "out": {"unused": False}}
    tasks = {f"fin/{it}": refresh(it, owner="ann", **keys) for it, keys in own.items()}
    tasks |= {f"fin/{it}": refresh(it, owner="ann") for it in ("feeder", "early", "mailed", "dark")}
    tasks |= {"fin/secret": refresh("secret", priority=5), "fin/secret-job": after("early")}
    estate.set_up(tasks, rule=WEEKLY)
    estate.discover(reads={"secret": ("feeder",)}, followed=["mailed"], uncounted=["dark"])
    found = report(estate, ANN, everything=True)
    said = {
        name: (it.state, it.explanation.rpartition("since ")[2])
        for name, it in by_name(found).items()
    }
    assert said.pop("dark")[0] == "unknown"
    assert said == {
        "critical": ("kept", "it is critical."),
        "due": ("kept", "it has a deadline."),
        "out": ("kept", "it has `unused: false`."),
        "feeder": ("kept", "work that rests on it is critical."),
        "early": ("kept", "it feeds a flow or other work whose results may be used anywhere."),
        "mailed": ("used", "a subscription or an alert rests on it."),
    }
    assert found.would_save_hours_per_week == 0
    assert "secret" not in found.model_dump_json()


def test_use_is_unknown_without_recent_counts_and_whole_lineage(estate):
    def why(name):
        it = by_name(report(estate, everything=True))[name]
        assert (it.state, it.unused_since, it.saving_hours_per_week) == ("unknown", None, 0)
        return it.explanation.partition(": ")[2]

    tasks = {"fin/a": refresh("a"), "fin/b": refresh("b"), "fin/kept": refresh("kept", priority=5)}
    estate.set_up(tasks)
    assert why("a") == "its site's counts have not been read."
    estate.discover(uncounted=["b"])
    assert why("b").endswith("but not the direct use of a data source.")
    partial = {ContentKey("prod", "fin", "a"): ContentLineage(has_all_links=False)}
    estate.rig.engine.board.set_content({ContentKey("prod", "fin", "b"): None})
    content.learn_lineage(estate.rig.engine.board, partial)
    estate.rig.settle()
    assert why("a") == "Tableau's lineage does not show all that may read it."
    assert why("b") == "its content has not been found in Tableau."
    estate.rig.wait(3 * DAY)
    assert why("a") == why("kept") == "its site's counts are over 2 days old."
    assert [it.is_recent for it in report(estate).sites] == [False]


def test_a_member_gets_only_their_own_tasks_and_their_totals(estate):
    tasks = {"fin/own": refresh("own", owner="ann"), "fin/bobs": refresh("bobs", owner="bob")}
    estate.set_up(tasks | {"hr/pay": refresh("pay", owner="ann")}, rule=WEEKLY)
    estate.discover()
    estate.pass_days(5)
    found = report(estate, ANN, everything=True)
    assert (list(by_name(found)), [it.site for it in found.sites]) == (["own"], ["fin"])
    assert (found.unused_hours_per_week, found.saving_hours_per_week) == approx((7, 6))
    assert (found.saved_hours, sum(found.counts.values())) == approx((2, 1))
    assert use_of_task(estate.backend, ANN, "fin/bobs") is None
    with pytest.raises(NotFound):
        report(estate, ANN, site="hr")


def test_a_slowed_task_and_the_forecast_promise_only_the_runs_that_will_be_made(estate):
    tasks = {"fin/a": refresh("a"), "fin/step": refresh("step", None), "fin/busy": refresh("busy")}
    chains = {"fin/chain": {"schedule": "evening", "steps": ["step"]}}
    estate.set_up(tasks, chains=chains, rule=WEEKLY)
    estate.discover({"busy": 1})
    estate.pass_days(4)
    shown = [describe_task(estate.backend, ADMIN, f"fin/{it}") for it in ("a", "chain", "busy")]
    promised = [at("2027-01-13 05:00"), at("2027-01-13 19:00"), None]
    assert [(it.slowed, it.next_slowed_run_at) for it in shown] == [
        (bool(it), it) for it in promised
    ]
    hours = get_forecast(estate.backend, ADMIN).hours
    assert (sum(it.runs for it in hours), sum(it.unused for it in hours)) == (1, 2)
    week = get_forecast(estate.backend, ADMIN, 168).runs
    starts = [it.expected_start for it in week if it.name in ("fin/a", "fin/step")]
    assert list(filter(None, starts)) == promised[:2]
    known = len(estate.rig.world.jobs)
    estate.pass_days(7)
    ran = [it.created_at for it in estate.rig.world.jobs[known:] if it.name != "fin/busy"]
    assert ran == promised[:2]
    skipped = estate.rig.runs("fin/a")[-1]
    assert estate.rig.state(skipped) == "skipped:unused"
    assert estate.rig.state(estate.rig.retry(skipped.id)) == "running"
