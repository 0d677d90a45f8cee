"""Compares translated schedules with the next runs that the stand-in reports."""

from datetime import time

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.keys import Key
from slotwise.handover.times import Untranslatable, pattern_of, translate
from slotwise.tableau.scheduled_work import FrequencyDetails, TableauSchedule

WORKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
HOURLY = {"frequency": "Hourly", "every_minutes": 60}
MONTHLY = {"frequency": "Monthly"}
KINDS = {
    "once a day": {},
    "on workdays": {"weekdays": WORKDAYS},
    "once a day, as Cloud writes it": {"every_minutes": 1440, "end": "05:00:00"},
    "several times a day": {"every_minutes": 240, "start": "06:15:00", "end": "20:00:00"},
    "every 8 hours": HOURLY | {"every_minutes": 480, "start": "04:30:00", "end": "23:00:00"},
    "past midnight": HOURLY | {"start": "14:00:00", "end": "01:00:00", "weekdays": ["Monday"]},
    "all day on some days": HOURLY | {"start": "07:00:00", "end": "07:00:00", "weekdays": WORKDAYS},
    "quarter hours": HOURLY | {"every_minutes": 15, "start": "08:00:00", "end": "09:10:00"},
    "weekly": {"frequency": "Weekly", "weekdays": ["Sunday", "Wednesday"]},
    "by date": MONTHLY | {"month_days": ["1", "15"]},
    "last day": MONTHLY | {"month_days": ["LastDay"]},
    "first Monday": MONTHLY | {"month_days": ["First"], "weekdays": ["Monday"]},
    "last Friday": MONTHLY | {"month_days": ["Last"], "weekdays": ["Friday"]},
    "fifth Sunday": MONTHLY | {"month_days": ["Fifth"], "weekdays": ["Sunday"]},
}


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kolkata"])
def test_each_kind_of_schedule_fires_when_tableau_would(bench, zone):
    bench.timetable.switches.zone = zone
    schedules = [bench.schedule(name, **keys) for name, keys in KINDS.items()]
    for schedule in schedules:
        bench.refresh(schedule, f"Finance/{schedule.name}")

    report = bench.take(timezone=zone)

    assert [firing.agrees for firing in report.firings] == [True] * len(KINDS)
    for schedule in schedules:
        pattern, at = pattern_of(bench.documents()[Key("schedule", schedule.name)]), bench.now()
        for _ in range(40):
            ours, at = pattern.next_after(at), schedule.next_after(at, bench.timetable.switches)
            assert ours == at, schedule.name


def test_a_wrong_zone_is_refused_with_the_offset_that_would_fit(bench):
    bench.timetable.switches.zone = "America/Los_Angeles"
    bench.refresh(bench.schedule())
    # This one fits any zone of whole hours, so it proves nothing.
    bench.refresh(bench.schedule("Hourly", **HOURLY, end="05:00:00"), "Finance/Stock")

    with pytest.raises(ConfigError, match=r"do not fit Europe/Berlin.*'Nightly'.*UTC-08:00"):
        bench.read(timezone="Europe/Berlin")


def test_one_schedule_in_another_zone_is_flagged_and_its_cutover_doubted(bench):
    bench.refresh(bench.schedule())
    odd = bench.schedule("Odd", start="09:00:00")
    odd.next_run_at += 3600
    bench.refresh(odd, "Finance/Stock")

    report = bench.take()

    assert {it.schedule: it.agrees for it in report.firings} == {"Nightly": True, "Odd": False}
    assert "Tableau runs it next at 2027-01-04 10:00" in bench.plan("Odd").doubts[0]
    assert bench.plan("Nightly").doubts == []


def test_an_old_server_that_hides_weekdays_puts_daily_schedules_in_doubt(bench):
    bench.tableau.switches.api_version = (3, 19)
    bench.refresh(bench.schedule(weekdays=WORKDAYS))
    bench.refresh(bench.schedule("Weekly", **KINDS["weekly"]), "Finance/Stock")

    report = bench.take()

    assert [note.about for note in report.notes] == ["schedule 'Nightly'"]
    assert "does not show the weekdays" in bench.plan().doubts[0]
    assert bench.plan("Weekly").doubts == []


def theirs(frequency, *intervals, end=None, **keys):
    return TableauSchedule(
        "id", frequency=frequency, details=FrequencyDetails(time(6), end, intervals), **keys
    )


@pytest.mark.parametrize(
    ("schedule", "caveat"),
    [
        (theirs("Hourly", {"hours": "2"}, end=time(18)), "window's end, 18:00"),
        (theirs("Hourly", {"hours": "1"}, end=time(6)), "all day"),
        (theirs("Daily", {"hours": "4"}, {"weekDay": "Friday"}, end=time(3)), "after midnight"),
        (theirs("Monthly", {"monthDay": "31"}), "last day"),
    ],
)
def test_what_tableau_does_not_document_is_said(schedule, caveat):
    (said,) = translate(schedule, "UTC").caveats
    assert caveat in said


@pytest.mark.parametrize(
    "schedule",
    [
        TableauSchedule("id", frequency="Daily"),
        theirs("Monthly", {"monthDay": "Customized Monthly"}),
        theirs("Monthly", {"monthDay": "Sixth", "weekDay": "Monday"}),
        theirs("Weekly"),
        theirs("Hourly"),
        theirs("Yearly"),
        theirs("Daily", ends_at=2e9),
    ],
)
def test_times_that_cannot_be_known_are_not_made_up(schedule):
    with pytest.raises(Untranslatable):
        translate(schedule, "UTC")
