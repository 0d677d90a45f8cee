"""The rule that slows the refreshes of content that nobody uses."""

from dataclasses import replace

import pytest

from slotwise.core.lifecycle.health import is_stale
from slotwise.core.lifecycle.slowing import FIRST_COUNT_WITHIN_S, content_to_check
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.use_map import UseMap
from slotwise.replay.forecast import forecast
from slotwise.store.cluster.requests import SetCutOver
from tests.support.content import refresh
from tests.support.loads import SCHEDULES, command, set_up
from tests.support.rig import at, tableau

UNUSED = "skipped:unused"
START = at("00:00")
X = refresh("X", schedule="nightly")
IMPORTED = {"environment": "prod", "schedule": "theirs", "id": "their-task"}


def apply(rig, tasks, every="7d", after="32d", **sections):
    """The environment is seldom surveyed, so that a month passes quickly."""
    rule = {"unused": {"after": after, "every": every}} if every else {}
    renderer = {"token": {"name": "second", "secret_env": "UNUSED_TOO"}}
    set_up(rig, tasks, prod=tableau(poll_every="1h", render_with=renderer, **rule), **sections)


def slow(rig, site, tasks=None, every="7d", **sections):
    """Ends at midnight on day 3, when the tasks have just been slowed."""
    apply(rig, tasks or {"a/x": X}, every, **sections)
    site.add_extract("X", tables=["orders"]).add("Board", reads=["X"]).read().count(idle_days=90)
    site.pass_days(3)


