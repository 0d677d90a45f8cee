import json
from datetime import UTC, datetime, timedelta

from slotwise.cli.commands.forecast import _end
from tests.support.server import command_task, site_file
from tests.support.waiting import eventually

ONE_SLOT = {"etl": {"type": "local", "slots": 1}}


def in_hours(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%H:%M}"


def test_the_forecast_shows_runs_hours_and_what_will_be_late(slotwise, server):
    tasks = {
        "load": command_task(schedule="s"),
        "report": command_task(schedule="s", ready_by=in_hours(3)),
    }
    file = json.loads(site_file("fin", tasks)) | {"schedules": {"s": {"daily": in_hours(2)}}}
    server.apply(json.dumps(file))
    assert slotwise("pause", "fin/report").code == 0

    load, report = slotwise("forecast", "--json", "--site", "fin", "--environment", "etl").json
    assert (load["name"], load["expected_wait_s"], load["late"]) == ("fin/load", 0, False)
    assert load["expected_start"] == load["queued_at"] < load["expected_end"]
    assert (report["expected_start"], report["reason"], report["late"]) == (None, "paused", True)
    text = slotwise("forecast").out
    for part in ("late, queued (paused)", "Mean wait", "fin/report is not expected to be ready"):
        assert part in text
    assert "Nothing is expected to run" in slotwise("forecast", "--hours", 1).err


def test_a_bad_horizon_or_site_is_refused(slotwise, server):
    for options in (("--hours", 0), ("--hours", 169), ("--hours", "nan"), ("--site", "nowhere")):
        ended = slotwise("forecast", *options)
        assert (ended.code != 0, ended.out) == (True, "")
        assert options[0].strip("-") in ended.err


def test_why_gives_a_waiting_runs_expected_start(slotwise, server, latch):
    tasks = {"first": command_task(latch.command), "second": command_task()}
    server.apply(site_file("fin", tasks, ONE_SLOT))
    _, second = server.post("/runs", names=["fin/first", "fin/second"])
    eventually(lambda: "It is expected to start at" in slotwise("why", second["id"]).out)
    latch.open()
    assert server.result(second)["work"]["expected_start"] is None


def test_an_end_has_its_date_unless_the_start_gives_it():
    run = {"expected_start": None, "expected_end": "2027-01-05T05:00:00Z"}
    assert _end(run) == "01-05 05:00"
    assert _end(run | {"expected_start": "2027-01-05T04:00:00Z"}) == "05:00"
