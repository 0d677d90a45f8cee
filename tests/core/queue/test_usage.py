from zoneinfo import ZoneInfo

import pytest

from slotwise.core.model.clock import DAY, HOUR, NEVER
from slotwise.core.model.setup import Limits, SiteLimits
from slotwise.core.queue.usage import WARNING_SHARE, Usage
from tests.support.runs import waiting_run


def limits(daily_hours, zone="UTC"):
    return Limits(SiteLimits(daily_hours=daily_hours), reset_zone=ZoneInfo(zone))


def marks_until(usage, now, until):
    marks = []
    while (now := max(now, usage.next_review_at())) <= until:
        marks += [(pytest.approx(now / HOUR), mark) for _, mark in usage.review(now)]
    return marks


def test_time_counts_as_it_passes_and_is_split_at_the_zones_midnight():
    usage, run = Usage(limits(10, "Asia/Kolkata")), waiting_run("a/t")  # midnight: 18:30 UTC
    usage.start_meter(run, 17 * HOUR)
    assert usage.since_reset_s("a", 18 * HOUR) == HOUR
    usage.stop_meter(run, 19 * HOUR)
    assert usage.since_reset_s("a", 20 * HOUR) == 0.5 * HOUR
    assert usage.last_day_s("a", 20 * HOUR) == sum(usage.unsaved_s.values()) == 2 * HOUR
    assert usage.last_day_s("a", DAY + 18 * HOUR) == HOUR


def test_a_review_falls_exactly_when_the_running_jobs_pass_each_mark():
    usage = Usage(limits(10))
    for name in ("a/one", "a/two"):
        usage.start_meter(waiting_run(name), 0)
    assert marks_until(usage, 0, 23 * HOUR) == [(4.5, WARNING_SHARE), (5, 1)]
    assert [usage.is_spent("a", now) for now in (DAY - 1, DAY)] == [True, False]
    assert not usage.is_spent("b", DAY - 1)


def test_a_raised_limit_frees_a_spent_site():
    usage, run = Usage(limits(1)), waiting_run("a/t")
    usage.start_meter(run, 0)
    usage.stop_meter(run, HOUR)
    assert marks_until(usage, HOUR, HOUR) == [(1, 1)]
    usage.set_limits(limits(2))
    assert marks_until(usage, HOUR, DAY) == []
    assert not usage.is_spent("a", HOUR)


def test_a_site_with_no_limit_needs_no_review_and_old_time_is_forgotten():
    usage, run = Usage(limits(None)), waiting_run("a/t")
    for day in range(30):
        usage.start_meter(run, day * DAY)
        usage.stop_meter(run, (day + 1) * DAY)
    assert usage.next_review_at() == NEVER
    assert min(usage.buckets["a"]) >= 27 * DAY
    assert usage.last_day_s("a", 30 * DAY) == DAY