def days_run(rig, name="a/x"):
    return [int((it.started_at - START) // DAY) for it in rig.runs(name) if it.started_at]


def is_slowed(rig, name="a/x"):
    return rig.board().is_slowed(name)


def test_a_month_unused_brings_a_warning_and_a_slower_pace_which_one_view_ends(rig, site):
    apply(rig, {"a/x": X})
    site.add_extract("X").add("Board", reads=["X"]).read().count()
    site.pass_days(28)
    assert rig.notices() == []
    site.pass_days(1)
    assert rig.notice_details("unused") == [
        "Nobody has used what it refreshes since 2027-01-04 00:00:00 UTC. "
        "From 2027-02-05 00:00:00 UTC it runs only every 7d."
    ]
    assert {it.key.id for it in content_to_check(rig.board())} == {"X", "Board"}
    site.pass_days(11)
    assert days_run(rig) == [*range(32), 38]
    assert rig.states()[32:] == [UNUSED] * 6 + ["succeeded", UNUSED]
    assert rig.why(40).sentence == (
        "Nobody uses what it refreshes, so it does not run by itself before "
        "2027-02-18 05:00:00 UTC, unless its content is used."
    )
    assert site.says("Board") == (
        "Behind since 05:00: x was due, and runs less often, since nobody uses its content."
    )
    assert not is_stale(rig.board(), "a/x")
    assert rig.board().task_state("a/x").slowing.saved_s == 7 * MINUTE

    site.view("Board")
    assert site.says("Board").endswith("x was due, and is running. Expected by 00:01.")
    site.pass_days(2)
    assert days_run(rig)[33:] == [40, 40, 41]
    assert site.state("Board") == "fresh"
    assert rig.notices() == [("unused", "a/x")]
    assert content_to_check(rig.board()) == []


def test_a_view_after_the_warning_keeps_the_pace_and_queues_nothing(rig, site):
    apply(rig, {"a/x": X})
    site.add_extract("X").read().count(idle_days=90)
    site.pass_days(2)
    site.view("X")
    site.pass_days(3)
    assert rig.states() == ["succeeded"] * 5


def test_stopped_work_runs_only_when_asked_and_downtime_misses_nothing(rig, site):
    slow(rig, site, every="never")
    assert rig.notice_details("unused")[0].endswith("UTC it no longer runs.")
    rig.crash(until=rig.now + DAY)
    site.pass_days(1)
    assert rig.states()[3:] == [UNUSED] * 2
    assert rig.why(5).sentence.endswith("so it does not run by itself until its content is used.")
    for ask in (rig.run_now, rig.trigger):
        ask("a/x")
        rig.wait(HOUR)
    site.pass_days(1)
    assert rig.states()[5:] == ["succeeded", "succeeded", UNUSED]
    assert rig.notices() == [("unused", "a/x")]


@pytest.mark.parametrize("use", ["reset", "published", "subscribed", "new_workbook", "recounted"])
def test_any_sign_of_use_brings_work_back_with_a_refresh(rig, site, use):
    site.views["Board"] = 5
    slow(rig, site)
    site.pass_days(1)
    if use == "reset":
        site.views["Board"] -= 2
    elif use == "new_workbook":
        site.add("New", reads=["X"])
    elif use == "recounted":
        site.views["Board"] = None
        site.count()
        site.views["Board"] = 9
    else:
        change = {"stamp": rig.now} if use == "published" else {"is_followed": True}
        site.listed["Board"] = replace(site.listed["Board"], **change)
    site.read().count()
    assert rig.states()[3:] == [UNUSED, "running"]
    assert not is_slowed(rig)


def test_the_refreshes_that_follow_a_view_go_upstream_first_also_across_a_takeover(rig, site):
    site.add_extract("Y", reads=["X"]).add("Top", extract=True, reads=["Y"])
    names = ["a/x", "a/m", "a/b"]
    tasks = {"a/x": X, "a/m": X | {"datasource": "Y"}, "a/b": X | {"datasource": "Top"}}
    slow(rig, site, tasks | {"a/other": refresh("Other")})
    assert all(is_slowed(rig, it) for it in names)
    site.view("Top")
    rig.wait(90)
    rig.restart(node="b")
    rig.wait(HOUR)
    assert [(it.name, it.started_at % DAY) for it in rig.runs()[9:]] == list(
        zip(names, (0, 60, 120), strict=True)
    )
    assert site.state("Top") == "fresh"


def test_a_refresh_that_is_owed_waits_for_the_switch(rig, site):
    slow(rig, site)
    rig.switch(off=True)
    site.view("Board")
    rig.wait(HOUR)
    assert len(rig.runs()) == 3
    rig.switch(off=False)
    assert rig.states()[3:] == ["running"]


SHOWN = {"workbook": "Board", "to": ["a@example.com"]}
SUBSCRIPTION = {"environment": "prod", "subscription": SHOWN, "schedule": "nightly", "after": "y"}
ON_Y = {"a/y": refresh("Y")}


@pytest.mark.parametrize(
    ("tasks", "board", "exemption"),
    [
        ({}, {}, None),
        ({"a/x": X | {"unused": False}}, {}, "opted_out"),
        ({"a/x": X | {"priority": 10}}, {}, "critical"),
        ({"a/x": X | {"ready_by": "07:00"}}, {}, "deadline"),
        ({"a/y": refresh("Y", unused=False)}, {}, "opted_out"),
        ({"a/y": refresh("Y", priority=1)}, {}, "critical"),
        ({"a/y": refresh("Y", schedule="nightly", ready_by="07:00")}, {}, "deadline"),
        ({"a/mail": SUBSCRIPTION}, {}, "followed"),
        ({"a/mail": SUBSCRIPTION | {"enabled": False}}, {}, None),
        ({"a/export": command(after="y")}, {}, "other_work"),
        ({"a/unlisted": refresh("Unlisted", after="y")}, {}, "uncounted"),
        ({}, {"kind": "flow"}, "other_work"),
        ({}, {"is_followed": True}, "followed"),
        ({}, {"is_followed": None}, "uncounted"),
        ({}, "no count", "uncounted"),
        ({}, "no lineage", "no_lineage"),
    ],
)
def test_what_is_exempt_or_feeds_what_is_exempt_is_never_warned_of(
    rig, site, tasks, board, exemption
):
    mail = {"host": "smtp.invalid", "from": "slotwise@example.com"}
    apply(rig, {"a/x": X} | ON_Y | tasks, notifications={"mail": mail})
    site.add_extract("X").add_extract("Y", reads=["X"])
    site.add("Board", reads=["Y"], **board if isinstance(board, dict) else {})
    if board == "no count":
        site.views["Board"] = None
    elif board == "no lineage":
        site.lineages["Board"] = replace(site.lineages["Board"], has_all_links=False)
    site.read().count(idle_days=90)
    stored = rig.board()
    assert UseMap(stored).of(stored.setup.tasks["a/x"], 32 * DAY).exemption == exemption
    assert (("unused", "a/x") in rig.notices()) == (exemption is None)


def test_used_content_whose_lineage_is_unknown_may_read_any_data_source(rig, site):
    site.add("Mystery")
    site.lineages["Mystery"] = replace(site.lineages["Mystery"], has_all_links=False)
    slow(rig, site)
    assert is_slowed(rig)
    site.view("Mystery")
    assert not is_slowed(rig)


def test_work_that_runs_no_more_often_than_the_rule_allows_is_left_alone(rig, site):
    weekly = SCHEDULES | {"weekly": {"cron": "0 5 * * 1"}}
    slow(rig, site, {"a/x": X | {"schedule": "weekly"}}, schedules=weekly)
    assert (rig.notices(), is_slowed(rig)) == ([], False)


def test_a_chain_passes_over_its_slowed_steps_and_is_skipped_if_all_are(rig, site):
    site.add_extract("Y")
    tasks = {"a/load": command(), "a/x": refresh("X"), "a/y": refresh("Y")}
    chains = {
        "a/mixed": {"steps": ["load", "x"], "schedule": "nightly"},
        "a/all": {"steps": ["y"], "schedule": "nightly"},
    }
    slow(rig, site, tasks, chains=chains)
    site.pass_days(1)
    last = {name: rig.states(name)[-1] for name in (*tasks, *chains)}
    assert last == dict.fromkeys(last, UNUSED) | dict.fromkeys(["a/load", "a/mixed"], "succeeded")
    assert [site.state(it) for it in ("X", "a/mixed", "a/all")] == ["behind"] * 3
    rig.crash(until=rig.now + DAY)
    assert [it for it in rig.notices() if it[0] != "unused"] == [("missed", "a/mixed")]
    rig.run_now("a/all")
    rig.wait(HOUR)
    assert rig.states("a/y")[-1] == "succeeded"


@pytest.mark.parametrize("in_chain", [False, True])
def test_work_on_loads_runs_at_the_slower_pace_and_not_for_its_age(rig, site, in_chain):
    keys = {"when": "any_loaded", "max_age": "2d", "reads": "dw/orders"}
    chains = {"a/c": {"steps": ["x"], **keys}} if in_chain else {}
    apply(rig, {"a/x": refresh("X", **{} if in_chain else keys)}, "4d", chains=chains)
    site.add_extract("X").read().count(idle_days=90)
    for _ in range(5):
        rig.loaded("dw/orders")
        site.pass_days(1)
    site.pass_days(7)
    assert days_run(rig) == [0, 1, 2, 6]
    assert rig.states("a/x").count(UNUSED) == 2
    assert rig.board().task_state("a/x").slowing.saved_s == 2 * MINUTE
    assert rig.notices() == [("unused", "a/x")]


@pytest.mark.parametrize("end", ["view", "no rule", "other pace"])
def test_a_load_that_was_skipped_is_made_up_for(rig, site, end):
    tasks = {"a/x": refresh("X", when="any_loaded", max_age="90d")}
    slow(rig, site, tasks, "never")
    rig.loaded("dw/orders")
    site.pass_days(1)
    assert rig.states() == [UNUSED]
    if end == "view":
        site.view("Board")
    else:
        apply(rig, tasks, "1d" if end == "other pace" else None)
    rig.wait(HOUR)
    assert rig.states() == [UNUSED, "succeeded"]


def test_a_failure_counts_towards_the_pace_and_its_retry_is_made(rig, site):
    slow(rig, site, {"a/x": X | {"retries": 1}}, "2d")
    rig.world.outcomes["a/x"] = [JobState.FAILED] * 2
    site.pass_days(4)
    assert rig.states()[3:] == [UNUSED, "failed:error", UNUSED, "succeeded"]
    assert len(rig.run(5).attempts) == 2


@pytest.mark.parametrize("keys", [{"every": None}, {"after": "180d"}, {"site_keys": "off"}])
def test_taking_the_rule_away_restores_the_pace(rig, site, keys):
    slow(rig, site)
    keys = {"site_keys": {"a": {"unused": False}}} if "site_keys" in keys else keys
    apply(rig, {"a/x": X}, **keys)
    site.pass_days(1)
    assert rig.states()[3:] == ["succeeded"]
    apply(rig, {"a/x": X})
    assert (rig.notices(), is_slowed(rig)) == ([("unused", "a/x")] * 2, False)


def test_nothing_is_slowed_while_the_counts_are_old(rig, site):
    slow(rig, site)
    rig.wait(3 * DAY)
    assert rig.states()[3:] == [UNUSED, UNUSED, "succeeded"]
    site.pass_days(2)
    assert rig.states()[6:] == ["succeeded", UNUSED]
    assert rig.notices() == [("unused", "a/x")]


def test_a_new_leader_has_time_to_count_before_old_counts_restart_work(rig, site):
    slow(rig, site, every="never")
    rig.crash(until=rig.now + 3 * DAY + 5 * HOUR)
    assert set(rig.states()[3:]) == {UNUSED}
    rig.wait(HOUR)
    assert not is_slowed(rig)


def test_a_jump_of_the_clock_makes_nothing_look_unused(rig, site):
    apply(rig, {"a/x": X})
    site.add_extract("X").read().count()
    rig.set_clock(60 * DAY)
    site.count()
    assert rig.notice_details("unused") == []


def test_the_forecast_skips_slowed_work_until_its_turn(rig, site):
    slow(rig, site, every="2d")
    expected = forecast(rig.board(), 4 * DAY).runs
    assert [(it.is_done, it.late) for it in expected] == [(False, False), (True, False)] * 2
    assert expected[0].reason == "unused"


def cut_over(rig, site, last_job_days_ago=20, every="never", schedule="nightly"):
    schedules = SCHEDULES | {"weekly": {"cron": "0 5 * * 1"}}
    apply(
        rig, {"a/x": X | {"imported": IMPORTED, "schedule": schedule}}, every, schedules=schedules
    )
    began_at = at("05:00") - last_job_days_ago * DAY
    site.add_extract("X").others_job("a/x", began_at, began_at + MINUTE)
    rig.until("04:00")
    rig.ask(SetCutOver(("prod/theirs",), True))


@pytest.mark.parametrize("counted_at", ["04:30", "06:00"])
@pytest.mark.parametrize(
    "keys", [{}, {"every": "7d"}, {"schedule": "weekly", "last_job_days_ago": 21}]
)
def test_a_cutover_does_not_restart_what_tableau_had_stopped(rig, site, counted_at, keys):
    cut_over(rig, site, **keys)
    rig.until(counted_at)
    rig.restart()
    site.read().count(idle_days=28)
    site.pass_days(2)
    assert set(rig.states()) == {UNUSED}
    [told] = rig.notice_details("unused")
    assert "Tableau seems to have stopped refreshing it" in told
    site.view("X")
    assert rig.states()[-1] == "running"


@pytest.mark.parametrize("count", ["shows use", "never comes"])
def test_a_firing_skipped_for_want_of_the_first_count_is_made_up_for(rig, site, count):
    cut_over(rig, site)
    rig.until("06:00")
    assert rig.why(1).sentence == (
        "Tableau seems to have stopped refreshing it, so it does not run by itself until Slotwise "
        "has learnt whether anyone uses it."
    )
    if count == "shows use":
        site.read().count()
    rig.wait(DAY)
    due_at = at("06:00") if count == "shows use" else at("04:00") + FIRST_COUNT_WITHIN_S
    assert rig.states() == [UNUSED, "succeeded", "succeeded"]
    assert (rig.run(2).started_at, rig.notices()) == (due_at, [])


def cut_over_with_only_views_counted(rig, site, others_job_days_ago=1, **listed):
    """Tableau Server has no statistics, so the data source has no count, and none looks back."""
    tasks = {
        f"a/{it.lower()}": refresh(it, schedule="nightly", imported=IMPORTED | {"id": it})
        for it in "XWY"
    }
    apply(rig, tasks, None, site_keys={"a": {"unused": {"after": "32d", "every": "never"}}})
    site.add_extract("X", **listed).add("Board", reads=["X"]).add("W", extract=True, **listed)
    site.add_extract("Y").views |= {"X": None, "Y": None}
    began_at = at("05:00") - others_job_days_ago * DAY
    site.others_job("a/y", began_at, began_at + MINUTE)
    site.read().count()
    rig.ask(SetCutOver(("prod/theirs",), True))
    site.pass_days(2)


@pytest.mark.parametrize("end", ["view", "run"])
def test_with_no_statistics_what_tableau_had_stopped_stays_so_until_it_is_wanted(rig, site, end):
    cut_over_with_only_views_counted(rig, site)
    assert rig.states("a/x") == rig.states("a/w") == [UNUSED] * 2
    assert rig.states("a/y") == ["succeeded"] * 2
    assert sorted(rig.notices()) == [("unused", "a/w"), ("unused", "a/x")]
    site.view("Board") if end == "view" else rig.run_now("a/x")
    site.pass_days(2)
    assert rig.states("a/x")[2:] == ["succeeded"] * 3


@pytest.mark.parametrize("doubt", [{"others_job_days_ago": 5}, {"changed_at": START - DAY}])
def test_with_no_statistics_nothing_is_stopped_if_its_jobs_may_have_gone_unseen(rig, site, doubt):
    cut_over_with_only_views_counted(rig, site, **doubt)
    assert rig.states("a/x") == rig.states("a/w") == ["succeeded"] * 2


def test_a_data_source_whose_direct_use_is_not_counted_is_never_found_unused(rig, site):
    apply(rig, {"a/x": X}, after="7d")
    site.add_extract("X").add("Board", reads=["X"]).views["X"] = None
    site.read().count()
    site.pass_days(12)
    assert rig.states() == ["succeeded"] * 12


def test_what_tableau_still_refreshed_runs_after_a_cutover_until_it_has_been_warned_of(rig, site):
    cut_over(rig, site, last_job_days_ago=1)
    rig.until("06:00")
    site.read().count(idle_days=90)
    site.pass_days(4)
    assert rig.states() == ["succeeded"] * 4 + [UNUSED]


def test_a_step_that_shares_its_chains_firing_saves_one_run(rig, site):
    slow(rig, site, every="never", chains={"a/c": {"schedule": "nightly", "steps": ["x"]}})
    site.pass_days(4)
    assert rig.board().task_state("a/x").slowing.saved_s == 4 * MINUTE


def test_a_chains_firing_with_no_new_load_saves_nothing(rig, site):
    chain = {"schedule": "nightly", "when": "any_loaded", "reads": "dw/orders", "steps": ["x"]}
    slow(rig, site, {"a/x": refresh("X")}, "never", chains={"a/c": chain | {"max_age": "90d"}})
    rig.loaded("dw/orders")
    site.pass_days(4)
    assert rig.board().task_state("a/x").slowing.saved_s == MINUTE
    assert site.state("a/c") == site.state("a/x") == "behind"


def test_firings_that_a_pause_held_after_the_cutover_do_not_look_like_tableaus_stop(rig, site):
    cut_over(rig, site, last_job_days_ago=1)
    rig.pause("site", "a")
    site.read().count(idle_days=28)
    site.pass_days(3)
    assert not is_slowed(rig)


def test_a_long_run_that_fires_often_saves_no_more_than_the_time_that_passes(rig, site):
    rig.world.takes_s["a/x"] = 3 * HOUR
    hourly = SCHEDULES | {"hourly": {"cron": "0 * * * *"}}
    slow(rig, site, {"a/x": refresh("X", schedule="hourly")}, "never", schedules=hourly)
    site.pass_days(1)
    assert DAY <= rig.board().task_state("a/x").slowing.saved_s <= DAY + 3 * HOUR


@pytest.mark.parametrize("gap", ["unseen jobs", "disabled"])
def test_slotwises_own_runs_are_no_proof_that_tableau_had_stopped_other_work(rig, site, gap):
    def set_up_both(**keys):
        x = X | {"imported": IMPORTED | {"id": "X"}, **keys}
        y = refresh("Y", schedule="hourly", imported=IMPORTED | {"id": "Y"}, unused=False)
        rule = {"a": {"unused": {"after": "32d", "every": "never"}}}
        apply(rig, {"a/x": x, "a/y": y}, None, site_keys=rule)

    set_up_both()
    site.add_extract("X").add_extract("Y").views |= {"X": None, "Y": None}
    began_at = at("05:00") - (5 if gap == "unseen jobs" else 1) * DAY
    for name in ("a/x", "a/y"):
        site.others_job(name, began_at, began_at + MINUTE)
    site.read().count()
    rig.ask(SetCutOver(("prod/theirs",), True))
    if gap == "disabled":
        set_up_both(enabled=False)
        site.pass_days(3)
        set_up_both()
    site.pass_days(1)
    assert rig.states("a/x") == ["succeeded"]
