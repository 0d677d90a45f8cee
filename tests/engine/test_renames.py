"""A renamed task or chain goes on as if it had always had its new name."""

import math
import random
from dataclasses import replace

import pytest
from sqlalchemy import select

from slotwise.config.keys import Key
from slotwise.config.renaming import plan_rename
from slotwise.core.lifecycle.health import is_stale
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.refusals import Conflict, NotFound
from slotwise.core.model.state import Pause, Scope
from slotwise.core.model.status import Trigger
from slotwise.engine.calls import attempt_of
from slotwise.executors.protocol import Unanswered
from slotwise.services.setup.definitions import edit_request
from slotwise.services.snapshots import SnapshotCache
from slotwise.store import definitions
from slotwise.store.cluster import inbox
from slotwise.store.cluster.requests import Retry, Start
from slotwise.store.notifications import deadline_warnings, digests
from slotwise.store.tables import outbox
from tests.support.rig import at, extract, tableau

HOURLY = {"s": {"every": "1h"}}
OTHER = {"a/other": extract("other")}
FAILED = JobState.FAILED


def renaming(rig, old, new):
    with rig.database.read() as connection:
        current = definitions.load_documents(connection)
        revision = definitions.setup_revision(connection)
    section = "task" if Key("task", old) in current else "chain"
    return edit_request(plan_rename(current, Key(section, old), Key(section, new)), revision)


def rename(rig, old, new):
    rig.ask(renaming(rig, old, new))


def apply_with_renames(rig, new_names, tasks, **sections):
    renames = [("task", old, new) for old, new in new_names.items()]
    rig.ask(replace(rig.edit_for(tasks, **sections), renames=renames))


def due_hours(rig, name):
    return [(run.due_at - at("00:00")) / HOUR for run in rig.runs(name) if run.firings]


@pytest.fixture(params=["same leader", "takeover"])
def then(request, rig):
    """What follows the rename. Memory and the database must each be right."""
    return rig.restart if request.param == "takeover" else lambda: None


def test_ended_running_and_waiting_runs_follow_and_the_lock_holds(rig, then):
    rig.apply({"a/t": extract("one")})
    rig.trigger("a/t")
    rig.wait(HOUR)
    rig.trigger("a/t")
    rig.trigger("a/t")
    apply_with_renames(rig, {"a/t": "a/u"}, {"a/u": extract("another")})
    then()
    assert rig.states("a/u") == ["succeeded", "running", "queued:target_busy"]
    assert rig.run(rig.trigger("a/u")).coalesced_into == 3
    rig.wait(HOUR)
    assert rig.states("a/u") == ["succeeded"] * 3 + ["coalesced"]
    assert rig.run(3).started_at == rig.run(2).ended_at
    known = rig.board().queues["prod"].estimates.known
    assert (known["a/u"].count, known["a"].count, "a/t" in known) == (3, 1, False)


def test_a_job_is_still_asked_for_by_the_name_that_it_was_given(rig):
    rig.apply({"a/t": extract()})
    run_id = rig.trigger("a/t")
    rename(rig, "a/t", "a/u")
    rename(rig, "a/u", "a/v")
    assert attempt_of(rig.run(run_id)).name == "a/t"


def test_a_pause_stays(rig, then):
    rig.apply({"a/t": extract()})
    rig.pause("name", "a/t")
    run_id = rig.trigger("a/t")
    rename(rig, "a/t", "a/u")
    then()
    assert (rig.state(run_id), *rig.board().pauses) == ("queued:paused", Pause(Scope.NAME, "a/u"))
    rig.resume("name", "a/u")
    assert rig.state(run_id) == "running"


