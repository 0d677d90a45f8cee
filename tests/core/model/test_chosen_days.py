"""Expected dates are read off printed calendars and official announcements."""

import random
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from slotwise.config.calendars import CalendarSpec
from slotwise.config.schedules import ScheduleSpec
from slotwise.core.model.calendars import Calendar
from slotwise.core.model.chosen_days import OnBusinessDays, Roll, coming, crossing, days_off
from slotwise.core.model.clock import DAY, NEVER
from slotwise.core.model.recurrence import Daily

US = {"country": "US"}
# Sunday 31 January 2027, and then 4, 4 and 5 weeks, four times over.
FOUR_FOUR_FIVE = (
    "2027-01-31, 2027-02-28, 2027-03-28, 2027-05-02, 2027-05-30, 2027-06-27, 2027-08-01, "
    "2027-08-29, 2027-09-26, 2027-10-31, 2027-11-28, 2027-12-26, 2028-01-30"
)


def pattern(calendar, **keys):
    calendars = {"c": CalendarSpec.model_validate(calendar or {}).resolved("c")}
    named = {} if calendar is None else {"calendar": "c"}
    return ScheduleSpec.model_validate(keys | named).pattern("UTC", calendars)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("UTC")).timestamp()


def shown(recurrence, after, count, layout="%m-%d"):
    firings, _ = coming(recurrence, at(after), count)
    return " ".join(datetime.fromtimestamp(it, recurrence.zone).strftime(layout) for it in firings)


DAILY, FIRST = {"daily": "05:00"}, {"monthly": "05:00", "days": 1}


@pytest.mark.parametrize(
    ("calendar", "keys", "after", "expected"),
    [
        # 1 January 2028 is a Saturday, so it is observed in 2027. The NYSE does not observe it.
        (US, DAILY, "2027-12-29", "12-29 12-30 01-03"),
        ({"market": "NYSE"}, DAILY, "2027-12-29", "12-29 12-30 12-31 01-03"),
        (US, FIRST, "2027-12-02", "01-03 02-01"),
        (US, FIRST | {"roll": "previous"}, "2027-12-02", "12-30 02-01"),
        (US, FIRST | {"roll": "skip"}, "2027-12-02", "02-01"),
        (US, {"monthly": "05:00", "days": "last"}, "2027-12-02", "01-03 01-31"),
        (US, {"monthly": "05:00", "days": ["last", 1, 2]}, "2027-12-03", "01-03 01-31"),
        (US, {"weekly": "05:00", "days": "mon"}, "2027-05-20", "05-24 06-07"),
        (US, {"weekly": "05:00", "days": "mon", "roll": "next"}, "2027-05-20", "05-24 06-01"),
        (US, {"cron": "0 5 4 7 *", "roll": "next"}, "2027-01-01", "07-06 07-05"),
        (US, {"every": "12h"}, "2027-07-02T06:00", "07-02 07-06 07-06"),
        # The summer bank holiday is on August's first Monday in Scotland, and its last in England.
        ({"country": "UK", "subdivision": "Scotland"}, DAILY, "2027-07-30", "07-30 08-03"),
        ({"country": "UK", "subdivision": "England"}, DAILY, "2027-08-27", "08-27 08-31"),
        # 7 January 2027 is a Thursday.
        ({"country": "SA"}, DAILY, "2027-01-07", "01-07 01-10 01-11"),
        ({"weekend": ["fri", "sat"]}, DAILY, "2027-01-07", "01-07 01-10 01-11"),
        ({"country": "SA", "weekend": "sat-sun"}, DAILY, "2027-01-07", "01-07 01-08 01-11"),
        ({"weekend": "none"}, DAILY, "2027-01-08", "01-08 01-09 01-10"),
        # The Emirates moved their weekend on 1 January 2022.
        ({"country": "AE"}, DAILY, "2021-12-23", "12-23 12-26"),
        ({"country": "AE"}, DAILY, "2022-01-06", "01-06 01-07 01-10"),
        # China was off from 28 January to 4 February 2025, and worked on a Sunday and a Saturday.
        ({"country": "CN"}, DAILY, "2025-01-24", "01-24 01-26 01-27 02-05 02-06 02-07 02-08 02-10"),
        ({"country": "CN", "weekend": "sat-sun"}, DAILY, "2025-01-24", "01-24 01-26"),
        ({"country": "CN", "holidays": "2025-01-26"}, DAILY, "2025-01-24", "01-24 01-27"),
        (US | {"workdays": "2027-07-05, 2027-07-03"}, DAILY, "2027-07-02", "07-02 07-03 07-05"),
        (
            US,
            {"monthly": "06:00", "business_days": [3, "last", -2]},
            "2027-12-01",
            "12-03 12-29 12-30 01-05 01-28 01-31",
        ),
        (US, {"monthly": "06:00", "business_days": [31, -31]}, "2027-02-01", "02-01 02-26 03-01"),
        (
            US | {"periods": FOUR_FOUR_FIVE},
            {"monthly": "06:00", "business_days": "last"},
            "2026-06-01",
            "02-26 03-26 04-30 05-28 06-25 07-30 08-27 09-24 10-29 11-26 12-23 01-28",
        ),
        (
            US | {"periods": FOUR_FOUR_FIVE},
            {"monthly": "06:00", "business_days": 1},
            "2026-06-01",
            "02-01 03-01 03-29 05-03 06-01 06-28 08-02 08-30 09-27 11-01 11-29 12-27 01-31",
        ),
        (None, DAILY | {"dates": "2027-07-04, 2031-03-01"}, "2027-01-01", "07-04 03-01"),
        (US, DAILY | {"dates": "2027-12-31", "roll": "next"}, "2028-01-01", "01-03"),
    ],
)
def test_it_fires_on_the_days_worked_out_by_hand(calendar, keys, after, expected):
    assert shown(pattern(calendar, **keys), after, len(expected.split())) == expected


