from dataclasses import replace
from itertools import pairwise

import pytest

from slotwise.core.lifecycle.health import is_stale
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Conflict
from slotwise.executors.protocol import Unanswered
from tests.support.rig import extract, tableau

FAILED = JobState.FAILED


def test_retries_back_off_hold_no_slot_and_keep_every_attempt(rig):
    rig.apply({"a/flaky": extract(retries=3), "a/other": extract()}, prod=tableau(slots=1))
    rig.world.outcomes["a/flaky"] = [FAILED] * 3
    rig.world.takes_s["a/other"] = 10
    flaky, other = rig.trigger("a/flaky", "a/other")
    rig.wait(61)
    assert (rig.state(flaky), rig.state(other)) == ("queued:retry_wait", "running")
    rig.restart()
    rig.wait(HOUR)
    attempts = rig.run(flaky).attempts
    assert [each.detail for each in attempts] == ["the source refused"] * 3 + [""]
    delays = [later.sent_at - earlier.ended_at for earlier, later in pairwise(attempts)]
    assert all(30 * 2**n < delay < 37.5 * 2**n for n, delay in enumerate(delays))
    assert (rig.state(flaky), rig.notices()) == ("succeeded", [])
    assert rig.run(flaky).duration_s == 4 * 60


def test_a_run_fails_once_its_retries_are_spent_and_a_timeout_is_retried(rig):
    rig.apply({"a/t": extract(retries=1, timeout="10s")})
    run_id = rig.trigger("a/t")
    rig.wait(HOUR)
    assert (rig.state(run_id), len(rig.world.jobs)) == ("failed:timeout", 2)
    assert rig.notices() == [("failed", "a/t")]


@pytest.mark.parametrize("after_s", [30, 70], ids=["while it runs", "while it waits"])
def test_a_retry_gives_way_to_a_newer_run(rig, after_s):
    rig.apply({"a/t": extract(retries=5)})
    rig.world.outcomes["a/t"] = [FAILED]
    older = rig.trigger("a/t")
    rig.wait(after_s)
    newer = rig.trigger("a/t")
    rig.wait(HOUR)
    assert (rig.run(older).coalesced_into, rig.state(newer)) == (newer, "succeeded")
    assert len(rig.run(older).attempts) == 1


def test_retry_makes_a_new_linked_run_and_leaves_the_old_one(rig):
    rig.apply({"a/t": extract()})
    rig.world.outcomes["a/t"] = [FAILED]
    old = rig.trigger("a/t")
    with pytest.raises(Conflict, match="still running"):
        rig.retry(old)
    rig.wait(HOUR)
    new = rig.retry(old)
    rig.wait(HOUR)
    assert (rig.states(), rig.run(new).retry_of) == (["failed:error", "succeeded"], old)
    assert rig.notices() == [("failed", "a/t"), ("recovered", "a/t")]


def suspend(rig):
    """Its next try is at 02:00."""
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "10m"}})
    rig.world.outcomes["a/t"] = [FAILED] * 8
    rig.until("01:45")
    assert rig.states()[-2:] == ["failed:error", "skipped:suspended"]
    assert ("suspended", "a/t") in rig.notices()


def test_a_suspended_task_is_back_soon_after_a_short_outage_of_its_source(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "5m"}})
    rig.world.outcomes["a/t"] = [FAILED] * 6
    rig.until("00:42")
    assert rig.states() == ["failed:error"] * 6 + ["succeeded"] * 2
    assert [cause for cause, _ in rig.notices()][-3:] == ["suspended", "failed", "recovered"]


@pytest.mark.parametrize(
    ("every", "delays_h"), [("3h", [3, 3, 6, 12, 24, 24]), ("24h", [24, 24, 24, 24, 24, 24])]
)
def test_the_delay_between_tries_doubles_from_the_interval_up_to_a_day(rig, every, delays_h):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": every}})
    rig.world.outcomes["a/t"] = [FAILED] * 11
    while len(rig.world.jobs) < 11:
        rig.wait(3 * HOUR)
    tries = [job.created_at for job in rig.world.jobs[4:]]
    assert [(b - a) / HOUR for a, b in pairwise(tries)] == delays_h


@pytest.mark.parametrize("how", ["resume", "run now"])
def test_resuming_or_any_success_lifts_a_suspension(rig, how):
    suspend(rig)
    rig.resume("name", "a/t") if how == "resume" else rig.run_now("a/t")
    rig.until("01:55")
    assert (rig.runs()[-1].trigger, rig.states()[-1]) == ("schedule", "succeeded")


def test_a_task_whose_retries_always_give_way_is_still_suspended(rig):
    rig.apply(
        {"a/t": extract(schedule="s", retries=9, retry_delay="1h")},
        schedules={"s": {"every": "5m"}},
    )
    rig.world.outcomes["a/t"] = [FAILED] * 99
    rig.wait(50 * MINUTE)
    assert ("suspended", "a/t") in rig.notices()


def test_a_task_is_stale_after_two_firings_with_no_success(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "1h"}})
    rig.world.outcomes["a/t"] = [FAILED] * 2
    stale = []
    for when in ("01:30", "02:00:30", "02:30", "03:30"):
        rig.until(when)
        stale.append(is_stale(rig.board(), "a/t"))
    assert stale == [False, False, True, False]


def test_a_job_cancelled_behind_our_back_is_told_of(rig):
    rig.apply({"a/t": extract(retries=2)})
    rig.world.outcomes["a/t"] = [JobState.CANCELLED]
    rig.trigger("a/t")
    rig.wait(HOUR)
    assert (rig.states(), rig.notices()) == (["cancelled:user"], [("failed", "a/t")])


def test_a_task_made_again_under_a_deleted_name_is_not_suspended(rig):
    suspend(rig)
    rig.apply({"a/other": extract()})
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "10m"}})
    rig.until("01:55")
    assert rig.states()[-1] == "succeeded"


def test_starts_with_no_clear_reply_suspend_nothing(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "1h"}})
    rig.world.start_faults["a/t"] = [Unanswered("HTTP 500")] * 18
    rig.until("07:30")
    assert rig.states() == ["failed:start_failed"] * 6 + ["succeeded"]


def test_the_owner_hears_when_a_firing_is_cancelled_along_with_someone_s_own_run(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"daily": "05:00"}})
    rig.pause("name", "a/t")
    own = rig.run_now("a/t")
    rig.until("06:00")
    rig.cancel(own)
    assert "A firing of its schedule" in rig.why(own).sentence
    assert rig.notices() == [("failed", "a/t")]


def test_failures_that_do_some_of_the_work_suspend_nothing(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"every": "10m"}})
    rig.world.outcomes["a/t"] = [FAILED] * 9
    news = rig.world.take_ends
    rig.world.take_ends = lambda: [replace(each, partial=True) for each in news()]
    rig.world.takes_s["a/t"] = 1
    rig.until("01:35")
    assert rig.states() == ["failed:error"] * 9