def test_its_health_goes_with_it_and_a_new_task_of_the_old_name_inherits_nothing(rig):
    body = extract(schedule="s")
    rig.apply({"a/t": body}, schedules=HOURLY)
    rig.trigger("a/t", key="monday")
    rig.world.outcomes["a/t"] = [FAILED] * 5
    rig.until("05:30")
    rig.pause("name", "a/t")
    before = rig.board().task_state("a/t")
    assert before.suspended_at
    apply_with_renames(rig, {"a/t": "a/u"}, {"a/t": body, "a/u": body}, schedules=HOURLY)
    board = rig.board()
    assert board.task_state("a/u") == replace(before, name="a/u")
    assert (is_stale(board, "a/u"), is_stale(board, "a/t")) == (True, False)
    new = board.task_state("a/t")
    assert (new.failures, new.suspended_at, new.succeeded_at, rig.runs("a/t")) == (
        0,
        None,
        None,
        [],
    )
    assert "a/t" not in board.queues["prod"].estimates.known
    assert rig.trigger("a/u", key="monday") == 1
    assert rig.state(rig.trigger("a/t", key="monday")) == "running"


def test_no_firing_is_lost_or_made_twice_there_and_back(rig, then):
    rig.apply({"a/t": extract(schedule="s")}, schedules=HOURLY)
    rig.now = at("01:00")  # the firing and the rename come in one pass
    rename(rig, "a/t", "a/u")
    then()
    rig.until("02:00")
    rename(rig, "a/u", "a/t")
    then()
    rig.until("03:30")
    assert (due_hours(rig, "a/t"), len(rig.runs())) == ([1, 2, 3], 3)
    assert not any(map(rig.board().is_orphan, rig.runs()))


def test_a_firing_that_is_due_while_switched_off_is_not_lost(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules=HOURLY)
    rig.switch(off=True)
    rig.until("01:02")
    rename(rig, "a/t", "a/u")
    rig.switch(off=False)
    assert due_hours(rig, "a/u") == [1]


def test_a_new_schedule_applies_from_the_rename_on(rig):
    schedules = {**HOURLY, "half": {"every": "30m"}}
    rig.apply({"a/t": extract("one", schedule="s")}, schedules=schedules)
    rig.until("01:40")
    tasks = {"a/u": extract("one", schedule="half")}
    apply_with_renames(rig, {"a/t": "a/u"}, tasks, schedules=schedules)
    rig.until("02:40")
    assert due_hours(rig, "a/u") == [1, 2, 2.5]


def test_two_tasks_with_the_same_firings_swap_names(rig, then):
    one, two = extract("one", schedule="s"), extract("two", schedule="s")
    rig.apply({"a/t": one, "a/u": two}, schedules=HOURLY)
    rig.world.takes_s["a/t"] = 10 * MINUTE
    rig.until("02:00")
    rig.pause("name", "a/t")
    of_one, of_two = ([run.id for run in rig.runs(name)] for name in ("a/t", "a/u"))
    swapped = {"a/t": "a/u", "a/u": "a/t"}
    apply_with_renames(rig, swapped, {"a/u": one, "a/t": two}, schedules=HOURLY)
    then()
    assert [[run.id for run in rig.runs(name)] for name in ("a/u", "a/t")] == [of_one, of_two]
    rig.until("03:00")
    assert (rig.states("a/u")[1:], rig.states("a/t")[1:]) == (
        ["succeeded", "queued:paused"],
        ["succeeded", "running"],
    )
    assert rig.board().queues["prod"].estimates.known["a/u"].mean_s == 10 * MINUTE


@pytest.mark.parametrize("is_deleted_first", [True, False])
def test_the_history_of_a_deleted_task_does_not_pass_with_its_name(rig, then, is_deleted_first):
    body = extract("one", schedule="s")
    rig.apply({"a/t": body, "a/u": extract("two", schedule="s")}, schedules=HOURLY)
    rig.world.takes_s["a/u"], rig.world.outcomes["a/u"] = 30 * MINUTE, [JobState.SUCCEEDED, FAILED]
    rig.until("02:10")
    rig.pause("name", "a/u")
    rig.trigger("a/u", key="monday")
    own = [run.id for run in rig.runs("a/t")]
    if is_deleted_first:
        rig.apply({"a/t": body}, schedules=HOURLY)
    apply_with_renames(rig, {"a/t": "a/u"}, {"a/u": body}, schedules=HOURLY)
    then()
    assert [run.id for run in rig.runs("a/u")] == own
    orphans = [run for run in rig.runs() if run.id not in own]
    assert list(map(rig.state, orphans)) == ["succeeded", "running", "cancelled:user"]
    assert all(run.name.startswith("a/u/deleted-") for run in orphans)
    del rig.world.takes_s["a/u"]
    assert rig.state(rig.trigger("a/u", key="monday")) == "running"
    rig.until("02:50")
    board = rig.board()
    assert (board.task_state("a/u").failures, board.pauses) == (0, {})
    assert board.queues["prod"].estimates.known["a/u"].mean_s == MINUTE
    with pytest.raises(NotFound):
        rig.retry(orphans[1].id)