def test_a_moved_firing_keeps_its_time_of_day_across_a_clock_change():
    # The clocks go forward at 02:00 on Sunday 14 March 2027, and back on Sunday 7 November.
    keys = {"timezone": "America/New_York", "roll": "next"}
    spring = pattern(US, monthly="02:30", days=14, **keys)
    assert spring.next_after(at("2027-03-01")) == at("2027-03-15T06:30")
    onto_sunday = pattern({"weekend": "fri-sat"}, cron="30 1 5,6 11 *", **keys)
    assert onto_sunday.next_after(at("2027-11-01")) == at("2027-11-07T05:30")
    assert onto_sunday.count(at("2027-11-01"), at("2027-12-01")) == 1


def test_a_window_past_midnight_belongs_to_the_day_on_which_it_opens():
    late = pattern({}, every="2h", between="22:00-02:00")
    assert shown(late, "2027-01-08T12:00", 4, "%a %H") == "Fri 22 Sat 00 Sat 02 Mon 22"


def described(recurrence, after, until):
    return [f"{it.day} {it.describe()}" for it in days_off(recurrence, at(after), at(until))]


def test_each_day_off_is_given_with_its_name_and_what_it_does():
    assert described(pattern(US, **DAILY), "2027-07-03T06:00", "2027-07-07") == [
        "2027-07-04 skipped, for Independence Day",
        "2027-07-05 skipped, for Independence Day (observed)",
    ]
    moved = ["2027-05-01 moved to Mon 2027-05-03, for the weekend"]
    assert described(pattern(US, **FIRST), "2027-05-01", "2027-05-02") == moved
    assert described(pattern(US, **FIRST), "2027-05-03", "2027-05-04") == moved
    assert described(pattern(US, **FIRST), "2027-05-04", "2027-05-30") == []
    third = pattern(US, monthly="05:00", business_days=3)
    assert described(third, "2026-12-10", "2027-03-01") == [
        "2027-01-01 not counted, for New Year's Day"
    ]


