from dataclasses import replace

import pytest

from slotwise.core.constraints.slots import YIELD_FOR_S
from slotwise.core.model.clock import HOUR, MINUTE, NEVER
from slotwise.core.model.setup import Kind, Task
from slotwise.core.queue.external_jobs import external_time_s
from slotwise.engine.calls import Verb
from slotwise.engine.survey_planner import LONGEST_FIRST_SURVEY_S
from slotwise.executors.protocol import Refused
from slotwise.store.cluster.requests import StartAdHoc
from tests.support.rig import extract, tableau

POLL_S = 5
SURVEY_S = 15 * POLL_S


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'slotwise.db'}"


@pytest.fixture
def surveys(rig):
    """The sites asked about, in order."""
    asked, make = [], rig.make

    def noting(calls):
        asked.extend(call.site for call in calls if call.verb is Verb.SURVEY)
        return make(calls)

    rig.make = noting
    return asked


def apply(rig, slots, *names, priority=50, **keys):
    tasks = {name: extract(priority=priority) for name in names}
    rig.apply(tasks, prod=tableau(slots, poll_every=f"{POLL_S}s", **keys))


def theirs(rig, site="fin", **particulars):
    return rig.world.add(f"{site}/theirs", kind=Kind.EXTRACT, **particulars)


def others_s(rig, site="fin"):
    board = rig.board()
    state, limits = board.environment_state("prod"), board.queues["prod"].environment.limits
    return external_time_s(state, limits, site, state.outside_jobs.get(site, ()), rig.now)


def test_others_jobs_take_slots_and_their_end_is_seen_within_a_poll(rig):
    job = theirs(rig, "hr", takes_s=100)
    apply(rig, 1, "fin/a", "hr/b")
    run = rig.trigger("fin/a")
    assert "1 of 1 slots in use (1 started outside Slotwise)" in rig.why(run).sentence
    rig.wait(100 + POLL_S)
    assert job.ends_at <= rig.run(run).started_at <= job.ends_at + POLL_S


def test_others_jobs_count_against_their_own_sites_limit(rig):
    theirs(rig)
    apply(rig, 8, "fin/a", "hr/b", limits={"default": {"concurrent": {"extract": 1}}})
    rig.trigger("fin/a", "hr/b")
    assert rig.states() == ["queued:site_limit", "running"]


def test_others_hours_are_kept_apart_and_start_afresh_each_day(rig):
    rig.until("22:00")
    theirs(rig, takes_s=HOUR)
    apply(rig, 2, "fin/a", limits={"default": {"daily_hours": 1}})
    rig.wait(30 * MINUTE)
    assert others_s(rig) == 30 * MINUTE
    rig.wait(HOUR)
    run = rig.trigger("fin/a")
    rig.wait(2 * MINUTE)
    assert (rig.state(run), rig.used_s("fin")) == ("succeeded", 60)
    assert others_s(rig) == pytest.approx(HOUR, abs=SURVEY_S)
    rig.wait(30 * MINUTE)
    assert others_s(rig) == 0


def test_time_without_a_leader_is_not_counted_as_others_hours(rig):
    theirs(rig)
    apply(rig, 2, "fin/a")
    rig.crash(until=rig.now + 5 * HOUR)
    assert others_s(rig) <= MINUTE


def test_a_site_without_tasks_is_surveyed_once_it_is_known(rig):
    survey = rig.world.survey
    rig.world.survey = lambda site: replace(survey(site), sites=["hr"])
    theirs(rig, "hr")
    apply(rig, 1, "fin/a")
    assert rig.state(rig.trigger("fin/a")) == "queued:slots"


def test_two_names_for_one_site_do_not_count_its_jobs_twice(rig):
    survey = rig.world.survey
    rig.world.survey = lambda site: replace(
        survey(site), unfinished={site: survey("fin").unfinished["fin"]}
    )
    theirs(rig)
    apply(rig, 2, "fin/a", "money/b")
    assert rig.state(rig.trigger("fin/a")) == "running"


