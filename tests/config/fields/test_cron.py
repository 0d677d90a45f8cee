"""Cron patterns as other schedulers write them."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.fields.model import validate_as
from slotwise.config.schedules import ScheduleSpec
from slotwise.core.model.recurrence import Cron

START = datetime(2027, 1, 1, tzinfo=UTC).timestamp()


def spec(pattern):
    return validate_as(ScheduleSpec, {"cron": pattern})


def firings(pattern, count=60):
    instant = START
    return [instant := pattern.next_after(instant) for _ in range(count)]


def test_a_weekend_fires_on_saturdays_and_sundays():
    found = firings(spec("0 8 * * SAT-SUN").pattern(), 3)
    shown = [f"{datetime.fromtimestamp(each, UTC):%a %d %H:%M}" for each in found]
    assert shown == ["Sat 02 08:00", "Sun 03 08:00", "Sat 09 08:00"]


@pytest.mark.parametrize(
    ("typed", "debian"),
    [
        ("0 8 * * MON-SUN", "0 8 * * *"),
        ("0 8 * * 5-1", "0 8 * * 5,6,0,1"),
        ("0 8 * * 6-0", "0 8 * * 6,0"),
        ("0 8 * * 7-2", "0 8 * * 0,1,2"),
        ("0 8 * * 7-0", "0 8 * * 0"),
        ("0 8 * * 6-7", "0 8 * * 6,0"),
        ("0 8 * * 7#2", "0 8 * * 0#2"),
        ("0 8 * * 7L", "0 8 * * 0L"),
        ("0 8 * * fri-tue/2", "0 8 * * 5,0,2"),
        ("0 8 13 * sat-sun", "0 8 13 * 6,0"),
        ("58-1 22-2 * * *", "58,59,0,1 22,23,0,1,2 * * *"),
        ("0 23-5/2 * * *", "0 23,1,3,5 * * *"),
        ("0 8 30-2 NOV-FEB *", "0 8 30,31,1,2 11,12,1,2 *"),
        ("0 8 * January,Sept Monday-Thurs", "0 8 * 1,9 1-4"),
        ("0 8, 12 * * Mon–Fri", "0 8,12 * * 1-5"),
        ("0 8 * * Mon..Fri", "0 8 * * 1-5"),
        ("/15 8 * * *", "0,15,30,45 8 * * *"),
        ("0 8 ? * MON", "0 8 * * 1"),
        ("0 8 ? * 0,3", "0 8 * * 0,3"),
        ("0 8 15 * ?", "0 8 15 * *"),
        ("0 8 last * *", "0 8 L * *"),
        ("0 8 ? * FRIL", "0 8 * * 5L"),
        ("0 8 * * L5", "0 8 * * 5L"),
        ("0 8 ? * fri#-1", "0 8 * * 5L"),
        ("0 8 ? * Monday#2", "0 8 * * 1#2"),
        ("0 15 10 ? * MON-FRI", "15 10 * * 1-5"),
        ("0 15 10 * * MON-FRI", "15 10 * * 1-5"),
        ("0 15 10 1/1 * ? *", "15 10 * * *"),
        ("cron(15 10 * * ? *)", "15 10 * * *"),
        ("@minutely", "* * * * *"),
    ],
)
def test_a_spelling_with_one_meaning_is_taken(typed, debian):
    stored = spec(typed).body()
    assert spec(stored["cron"]).body() == stored
    assert firings(spec(stored["cron"]).pattern()) == firings(Cron(ZoneInfo("UTC"), debian))


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("0 8 ? * 2-6", "1 is Sunday in Quartz and AWS, and Monday in cron"),
        ("0 0 8 ? * 6L", "1 is Sunday in Quartz"),
        ("0 0 8 * * *", "Leave out seconds, a year and a command"),
        ("0 8 * * * /bin/backup", "Leave out seconds, a year and a command"),
        ("30 0 8 * * ?", "second 0 only"),
        ("0 8 * * ? 2028", 'the year "2028"'),
        ("0 8 28-4/2 * *", "months differ in length"),
        ("H/15 * * * *", "for the scheduler to pick"),
        ("0~30 8 * * *", "for the scheduler to pick"),
        ("? 8 * * *", '"?" is not a valid minute'),
        ("0 8,24 * * *", '"24" is not a valid hour. Use 0 to 23.'),
        ("0 8 * * L", '"l" is not a valid weekday'),
        ("0 8 15W * ?", "the nearest weekday is not supported"),
        ("0 8 L-2 * ?", "counting back from the last day is not supported"),
        ("0 8 30 feb *", "never comes"),
        ("@reboot", "names no time"),
        ("@every 5m", "Use the key `every`"),
        ("CRON_TZ=Asia/Tokyo 0 8 * * *", "the schedule's `timezone`"),
    ],
)
def test_any_other_is_refused_with_its_cause(typed, words):
    with pytest.raises(ConfigError) as refused:
        spec(typed)
    assert words in str(refused.value)


def test_a_pattern_in_debians_own_spelling_is_stored_as_it_is():
    rng, kept = random.Random(1), 0
    usual = ["*", "*/2", "1", "7", "07", "1-7", "7-7", "1-07", "2/3", "1-5/2", "3,1"]
    days = ["l", "lw", "l/2", "1,l"]
    weekdays = ["0-7", "sun-sun", "sun-7", "sat-7/2", "mon/2", "7l", "05l", "7#2", "mon#1,5l"]
    for _ in range(400):
        extras = ([], [], days, ["jul", "feb-may"], weekdays)
        pattern = " ".join(rng.choice(usual + extra) for extra in extras)
        try:
            Cron(ZoneInfo("UTC"), pattern)
        except ValueError:
            continue
        kept += 1
        assert spec(pattern).cron == pattern
    assert kept > 300