@pytest.mark.parametrize(
    ("calendar", "keys", "last"),
    [
        (None, DAILY | {"dates": "2026-03-02"}, "2026-03-02T05:00"),
        (US, DAILY | {"dates": "2026-03-01", "roll": "next"}, "2026-03-02T05:00"),
        ({"periods": "2026-01-01, 2026-02-01"}, DAILY | {"business_days": -1}, "2026-01-30T05:00"),
        ({"weekend": "mon-sun", "workdays": "2026-03-02"}, FIRST, "2026-03-02T05:00"),
        ({"country": "IN"}, {"weekly": "05:00", "days": "sun"}, None),
    ],
)
def test_a_pattern_may_never_fire_again(calendar, keys, last):
    ended, now = pattern(calendar, **keys), at("2027-01-01")
    assert ended.next_after(now) == NEVER
    assert ended.last_until(now) == (at(last) if last else -NEVER)
    assert ended.count(now, now + 4000 * DAY) == 0
    assert coming(ended, now, 3)[0] == []


def test_equal_definitions_are_equal_whatever_they_have_worked_out():
    one, other = (pattern({"country": it}, **FIRST) for it in ("DE", "Germany"))
    one.next_after(at("2027-01-01"))
    assert {one} == {other}
    assert one != pattern({"country": "DE", "holidays": "2027-03-01"}, **FIRST)


PLAIN = (
    {"daily": ["02:30", "23:59"]},
    {"weekly": "00:00", "days": ["sat", "mon", "wed"]},
    {"monthly": "01:30", "days": [1, 15, "last"]},
    {"every": "5h", "between": "20:00-20:00", "days": "fri-sun"},
    {"every": "1h", "between": "22:00-03:00"},
    {"cron": "30 1,2 1-3,31 * *"},
)


@pytest.mark.parametrize("seed", range(54))
def test_searching_and_counting_agree_with_moving_each_day_in_turn(seed):
    chance, start = random.Random(seed), date(2027, 9, 1)
    days = [start + timedelta(days=ahead) for ahead in range(240)]
    weekend = chance.sample(["mon", "fri", "sat", "sun"], 2)
    listed = chance.sample(days, 60)
    off = {day for day in days if f"{day:%a}".lower() in weekend or day in listed}
    zone = chance.choice(["America/New_York", "Australia/Lord_Howe", "America/Santiago"])
    keys, roll = PLAIN[seed % 6] | {"timezone": zone}, ("skip", "next", "previous")[seed // 6 % 3]
    plain = pattern(None, **keys)
    rolled = pattern({"weekend": weekend, "holidays": list(map(str, listed))}, roll=roll, **keys)

    firings = set()
    for day in filter(plain.falls_on, days):
        while day in off and roll != "skip":
            day += timedelta(days=1 if roll == "next" else -1)
        firings.update(() if day in off else plain.times_on(day))
    inner = [it for it in firings if at("2027-10-01") < it < at("2028-03-20")]
    for _ in range(20):
        after, until = sorted(chance.choice(inner) + chance.choice([-1, 0, 9000]) for _ in "ab")
        assert rolled.count(after, until) == sum(after < it <= until for it in firings)
        if later := [it for it in inner if it > after]:
            assert rolled.next_after(after) == min(later)
        if earlier := [it for it in inner if it <= until]:
            assert rolled.last_until(until) == max(earlier)


@pytest.mark.parametrize(("day", "is_crossing"), [(8, False), (10, True), (12, False), (14, False)])
def test_a_change_over_loses_or_doubles_only_a_firing_that_is_moved_across_it(day, is_crossing):
    saturdays = Daily(ZoneInfo("UTC"), frozenset({time(5)}), frozenset({5}))
    mondays = OnBusinessDays(saturdays, Calendar("c"), Roll.NEXT)
    now = datetime(2027, 1, day, tzinfo=UTC).timestamp()
    back, forth = crossing(mondays, saturdays, now), crossing(saturdays, mondays, now)
    assert (back is not None, forth is not None) == (is_crossing, is_crossing)
    assert not is_crossing or (back.is_lost and not forth.is_lost)
