from zoneinfo import ZoneInfo

from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.services.freshness.delay import by_day
from tests.support.rig import at

UTC, NOW = ZoneInfo("UTC"), at("12:00")


def refresh(since, until):
    return RefreshRecord("s", until - 1, until, since)


def test_a_day_has_its_longest_delay_and_counts_every_refresh():
    records = [refresh(at("04:00"), at(it)) for it in ("04:10", "04:20", "05:00")]
    delays = by_day([*records, refresh(None, at("06:00"))], None, NOW, UTC)
    assert [(it.longest_s, it.refreshes) for it in delays.days[-2:]] == [(0, 0), (HOUR, 4)]
    assert (delays.usual_s, delays.ongoing_s) == (HOUR, None)


def test_a_delay_grows_on_each_day_that_it_lasts():
    delays = by_day([refresh(NOW - 3 * DAY, at("00:00") - DAY)], NOW - DAY, NOW, UTC)
    days = [(it.longest_s / HOUR, it.is_ongoing) for it in delays.days[-5:]]
    assert days == [(0, False), (12, False), (36, False), (12, True), (24, True)]
    assert (delays.usual_s, delays.ongoing_s) == (DAY, DAY)


def test_a_delay_from_before_the_first_day_counts_in_full():
    old = refresh(NOW - 50 * DAY, NOW - 30 * DAY)
    delays = by_day([old], NOW - 40 * DAY, NOW, UTC)
    assert (delays.days[0].longest_s, delays.longest_s) == (11.5 * DAY, 40 * DAY)
    assert (delays.refreshes, delays.usual_s) == (0, None)


def test_days_are_the_viewers_even_when_the_clocks_change():
    since, now = at("2027-03-27 23:00"), at("2027-03-29 10:00")  # from midnight in Berlin
    days = by_day([], since, now, ZoneInfo("Europe/Berlin")).days[-3:]
    assert [(it.day.day, it.longest_s / HOUR) for it in days] == [(27, 0), (28, 23), (29, 35)]