def test_a_name_is_taken_over_twice(rig):
    tasks = {f"a/{name}": extract(schedule="s") for name in "tuv"}
    rig.apply(tasks, schedules=HOURLY)
    rig.until("01:30")
    [last] = rig.runs("a/v")
    apply_with_renames(
        rig, {"a/u": "a/t"}, {"a/t": tasks["a/u"], "a/v": tasks["a/v"]}, schedules=HOURLY
    )
    apply_with_renames(rig, {"a/v": "a/t"}, {"a/t": tasks["a/v"]}, schedules=HOURLY)
    assert [run.id for run in rig.runs("a/t")] == [last.id]


def test_the_runs_of_an_earlier_task_of_the_old_name_stay_behind(rig):
    rig.apply({"a/t": extract()})
    orphan = rig.trigger("a/t")
    rig.apply(OTHER)
    rig.apply({"a/t": extract()})
    own = rig.trigger("a/t")
    rename(rig, "a/t", "a/u")
    rig.wait(HOUR)
    assert [(run.id, run.name, run.status) for run in rig.runs()] == [
        (orphan, "a/t", "succeeded"),
        (own, "a/u", "succeeded"),
    ]


def test_a_refused_edit_renames_nothing(rig):
    rig.apply({"a/t": extract()})
    run_id = rig.trigger("a/t")
    moved = {"a/u": {"environment": "prod", "command": "true"}}
    with pytest.raises(Conflict, match="runs at work"):
        apply_with_renames(rig, {"a/t": "a/u"}, moved, prod={"type": "local", "slots": 1})
    rig.wait(HOUR)
    assert [run.id for run in rig.runs("a/t")] == [run_id]


def test_requests_around_a_rename_in_one_pass_find_its_stored_runs(rig):
    rig.apply({"a/t": extract()})
    first = rig.trigger("a/t", key="monday")
    rig.wait(HOUR)
    requests = [
        Start(("a/t",), Trigger.API),
        renaming(rig, "a/t", "a/u"),
        Start(("a/u",), Trigger.API, "monday"),
        Retry((first,)),
    ]
    posted = []
    for request in requests:
        rig.now += 1
        posted.append(rig.post(request))
    rig.settle(read_inbox=True)
    replies = [inbox.read_reply(rig.database, each).unwrap() for each in posted]
    assert (replies, len(rig.runs("a/u"))) == ([[2], None, [first], [3]], 3)


def apply_chain(rig, steps=("first", ["t", "side"], "last"), **keys):
    tasks = {f"a/{name}": extract(name) for name in ("first", "t", "side", "last")}
    rig.apply(tasks, chains={"a/c": {"steps": list(steps), **keys}})


def test_a_chain_s_run_goes_on_while_it_and_all_its_steps_are_renamed(rig, then):
    apply_chain(rig)
    rig.world.takes_s["a/t"] = 10 * MINUTE
    rig.trigger("a/c")
    rig.wait(5 * MINUTE)
    rig.trigger("a/c")
    for name in ("a/first", "a/t", "a/side", "a/last", "a/c"):
        rename(rig, name, f"{name}2")
    then()
    assert rig.runs("a/t2")[0].chain == "a/c2"
    rig.wait(HOUR)
    assert rig.states("a/c2") == ["succeeded"] * 2
    assert rig.world.started()[3:] == ["a/last2", "a/first2", "a/t2", "a/side2", "a/last2"]


