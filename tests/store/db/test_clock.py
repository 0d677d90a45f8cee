from types import SimpleNamespace

import pytest
from sqlalchemy import literal

from slotwise.core.model.clock import DAY, ClockChange
from slotwise.store.cluster import lease
from slotwise.store.db.clock import ACCEPT_JUMP_AFTER_S, CalendarClock
from slotwise.store.db.database import Database

EPOCH, YEAR = 1_800_000_000.0, 365 * DAY


@pytest.fixture
def host(monkeypatch, tmp_path):
    """A machine that has been up for `up_s`, and whose clock is wrong by `off_s`."""
    host = SimpleNamespace(up_s=0.0, off_s=0.0, database=Database(f"sqlite:///{tmp_path}/db"))
    clocks = SimpleNamespace(
        monotonic=lambda: host.up_s, time=lambda: EPOCH + host.up_s + host.off_s
    )
    monkeypatch.setattr("slotwise.store.db.database.time", clocks)
    return host


def errors_over(host, seconds, off_s):
    host.off_s, errors = off_s, []
    for _ in range(seconds):
        host.up_s += 1
        errors.append(host.database.now() - EPOCH - host.up_s)
    return errors


@pytest.mark.parametrize("off_s", [YEAR, -YEAR, 60])
def test_a_clock_that_is_wrong_for_a_few_seconds_is_never_believed(host, off_s):
    errors = errors_over(host, 2, 0) + errors_over(host, 4, off_s) + errors_over(host, 60, 0)
    assert set(errors) == {0}
    assert host.database.calendar.take_changes() == [ClockChange(off_s, lasted_s=4)]


def test_a_jump_that_lasts_is_followed_and_a_small_correction_at_once(host):
    assert errors_over(host, 1, 0) + errors_over(host, 1, 2) == [0, 2]
    errors = errors_over(host, 60, -DAY)
    assert errors == [2] * int(ACCEPT_JUMP_AFTER_S) + [-DAY] * (60 - int(ACCEPT_JUMP_AFTER_S))
    assert host.database.calendar.take_changes() == [ClockChange(-DAY - 2)]


def test_a_pause_in_the_middle_of_a_reading_is_no_jump():
    calendar = CalendarClock()
    calendar.note(0, EPOCH, 0)
    calendar.note(10, EPOCH + 10, 100)
    calendar.note(101, EPOCH + 101, 101)
    assert (calendar.at(102), calendar.take_changes()) == (EPOCH + 102, [])


def test_a_lease_from_before_the_clock_was_set_back_still_runs_out(database):
    def set_clock(now):
        database.clock = lambda: literal(now)

    set_clock(EPOCH + YEAR)
    lease.acquire(database, "frozen", "a")
    set_clock(EPOCH)
    lease.shorten_if_overlong(database)
    assert lease.acquire(database, "other", "b") is None
    set_clock(EPOCH + lease.TERM_S)
    assert lease.acquire(database, "other", "b")
