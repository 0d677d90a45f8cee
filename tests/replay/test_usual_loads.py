from datetime import UTC, datetime
from random import Random
from zoneinfo import ZoneInfo

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.loads import LoadStatus
from slotwise.replay.usual_loads import MAX_LOADS, expected_loads, find_habit

MONDAY = datetime(2026, 3, 2, tzinfo=UTC).timestamp()


def at(day, clock):
    hours, minutes = clock.split(":")
    return MONDAY + day * DAY + int(hours) * HOUR + int(minutes) * MINUTE


def on(days, *clocks):
    return [at(day, clock) for day in days for clock in clocks]


def expected(heard, now, days=1, zone=UTC, **status):
    status = LoadStatus(heard_at=heard[-1] if heard else None, **status)
    found = expected_loads(find_habit(heard, now, zone), status, now, now + days * DAY)
    return [f"{datetime.fromtimestamp(it, UTC):%a %H:%M}" for it in found]


def test_a_daily_table_is_expected_at_its_median_time_whatever_one_odd_day_did():
    heard = [at(0, "04:00"), at(1, "04:20"), at(2, "11:00"), at(3, "04:10"), at(4, "03:50")]
    assert expected(heard, at(4, "12:00"), days=2) == ["Sat 04:10", "Sun 04:10"]


def test_a_weekday_table_is_not_expected_at_the_weekend_but_is_on_a_day_it_once_missed():
    heard = on([0, 1, 2, 3, 4, 8, 9, 10, 11], "06:00")
    assert expected(heard, at(11, "12:00"), days=3) == ["Mon 06:00"]


def test_a_weekly_table_needs_three_weeks():
    assert expected(on([3, 10], "17:00"), at(14, "00:00"), days=7) == []
    assert expected(on([3, 10, 17], "17:00"), at(21, "00:00"), days=7) == ["Thu 17:00"]


def test_each_of_a_days_loads_has_its_own_time_and_a_quick_repeat_has_none():
    heard = sorted([*on(range(5), "04:00", "04:05", "16:00", "19:00"), at(2, "11:00")])
    assert expected(heard, at(4, "20:00")) == ["Sat 04:00", "Sat 16:00", "Sat 19:00"]


def test_loads_on_either_side_of_midnight_are_one_habit():
    heard = [at(0, "23:50"), at(2, "00:10"), at(2, "23:40"), at(4, "00:20"), at(5, "00:05")]
    assert expected(heard, at(5, "12:00")) == ["Sun 00:05"]


def test_the_usual_time_follows_the_clocks_change():
    berlin = ZoneInfo("Europe/Berlin")  # its clocks go forward on day 27
    found = expected(on(range(26), "04:00"), at(25, "12:00"), days=2, zone=berlin)
    assert found == ["Sat 04:00", "Sun 03:00"]


def test_a_stream_is_expected_to_go_on_until_it_stops():
    heard = [MONDAY + n * MINUTE for n in range(MAX_LOADS)]
    assert 95 <= len(expected(heard, heard[-1] + 30)) <= 96
    assert expected(heard, heard[-1] + 2 * HOUR) == []


@pytest.mark.parametrize("heard", [[], on([0, 1], "04:00"), on([1], "01:00", "02:00", "03:00")])
def test_nothing_is_expected_of_a_short_history(heard):
    assert expected(heard, at(2, "00:00")) == []


def test_little_is_expected_of_tables_that_are_loaded_at_random():
    chance = Random(1)
    tables = [sorted(MONDAY + chance.uniform(0, 28 * DAY) for _ in range(20)) for _ in range(100)]
    assert sum(bool(expected(it, at(28, "00:00"), days=7)) for it in tables) <= 10


def test_a_table_that_has_missed_three_days_is_no_longer_expected():
    heard = on(range(14), "04:00")
    assert expected(heard, at(15, "20:00")) == ["Wed 04:00"]
    assert expected(heard, at(16, "20:00")) == []


def test_a_load_that_came_early_is_not_expected_again():
    assert expected([*on(range(5), "06:00"), at(5, "02:00")], at(5, "03:00"), 1.5) == ["Sun 06:00"]
    weekly = [*on([3, 10, 17], "17:00"), at(23, "17:00")]
    assert expected(weekly, at(24, "00:00"), days=8) == ["Thu 17:00"]


def test_an_overdue_load_is_given_half_as_long_again_and_in_the_end_is_taken_as_missed():
    heard = on(range(5), "04:00")
    assert expected(heard, at(5, "06:00")) == ["Sat 07:00", "Sun 04:00"]
    assert expected(heard, at(5, "10:00")) == ["Sun 04:00"]
    assert expected(heard, at(5, "06:00"), failed_since=at(5, "04:00")) == ["Sun 04:00"]


def test_a_load_under_way_is_expected_once_even_of_a_new_table():
    heard, since = on(range(5), "04:00"), at(5, "03:00")
    assert expected(heard, at(5, "03:30"), 0.5, under_way_since=since) == ["Sat 04:00"]
    assert expected(heard, at(5, "05:00"), 0.5, under_way_since=since) == ["Sat 06:00"]
    assert expected([], at(5, "03:20"), under_way_since=since) == ["Sat 03:30"]
    assert expected([], at(5, "08:50"), under_way_since=since) == ["Sat 08:59"]  # or it has failed
