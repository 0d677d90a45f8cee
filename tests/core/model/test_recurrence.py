import random
from datetime import UTC, datetime, time, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from slotwise.core.model.clock import DAY, NEVER
from slotwise.core.model.recurrence import LAST, Cron, Daily, Every, MonthDay, Monthly

GMT = ZoneInfo("UTC")
BERLIN = ZoneInfo("Europe/Berlin")
NEW_YORK = ZoneInfo("America/New_York")

CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14"),
    ("America/New_York", "2027-11-07"),
    ("Australia/Lord_Howe", "2027-04-03"),  # by half an hour
    ("Australia/Lord_Howe", "2027-10-02"),
    ("America/Sao_Paulo", "2018-02-18"),  # at midnight
    ("America/Sao_Paulo", "2018-11-04"),
    ("America/Havana", "2027-11-07"),  # midnight comes twice
    ("America/St_Johns", "2006-10-29"),  # back across midnight
    ("America/Nuuk", "2027-03-28"),  # the day's last hour is skipped
    ("Antarctica/Troll", "2027-10-31"),  # by two hours
    ("Pacific/Apia", "2011-12-30"),  # a whole day is skipped
]


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def times(*typed):
    return frozenset(map(time.fromisoformat, typed))


def between(start, end):
    return time.fromisoformat(start), time.fromisoformat(end)


def walk(pattern, instant, until=NEVER):
    while (instant := pattern.next_after(instant)) <= until:
        yield instant


def coming(pattern, after, count):
    found = islice(walk(pattern, utc(after)), count)
    return [f"{datetime.fromtimestamp(instant, UTC):%m-%d %H:%M}" for instant in found]


def test_a_repeated_time_fires_only_the_first_time_even_when_asked_in_between():
    pattern = Daily(NEW_YORK, times("01:30"))
    assert coming(pattern, "2027-11-07 00:00", 2) == ["11-07 05:30", "11-08 06:30"]
    assert coming(pattern, "2027-11-07 06:00", 1) == ["11-08 06:30"]
    assert pattern.last_until(utc("2027-11-07 06:45")) == utc("2027-11-07 05:30")


@pytest.mark.parametrize(
    "pattern",
    [Daily(NEW_YORK, times("02:30", "02:45")), Cron(NEW_YORK, "30,45 2 * * *")],
)
def test_skipped_times_fire_once_when_the_gap_ends(pattern):
    assert coming(pattern, "2027-03-14 00:00", 2) == ["03-14 07:00", "03-15 06:30"]


@pytest.mark.parametrize("pattern", [Every(BERLIN, 3600), Cron(BERLIN, "0 * * * *")])
def test_hourly_keeps_its_pace_when_the_clock_goes_back(pattern):
    expected = ["10-30 23:00", "10-31 00:00", "10-31 01:00", "10-31 02:00"]
    assert coming(pattern, "2027-10-30 22:59", 4) == expected


def test_a_longer_interval_follows_the_wall_clock():
    expected = ["10-30 22:00", "10-31 00:00", "10-31 03:00", "10-31 05:00"]
    assert coming(Every(BERLIN, 7200), "2027-10-30 21:59", 4) == expected


def test_a_utc_schedule_ignores_clock_changes_elsewhere():
    assert coming(Daily(GMT, times("01:30")), "2027-10-31", 2) == ["10-31 01:30", "11-01 01:30"]


def test_a_time_that_has_passed_today_waits_for_tomorrow():
    assert coming(Daily(GMT, times("05:00")), "2027-06-01 14:00", 1) == ["06-02 05:00"]


@pytest.mark.parametrize("days", [{MonthDay(LAST)}, {MonthDay(31)}, {MonthDay(31), MonthDay(LAST)}])
def test_the_end_of_the_month_follows_its_length(days):
    pattern = Monthly(GMT, times("18:00"), frozenset(days))
    assert coming(pattern, "2028-01-31 18:00", 3) == ["02-29 18:00", "03-31 18:00", "04-30 18:00"]


def test_monthly_takes_the_nth_and_the_last_weekday():
    pattern = Monthly(GMT, times("06:00"), frozenset({MonthDay(1, 0), MonthDay(LAST, 4)}))
    assert coming(pattern, "2027-01-01", 3) == ["01-04 06:00", "01-29 06:00", "02-01 06:00"]


def test_an_interval_starts_afresh_at_midnight():
    expected = ["06-01 14:00", "06-01 21:00", "06-02 00:00"]
    assert coming(Every(GMT, 7 * 3600), "2027-06-01 08:00", 3) == expected


def test_a_window_includes_its_end_and_belongs_to_the_day_it_starts_on():
    fridays = Every(GMT, 3600, between("23:00", "01:00"), frozenset({4}))
    expected = ["01-01 23:00", "01-02 00:00", "01-02 01:00", "01-08 23:00"]
    assert coming(fridays, "2027-01-01", 4) == expected


def test_windows_that_touch_share_one_firing():
    pattern = Every(GMT, 3600, between("08:00", "08:00"))
    assert pattern.count(utc("2027-01-01"), utc("2027-01-03")) == 48


def test_a_skipped_day_fires_once_when_the_gap_ends():
    pattern = Daily(ZoneInfo("Pacific/Apia"), times("05:00"))
    assert coming(pattern, "2011-12-29", 3) == ["12-29 15:00", "12-30 10:00", "12-30 15:00"]


def test_a_month_of_seconds_is_counted_through_a_clock_change():
    assert Every(BERLIN, 1).count(utc("2027-10-15"), utc("2027-11-15")) == 31 * 86400


