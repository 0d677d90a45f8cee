"""The clock jumps, while a node leads or while none does."""

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE, ClockChange
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Throttled, Unanswered
from slotwise.store.accounts import sign_in_tries
from slotwise.store.backups import records
from slotwise.store.cluster import lease
from tests.support.rig import at, extract, tableau

YEAR = 365 * DAY
MINUTELY = {"s": {"every": "1m"}}


@pytest.fixture(params=["watched", "unwatched"])
def set_clock(request, rig):
    def jump(by_s):
        lease.renew(rig.database, rig.term)
        rig.set_clock(by_s)
        if by_s < 0:  # which must not hide the jump from the next leader
            lease.renew(rig.database, rig.term)
        rig.settle() if request.param == "watched" else rig.restart()

    return jump


def fire_minutely(rig):
    rig.apply({"a/t": extract(schedule="s")}, schedules=MINUTELY)
    rig.world.takes_s["a/t"] = 1


def test_firing_resumes_within_a_minute_of_a_clock_a_year_ahead_being_put_right(rig, set_clock):
    fire_minutely(rig)
    rig.until("00:02:10")
    for _ in range(2):
        set_clock(YEAR)
        rig.wait(4)
        set_clock(-YEAR)
    rig.until("00:03:05")
    last = rig.runs()[-1]
    assert (last.status, last.due_at) == ("succeeded", pytest.approx(at("00:03"), abs=1e-6))
    assert "set back by 365d" in rig.notice_details("clock_jumped")[-1]


def test_a_clock_that_is_set_back_by_minutes_repeats_no_firing(rig, set_clock):
    fire_minutely(rig)
    rig.until("01:00:10")
    set_clock(-10 * MINUTE)
    rig.until("01:02:10")
    assert [run.due_at for run in rig.runs()] == [at("00:00") + n * MINUTE for n in range(1, 63)]
    assert "not repeated" in rig.notice_details("clock_jumped")[0]


@pytest.mark.parametrize("by_s", [-10 * MINUTE, -YEAR])
def test_timeouts_and_delays_hold_however_far_the_clock_is_set_back(rig, set_clock, by_s):
    tasks = {
        "a/hung": extract(timeout="10m"),
        "a/retried": extract(retries=1, retry_delay="7m"),
        "b/throttled": extract(),
    }
    rig.apply(tasks)
    rig.world.takes_s["a/hung"], rig.world.outcomes["a/retried"] = DAY, [JobState.FAILED]
    rig.world.start_faults["b/throttled"] = [Throttled("429", 8 * MINUTE)]
    rig.trigger(*tasks)
    rig.wait(5 * MINUTE)
    set_clock(by_s)
    rig.wait(2 * MINUTE)
    assert rig.states() == ["running", "queued:retry_wait", "queued:throttled"]
    rig.wait(4 * MINUTE)
    assert rig.states() == ["failed:timeout", "succeeded", "succeeded"]
    assert (rig.run(1).duration_s, rig.run(3).started_at - rig.run(3).queued_at) == (600, 480)


def test_a_jump_forward_times_nothing_out_and_uses_no_hours(rig):
    limited = tableau(slots=1, limits={"default": {"daily_hours": 1}})
    rig.apply({"a/t": extract(timeout="10m"), "a/next": extract()}, prod=limited)
    rig.trigger("a/t", "a/next")
    rig.set_clock(YEAR)
    rig.settle()
    rig.wait(5 * MINUTE)
    assert (rig.states(), rig.used_s("a")) == (["succeeded"] * 2, 2 * MINUTE)
    rig.set_clock(-YEAR)
    rig.settle()
    assert rig.used_s("a") == 0


def test_a_start_in_doubt_is_not_sent_again_after_a_jump_of_unknown_size(rig):
    rig.apply({"a/t": extract()})
    rig.world.start_faults["a/t"] = [Unanswered("timed out")]
    run_id = rig.trigger("a/t")
    rig.set_clock(-HOUR)
    rig.restart()
    rig.wait(5 * MINUTE)
    assert (rig.state(run_id), rig.world.started()) == ("lost", [])


def test_backups_and_sign_ins_do_not_wait_for_a_year(rig, set_clock):
    set_clock(YEAR)
    with rig.database.write() as transaction:
        records.save_housekeeping_result(
            transaction, records.HousekeepingResult("backup", rig.now, True, "")
        )
        sign_in_tries.record_try(transaction, ["ann"], rig.now, 0.0)
    set_clock(-YEAR)
    with rig.database.read() as connection:
        assert records.last_housekeeping_result(connection, "backup").at == rig.now
        assert sign_in_tries.recent_tries(connection, "ann", 0.0) == [rig.now]


def test_the_admins_hear_of_a_clock_that_was_wrong_only_briefly(rig):
    rig.engine.step(rig.now, (), [ClockChange(YEAR, lasted_s=4)])
    assert rig.notice_details("clock_jumped")[0].startswith("The clock was 365d ahead for 4s")


def test_a_clock_that_was_far_behind_repeats_no_firing_once_it_is_put_right(rig, set_clock):
    rig.apply({"a/t": extract(schedule="s")}, schedules={"s": {"daily": "05:00"}})
    rig.until("05:20")
    set_clock(-YEAR)
    rig.wait(40)
    set_clock(YEAR)
    rig.wait(DAY)
    assert rig.states() == ["succeeded"] * 2
