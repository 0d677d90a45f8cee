import pytest

from slotwise.config.errors import ConfigError
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from tests.support.rig import at, extract, tableau

NIGHTLY = {"daily": "22:00", "for": "6h"}
TASKS = {"a/short": extract("Short", reads="erp"), "a/long": extract("Long", reads="erp")}


def close(rig, *closed, tasks=TASKS, schedules=None, **prod):
    prod = tableau(**{"poll_every": "1h", **prod})
    rig.apply(tasks, prod=prod, sources={"erp": {"closed": list(closed)}}, schedules=schedules)


def learn(rig, name, takes_s):
    """Let a task run once with no closure, so that its duration is known."""
    close(rig)
    rig.world.takes_s[name] = takes_s
    rig.trigger(name)
    rig.wait(takes_s + 1)


@pytest.mark.parametrize("restarts", [False, True])
def test_nothing_starts_in_a_closure_and_the_wait_does_not_count_towards_expiry(rig, restarts):
    close(rig, NIGHTLY, max_wait="1h")
    rig.until("22:00")
    run = rig.run_now("a/short")
    assert rig.state(run) == "queued:source_closed"
    assert rig.why(run).sentence == "The source erp is closed until 2027-01-05 04:00:00 UTC."
    if restarts:
        rig.crash(until=at("23:30"))
    rig.wait(7 * HOUR)
    assert (rig.state(run), rig.run(run).started_at) == ("succeeded", at("2027-01-05 04:00"))


def test_a_run_that_waits_for_a_slot_stops_ageing_when_its_source_closes(rig):
    close(rig, NIGHTLY, tasks=TASKS | {"a/hog": extract()}, slots=1, max_wait="2h")
    rig.world.takes_s["a/hog"] = 7.5 * HOUR
    rig.until("21:00")
    _, run = rig.trigger("a/hog", "a/short")
    rig.wait(9 * HOUR)
    assert (rig.state(run), rig.run(run).started_at) == ("succeeded", at("2027-01-05 04:30"))


def test_a_run_that_would_run_into_the_closure_waits_unless_by_run_now(rig):
    learn(rig, "a/short", 10 * MINUTE)
    learn(rig, "a/long", 2 * HOUR)
    close(rig, NIGHTLY)
    rig.until("21:00")
    short, long = rig.trigger(*TASKS)
    assert rig.state(short) == "running"
    assert rig.why(long).sentence == (
        "The source erp closes at 2027-01-04 22:00:00 UTC, and this is expected to take 2h, so it "
        "waits until 2027-01-05 04:00:00 UTC."
    )
    rig.run_now("a/long")
    rig.wait(3 * HOUR)
    assert (rig.state(long), rig.run(long).started_at) == ("succeeded", at("21:00"))


def test_a_long_run_waits_for_the_opening_that_fits_it(rig):
    learn(rig, "a/long", 20 * HOUR)
    close(rig, {"daily": "08:00", "days": "weekdays", "for": "10h"})
    run = rig.trigger("a/long")
    rig.wait(6 * DAY)
    assert rig.run(run).started_at == at("2027-01-08 18:00")


def test_a_run_that_fits_no_opening_starts_in_any(rig):
    learn(rig, "a/long", 20 * HOUR)
    close(rig, NIGHTLY)
    assert rig.state(rig.trigger("a/long")) == "running"


def test_closures_that_touch_are_one_and_an_edit_lifts_them_at_once(rig):
    close(rig, NIGHTLY, {"daily": "04:00", "for": "1h"}, max_wait="1h", slots=1)
    rig.world.takes_s["a/short"] = 2 * HOUR
    rig.until("23:00")
    first, second = rig.trigger(*TASKS)
    assert "until 2027-01-05 05:00:00 UTC" in rig.why(first).sentence
    close(rig, max_wait="1h", slots=1)
    rig.wait(HOUR + 1)
    assert [rig.state(first), rig.state(second)] == ["running", "cancelled:expired"]


def test_firings_in_a_closure_make_one_run_and_no_mail(rig):
    tasks = {"a/short": extract(reads="erp", schedule="hourly")}
    close(rig, NIGHTLY, tasks=tasks, schedules={"hourly": {"every": "1h"}})
    rig.until("2027-01-05 04:30")
    assert rig.states()[21:] == ["succeeded"] + ["coalesced"] * 6
    assert rig.notices() == []


def test_a_run_whose_sources_are_never_open_together_fails_and_says_so(rig):
    sources = {
        "erp": {"closed": {"daily": "00:00", "for": "13h"}},
        "crm": {"closed": {"daily": "12:00", "for": "13h"}},
    }
    rig.apply({"a/both": extract(reads=["erp", "crm"])}, sources=sources)
    assert rig.state(rig.trigger("a/both")) == "failed:source_closed"
    assert rig.notice_details("failed") == [
        "The source crm or erp is closed at all times, so this can never start."
    ]


def test_a_source_that_would_never_open_is_refused(rig):
    with pytest.raises(ConfigError, match="would never be open"):
        close(rig, {"daily": "22:00", "for": "24h"})


def test_a_source_that_is_closed_by_the_minute_all_week_opens_at_the_weekend(rig):
    close(rig, {"every": "1m", "for": "1m", "days": "weekdays"})
    assert "closed until 2027-01-09 00:00:00 UTC" in rig.why(rig.trigger("a/short")).sentence


def test_a_queued_run_stops_ageing_and_keeps_no_place_once_it_no_longer_fits(rig):
    tasks = {
        "a/hog": extract(reads="erp"),
        "a/both": extract(reads=["erp", "crm"]),
        "a/crm": extract(reads="crm"),
    }
    sources = {"erp": {"concurrent": 1, "closed": NIGHTLY}, "crm": {"concurrent": 1}}
    rig.apply(tasks, prod=tableau(poll_every="1h", max_wait="1h"), sources=sources)
    rig.world.takes_s.update({"a/both": 2 * HOUR, "a/hog": 2 * HOUR})
    rig.until("04:00")
    for name in tasks:
        rig.trigger(name)
        rig.wait(3 * HOUR)
    rig.until("19:30")
    _, both = rig.trigger("a/hog", "a/both")
    rig.until("20:10")
    assert rig.state(rig.trigger("a/crm")) == "running"
    rig.wait(12 * HOUR)
    assert rig.state(both) == "succeeded"


def test_a_run_does_not_wait_months_for_the_night_on_which_the_clocks_change(rig):
    learn(rig, "a/long", 6.5 * HOUR)
    close(rig, {"daily": "06:00", "for": "18h", "timezone": "Europe/Berlin"})
    run = rig.trigger("a/long")
    rig.wait(DAY)
    assert rig.run(run).started_at == at("23:00")