def test_a_failed_chain_resumes_where_it_failed(rig):
    apply_chain(rig)
    rig.world.outcomes["a/t"] = [FAILED]
    failed = rig.trigger("a/c")
    rig.wait(HOUR)
    for name in ("a/first", "a/t", "a/side", "a/c"):
        rename(rig, name, f"{name}2")
    assert rig.why(failed).sentence.startswith("a/t2 (run 3) failed")
    retried = rig.retry(failed)
    rig.wait(HOUR)
    assert (rig.state(retried), rig.world.started()[3:]) == ("succeeded", ["a/t2", "a/last"])


def test_a_step_that_takes_a_deleted_step_s_name_runs_once_in_its_own_place(rig):
    tasks = {f"a/{name}": extract(name) for name in ("first", "t", "u")}
    rig.apply(tasks, chains={"a/c": {"steps": ["first", "t", "u"]}})
    chain = rig.trigger("a/c")
    del tasks["a/u"]
    rig.apply(tasks, chains={"a/c": {"steps": ["first", "t"]}})
    rename(rig, "a/t", "a/u")
    rig.wait(HOUR)
    assert (rig.world.started(), rig.state(chain)) == (["a/first", "a/u"], "failed:error")


def test_a_chain_s_run_does_not_wait_for_an_orphan_that_stays_behind(rig):
    rig.apply(OTHER, chains={"a/c": {"steps": ["other"]}})
    rig.trigger("a/c")
    rig.apply(OTHER)
    rig.apply(OTHER, chains={"a/c": {"steps": ["other"]}})
    rig.trigger("a/c")
    rename(rig, "a/c", "a/d")
    rig.wait(HOUR)
    assert (rig.states("a/c"), rig.states("a/d")) == (["succeeded"], ["succeeded"])


def test_a_deferred_chain_resumes_at_the_reset(rig, then):
    weekly = {"w": {"cron": "0 1 * * 1"}}
    tasks = {f"a/{name}": extract(name) for name in ("first", "side", "t")}
    chain = {"steps": ["first", ["side", "t"]], "schedule": "w"}
    prod = tableau(slots=1, limits={"default": {"daily_hours": 1}})
    rig.apply(tasks, chains={"a/c": chain}, schedules=weekly, prod=prod)
    rig.world.takes_s["a/side"] = 2 * HOUR
    rig.until("06:00")
    for name in ("a/side", "a/t", "a/c"):
        rename(rig, name, f"{name}2")
    then()
    rig.wait(DAY)
    assert rig.world.started() == ["a/first", "a/side", "a/t2"]
    assert rig.states("a/c2") == ["failed:error", "succeeded"]


def test_a_waiting_run_s_deadline_still_lapses(rig):
    rig.apply({**OTHER, "a/t": extract(ready_by="01:00")}, prod=tableau(slots=1))
    rig.world.takes_s["a/other"] = 5 * HOUR
    _, run_id = rig.trigger("a/other", "a/t")
    rename(rig, "a/t", "a/u")
    assert rig.run(run_id).start_by
    rig.until("03:00")
    assert rig.run(run_id).start_by is None


def test_a_start_that_was_given_up_and_arrives_late_is_told_under_the_new_name(rig):
    rig.apply({"a/t": extract()})
    rig.world.start_faults["a/t"] = [Unanswered("timed out")]
    run_id = rig.trigger("a/t")
    attempt_id = rig.run(run_id).attempt.id
    rig.wait(5 * MINUTE)
    rename(rig, "a/t", "a/u")
    rig.world.add("a/t", attempt_id, takes_s=HOUR)
    rig.wait(5 * MINUTE)
    assert rig.notices() == [("late_start", "a/u")]


