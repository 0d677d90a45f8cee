import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Conflict
from slotwise.executors.protocol import Duplicate
from tests.support.rig import at, extract, tableau


def test_tasks_with_one_target_take_turns(rig):
    rig.apply({"a/full": extract("Orders"), "a/new": extract("Orders", mode="incremental")})
    full, new = rig.trigger("a/full", "a/new")
    assert (rig.state(full), rig.state(new)) == ("running", "queued:target_busy")
    rig.wait(HOUR)
    assert rig.run(new).started_at == rig.run(full).ended_at


def test_a_request_for_a_running_task_waits_and_a_further_one_folds_into_it(rig):
    rig.apply({"a/t": extract()})
    _, second, third = (rig.trigger("a/t") for _ in range(3))
    assert rig.states() == ["running", "queued:target_busy", "coalesced"]
    assert rig.run(third).coalesced_into == second
    with pytest.raises(Conflict, match=f"coalesced into run {second}"):
        rig.cancel(third)
    rig.wait(HOUR)
    assert rig.world.started() == ["a/t"] * 2


def test_a_waiting_run_takes_the_better_rank_of_a_request_folded_into_it(rig):
    tasks = {f"a/{name}": extract() for name in ("blocker", "early", "late")}
    rig.apply(tasks, prod=tableau(slots=1))
    rig.trigger(*tasks)
    rig.run_now("a/late")
    rig.wait(HOUR)
    assert rig.world.started() == ["a/blocker", "a/late", "a/early"]


def test_a_waiting_run_takes_the_later_expiry(rig):
    rig.apply({"a/blocker": extract(), "a/t": extract()}, prod=tableau(slots=1))
    rig.world.takes_s["a/blocker"] = 2 * DAY
    _, waiting = rig.trigger("a/blocker", "a/t")
    rig.until("05:00")
    rig.trigger("a/t")
    rig.wait(DAY)
    assert rig.run(waiting).ended_at == at("17:00")


@pytest.mark.parametrize(("every", "second"), [("1h", "coalesced"), ("6h", "queued:target_busy")])
def test_a_firing_that_finds_its_task_running_is_dropped_only_if_another_is_near(
    rig, every, second
):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": every}})
    rig.world.takes_s["a/t"] = DAY
    rig.until("12:00")
    assert rig.states()[:2] == ["running", second]


def test_a_key_gives_the_same_run_while_it_is_live_or_has_succeeded(rig):
    rig.apply({"a/t": extract()})
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    failed = rig.trigger("a/t", key="k")
    assert rig.trigger("a/t", key="k") == failed
    rig.wait(HOUR)
    good = rig.trigger("a/t", key="k")
    rig.wait(HOUR)
    rig.restart()
    assert rig.trigger("a/t", key="k") == good != failed
    assert rig.trigger("a/t", key="k", actor="another client") != good


def test_a_key_follows_its_run_into_the_one_it_was_coalesced_with(rig):
    rig.apply({"a/t": extract()})
    rig.pause("name", "a/t")
    waiting, keyed = rig.trigger("a/t"), rig.trigger("a/t", key="k")
    assert rig.trigger("a/t", key="k") == keyed
    rig.cancel(waiting)
    assert rig.trigger("a/t", key="k") != keyed


def refuse_as_duplicate(rig, *, same_work=True, **job):
    theirs = rig.world.add("a/theirs", takes_s=20 * MINUTE, **job)
    rig.wait(10 * MINUTE)

    def start(attempt, may_send):
        del rig.world.start
        raise Duplicate("409093", theirs.status(attempt.id, rig.now), same_work=same_work)

    rig.world.start = start
    rig.apply({"a/t": extract()})
    return rig.trigger("a/t"), theirs


def test_a_remote_job_that_had_not_begun_does_for_the_run(rig):
    run_id, theirs = refuse_as_duplicate(rig, pending_s=15 * MINUTE)
    assert rig.state(run_id) == "running"
    rig.wait(HOUR)
    assert rig.run(run_id).did_work and theirs.id in rig.why(run_id).sentence
    assert (rig.state(run_id), rig.world.started(), rig.used_s("a")) == ("coalesced", [], 0)


@pytest.mark.parametrize(
    "job",
    [
        pytest.param({}, id="began before the request"),
        pytest.param({"pending_s": 15 * MINUTE, "same_work": False}, id="does less"),
        pytest.param({"pending_s": 15 * MINUTE, "outcome": JobState.FAILED}, id="fails"),
    ],
)
def test_a_remote_job_that_does_not_cover_the_run_is_waited_for(rig, job):
    run_id, theirs = refuse_as_duplicate(rig, **job)
    rig.wait(HOUR)
    assert rig.state(run_id) == "succeeded"
    assert rig.world.jobs[-1].created_at >= theirs.ends_at


def test_cancelling_a_run_never_cancels_the_job_of_someone_else_that_it_follows(rig):
    run_id, theirs = refuse_as_duplicate(rig)
    rig.cancel(run_id)
    rig.wait(HOUR)
    assert (rig.state(run_id), theirs.outcome) == ("cancelled:user", "succeeded")
