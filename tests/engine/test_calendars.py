from slotwise.core.model.clock import DAY
from tests.support.rig import at, extract

TASK = "finance/orders"
DAILY = {"daily": "05:00", "calendar": "bank"}


def scheduled(rig, pattern, **calendar):
    tasks = {TASK: extract("Orders", schedule="s")}
    rig.apply(tasks, schedules={"s": pattern}, calendars={"bank": calendar})


def fired(rig):
    return [(run.due_at, run.trigger, run.status) for run in rig.runs(TASK)]


def test_an_edit_of_a_calendar_holds_from_then_on_and_makes_no_past_firing(rig):
    scheduled(rig, DAILY, holidays=["2027-01-04"])
    rig.until("05:02")
    scheduled(rig, DAILY, holidays=["2027-01-05"])
    rig.wait(2 * DAY)
    assert fired(rig) == [(at("2027-01-06 05:00"), "schedule", "succeeded")]


def test_fridays_firing_is_caught_up_since_the_next_is_on_monday(rig):
    rig.until("2027-01-08 04:00")
    scheduled(rig, DAILY)
    rig.crash(until=at("2027-01-09 12:00"))
    rig.wait(DAY)
    assert fired(rig) == [(at("2027-01-08 05:00"), "catch_up", "succeeded")]


def test_days_off_are_not_counted_as_missed(rig):
    scheduled(rig, DAILY, holidays=["2027-01-06"])
    rig.crash(until=at("2027-01-11 12:00"))
    rig.wait(60)
    assert [(run.reason, run.firings) for run in rig.runs(TASK)] == [("missed", 5)]


def test_the_last_of_a_list_is_caught_up_within_half_the_gap_before_it(rig):
    scheduled(rig, {"daily": "05:00", "dates": ["2027-01-01", "2027-01-05"]})
    rig.crash(until=at("2027-01-07 04:00"))
    rig.wait(DAY)
    scheduled(rig, {"daily": "05:00", "dates": ["2027-01-05", "2027-01-09"]})
    rig.crash(until=at("2027-01-11 06:00"))
    rig.wait(DAY)
    assert fired(rig) == [
        (at("2027-01-05 05:00"), "catch_up", "succeeded"),
        (at("2027-01-09 05:00"), "schedule", "skipped"),
    ]


def test_a_source_is_closed_on_the_business_day_that_it_names(rig):
    closure = {"monthly": "04:00", "business_days": 2, "calendar": "bank", "for": "3h"}
    rig.apply(
        {TASK: extract("Orders", schedule="s", reads="erp")},
        schedules={"s": {"daily": "05:00"}},
        calendars={"bank": {"country": "US"}},
        sources={"erp": {"closed": closure}},
    )
    rig.wait(2 * DAY)
    assert [run.started_at for run in rig.runs(TASK)] == [at("05:00"), at("2027-01-05 07:00")]