def test_unsent_notices_and_what_was_already_told_follow(rig):
    rig.apply({"a/t": extract(), **OTHER})
    rig.world.outcomes["a/t"] = [FAILED]
    rig.trigger("a/t")
    rig.wait(HOUR)
    late = Notice(Cause.LATE, rig.now, "", "prod", "a", "a/t", 1)
    told = {name: digests.Mention("ann", Cause.LATE, name) for name in ("a/t", "a/u", "a/other")}
    with rig.database.write() as transaction:
        deadline_warnings.warn_once(transaction, [(5000, late)])
        addressed = digests.AddressedNotice("ann", 9, late, 0, None, "a/t", True)
        digests.add_addressed(transaction.connection, [addressed])
        digests.save_mentions(
            transaction.connection, dict(zip(told.values(), (1, 2, 3), strict=True))
        )
    rename(rig, "a/t", "a/u")
    assert rig.notices() == [("failed", "a/u"), ("late", "a/u")]
    with rig.database.read() as connection:
        assert deadline_warnings.sent_warnings(connection) == {("a/u", 5000)}
        assert digests.last_mentions(connection, told.values()) == {
            told["a/u"]: 1,
            told["a/other"]: 3,
        }
        [row] = connection.execute(select(outbox.addressed_notices))
    assert (row.about, row.notice["name"]) == ("a/u", "a/u")


def test_another_node_s_snapshot_follows(rig):
    rig.apply({"a/t": extract()})
    rig.trigger("a/t")
    rig.wait(HOUR)
    rig.trigger("a/t")
    snapshots = SnapshotCache(rig.database, slow_build_s=math.inf)
    succeeded_at = snapshots.latest().board.task_state("a/t").succeeded_at
    rename(rig, "a/t", "a/u")
    board = snapshots.latest().board
    assert list(board.active) == ["a/u"]
    assert [board.task_state(it).succeeded_at for it in ("a/t", "a/u")] == [None, succeeded_at]
    assert {"a/t", "a/u"} & board.queues["prod"].estimates.known.keys() == {"a/u"}


@pytest.mark.parametrize("seed", range(3))
def test_shuffling_names_at_any_moment_changes_nothing_that_happens(rig, seed):
    """Two sites get the same work, faults and requests. Only one has its names shuffled."""
    rng, works = random.Random(seed), ("x", "y", "z", "chain")
    schedules = {work: {"cron": f"{i * 3}-59/{13 + i} * * * *"} for i, work in enumerate(works)}
    names = {site: {work: f"{site}/{work}" for work in works} for site in ("calm", "shuffled")}
    outcomes = {work: rng.choices([JobState.SUCCEEDED, FAILED], k=200) for work in works}
    outcomes_left = {site: {it: list(outcomes[it]) for it in works} for site in names}

    def apply(new_names):
        tasks, chains = {}, {}
        for site, name in names.items():
            for number, work in enumerate("xyz"):
                tasks[name[work]] = extract(work, schedule=work)
                rig.world.takes_s[name[work]] = 200.3 + 170.07 * number
                rig.world.outcomes[name[work]] = outcomes_left[site][work]
            x, y, z = (name[work].partition("/")[2] for work in "xyz")
            chains[name["chain"]] = {"steps": [x, [y, z]], "schedule": "chain"}
        apply_with_renames(rig, new_names, tasks, chains=chains, schedules=schedules)

    def history(name):
        return sorted(
            (it.queued_at, it.trigger, it.status, it.started_at or 0, it.ended_at or 0)
            for it in rig.runs(name)
        )

    apply({})
    for _ in range(20):
        rig.wait(rng.uniform(0, 8 * MINUTE))
        before = names["shuffled"]
        names["shuffled"] = dict(
            zip(works, rng.sample([f"shuffled/{n}" for n in range(5)], 4), strict=True)
        )
        apply({before[it]: new for it, new in names["shuffled"].items() if new != before[it]})
        work, action = rng.choice(works), rng.choice(["trigger", "pause", "resume", "retry"])
        for name in (names[site][work] for site in names):
            if action == "trigger":
                rig.trigger(name)
            elif action != "retry":
                rig.pause("name", name, action == "pause")
            elif failed := [run for run in rig.runs(name) if run.status == "failed"]:
                rig.retry(failed[-1].id)
    for work in works:
        assert history(names["shuffled"][work]) == history(names["calm"][work]) != []