def test_a_rare_cron_date_is_found_in_both_directions():
    leap_sundays = Cron(GMT, "0 0 29 2 */7")
    assert leap_sundays.next_after(utc("2089-01-01")) == utc("2128-02-29")
    assert leap_sundays.last_until(utc("2128-01-01")) == utc("2088-02-29")


@pytest.mark.parametrize(
    "build",
    [
        lambda: Cron(GMT, "0 0 30 2 *"),
        lambda: Cron(GMT, "0 0 */31 2 mon#2"),
        lambda: Daily(GMT, frozenset()),
        lambda: Every(GMT, 60, weekdays=frozenset()),
        lambda: Monthly(GMT, times("05:00"), frozenset()),
    ],
)
def test_a_pattern_that_never_fires_is_refused(build):
    with pytest.raises(ValueError, match="never"):
        build()


def test_equal_patterns_are_one_key():
    patterns = {Cron(zone, "0 5 * * *") for zone in (GMT, GMT, BERLIN)}
    assert len(patterns | {Every(GMT, 60), Every(GMT, 60)}) == 3


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        (Every(GMT, 3600), "every hour"),
        (
            Every(GMT, 5400, between("08:00", "18:00"), frozenset(range(5))),
            "every 90 minutes from 08:00 to 18:00, Monday to Friday",
        ),
        (Daily(GMT, times("18:00", "06:00")), "daily at 06:00 and 18:00"),
        (Daily(GMT, times("02:00"), frozenset({0, 6})), "on Mondays and Sundays at 02:00"),
        (
            Monthly(GMT, times("18:00"), frozenset({MonthDay(1, 0), MonthDay(LAST), MonthDay(15)})),
            "monthly on day 15, the last day and the first Monday at 18:00",
        ),
        (Cron(GMT, "10 3 * * *"), "at 03:10 every day"),
    ],
)
def test_a_pattern_describes_itself(pattern, words):
    assert pattern.describe() == words


def random_patterns(rng, zone):
    def a_time():
        return time(rng.choice([0, 0, 1, 2, 3, 12, 23]), rng.choice([0, 0, 15, 30, 59]))

    some_times = frozenset(a_time() for _ in range(3))
    weekdays = frozenset(rng.sample(range(7), rng.choice([3, 7])))
    interval_s = rng.choice([900, 1501, 3600, 3601, 5400, 7200, 86400])
    return [
        Every(zone, interval_s, rng.choice([None, (a_time(), a_time())]), weekdays),
        Daily(zone, some_times, weekdays),
        Monthly(zone, some_times, frozenset(MonthDay(day) for day in rng.sample(range(1, 32), 20))),
        Cron(zone, f"{rng.choice(['*/20', '0', '15,59'])} {rng.choice(['*', '0-3', '23'])} * * *"),
    ]


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
def test_next_last_and_count_agree_around_a_clock_change(zone, day):
    rng = random.Random(zone + day)
    start, end = utc(day) - 2 * DAY, utc(day) + 3 * DAY
    for pattern in (it for _ in range(8) for it in random_patterns(rng, ZoneInfo(zone))):
        firings = list(walk(pattern, start, end))
        assert pattern.count(start, end) == len(firings), pattern
        for earlier, later in pairwise(firings):
            inside = rng.uniform(earlier, later - 0.5)
            assert pattern.last_until(later) == pattern.next_after(inside) == later, pattern
            assert pattern.last_until(inside) == earlier, pattern
        for _ in range(5):
            after, until = sorted(rng.choice([rng.uniform(start, end), *firings]) for _ in "ab")
            assert pattern.count(after, until) == sum(after < it <= until for it in firings)


@pytest.mark.parametrize(("zone_name", "day"), CLOCK_CHANGES)
def test_a_daily_time_fires_when_a_watched_clock_first_reaches_it(zone_name, day):
    zone, start = ZoneInfo(zone_name), int(utc(day) - 2 * DAY)
    minutes = range(start, start + 4 * 86400, 60)
    walls = [datetime.fromtimestamp(it, zone).replace(tzinfo=None) for it in minutes]
    for at in times("00:00", "00:30", "01:45", "02:00", "02:15", "23:30"):
        expected = set()
        for days in range(7):
            wanted = datetime.combine(walls[0].date() + timedelta(days), at)
            reached = (it for it, wall in zip(minutes, walls, strict=True) if wall >= wanted)
            expected.add(next(reached, start))
        found = walk(Daily(zone, frozenset({at})), start, minutes[-1])
        assert list(found) == sorted(expected - {start})


@pytest.mark.parametrize(
    "expression", ["10 3 */2 * *", "*/30 1-3 * * *", "30 2 1 * sun", "0 0 L * *", "0 6 * * 5L"]
)
@pytest.mark.parametrize("after", ["2027-03-12", "2027-11-05"])
def test_cron_keeps_its_own_meaning(expression, after):
    theirs = CronSim(expression, datetime.fromtimestamp(utc(after), NEW_YORK))
    ours = walk(Cron(NEW_YORK, expression), utc(after))
    assert list(islice(ours, 30)) == [it.timestamp() for it in islice(theirs, 30)]


@pytest.mark.parametrize(("zone_name", "day"), CLOCK_CHANGES)
def test_a_wildcard_cron_fires_whenever_a_watched_clock_shows_its_minute(zone_name, day):
    zone, start = ZoneInfo(zone_name), int(utc(day) - 2 * DAY)
    minutes = range(start + 60, start + 4 * 86400, 60)
    shown = [it for it in minutes if datetime.fromtimestamp(it, zone).minute in (0, 20)]
    assert list(walk(Cron(zone, "0,20 * * * *"), start, minutes[-1])) == shown