def test_a_run_that_outranks_their_pending_jobs_is_sent_one_at_a_time(rig):
    theirs(rig, takes_s=HOUR), theirs(rig, takes_s=HOUR), theirs(rig, pending_s=HOUR)
    apply(rig, 2, "fin/a", "fin/b", priority=20)
    rig.world.pending_s["fin/a"] = 30
    rig.trigger("fin/a", "fin/b")
    rig.wait(29)
    assert rig.world.started() == ["fin/a"]
    rig.wait(1 + POLL_S)
    assert rig.world.started() == ["fin/a", "fin/b"]


def test_a_run_waits_behind_their_earlier_pending_job(rig):
    theirs(rig, takes_s=60), theirs(rig, pending_s=60, takes_s=60)
    apply(rig, 1, "fin/a")
    rig.wait(1)
    rig.trigger("fin/a")
    rig.wait(118)
    assert rig.world.started() == []
    rig.wait(1 + POLL_S)
    assert rig.world.started() == ["fin/a"]


def test_a_pending_job_that_no_backgrounder_takes_delays_us_only_briefly(rig):
    theirs(rig, pending_s=NEVER, priority=1)
    apply(rig, 1, "fin/a")
    asked_at, run = rig.now, rig.trigger("fin/a")
    rig.wait(MINUTE)
    assert rig.run(run).started_at == asked_at + YIELD_FOR_S


@pytest.mark.parametrize("gap", ["restart", "outage"])
def test_nothing_is_sent_blind_after_a_gap(rig, gap):
    apply(rig, 1, "fin/a", "hr/b")
    rig.world.is_down = True
    run = rig.trigger("fin/a")
    theirs(rig, "hr", takes_s=HOUR)
    rig.world.is_down = False
    if gap == "restart":
        rig.restart()
    rig.wait(MINUTE)
    assert (rig.state(run), rig.world.started()) == ("queued:slots", [])


def test_a_first_survey_that_never_answers_holds_work_only_briefly(rig):
    make = rig.make
    rig.make = lambda calls: make([call for call in calls if call.verb is not Verb.SURVEY])
    apply(rig, 1, "fin/a")
    asked_at, run = rig.now, rig.trigger("fin/a")
    rig.wait(MINUTE)
    assert rig.run(run).started_at == asked_at + LONGEST_FIRST_SURVEY_S


def test_a_site_that_refuses_its_survey_holds_nothing_and_is_seldom_asked(rig, surveys):
    def refuse(site):
        raise Refused("only administrators")

    survey, rig.world.survey = rig.world.survey, refuse
    apply(rig, 1, "fin/a")
    rig.wait(4 * MINUTE)
    assert surveys == ["fin"]
    rig.world.survey = survey
    assert rig.state(rig.trigger("fin/a")) == "running"


def test_surveys_of_many_idle_sites_come_to_one_for_each_poll_interval(rig, surveys):
    apply(rig, 1, *(f"site{number}/a" for number in range(60)))
    surveys.clear()
    rig.wait(10 * MINUTE)
    assert (len(surveys), len(set(surveys))) == (10 * MINUTE / POLL_S, 60)


def test_a_site_that_is_being_polled_is_not_surveyed_as_well(rig, surveys):
    theirs(rig, takes_s=HOUR)
    apply(rig, 2, "fin/a", "fin/b")
    rig.world.takes_s["fin/a"] = HOUR
    rig.trigger("fin/a", "fin/b")
    rig.wait(10 * MINUTE)
    assert surveys == ["fin"]


def test_an_environment_that_waited_for_a_survey_starts_work_after_its_type_is_changed(rig):
    rig.apply({"a/t": extract()}, prod=tableau(enabled=False))
    rig.apply(
        {"a/t": {"environment": "prod", "command": "true"}}, prod={"type": "local", "slots": 2}
    )
    assert rig.state(rig.trigger("a/t")) == "running"


def test_a_run_starts_when_an_environment_with_no_site_to_survey_is_enabled_again(rig):
    rig.apply({}, sites={"a": {}})
    rig.pause("site", "a")
    run = rig.ask(StartAdHoc(Task("a/ad-hoc", "a", "prod", Kind.EXTRACT)))
    rig.apply({}, sites={"a": {}}, prod=tableau(enabled=False))
    rig.resume("site", "a")
    rig.apply({}, sites={"a": {}})
    assert rig.state(run) == "running"
