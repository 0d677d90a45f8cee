from datetime import time
from zoneinfo import ZoneInfo

import pytest

from slotwise.config.errors import ConfigError
from slotwise.core.lifecycle import deadlines
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.setup import Deadline
from tests.support.rig import at, extract, tableau

ADAPTIVE = tableau(slots=1, policy="adaptive")
NIGHTLY = {"nightly": {"daily": "05:00"}}


def crowd(rig):
    """Four hours of work from 05:00, that outranks a task of the usual priority."""
    tasks = {f"sales/t{n}": extract(schedule="nightly", priority=30) for n in range(48)}
    rig.world.takes_s.update(dict.fromkeys(tasks, 5 * MINUTE))
    return tasks


def teach(rig, **minutes):
    for name, length in minutes.items():
        rig.world.takes_s[f"fin/{name}"] = length * MINUTE
        rig.trigger(f"fin/{name}")
        rig.wait(length * MINUTE)


def expected_s(rig, name):
    return rig.board().queues["prod"].estimates.expected_s(name, "fin")


@pytest.mark.parametrize(
    ("clock", "after", "deadline"),
    [
        (time(7), "2027-01-04 04:00", "2027-01-04 06:00"),
        (time(7), "2027-01-04 06:00", "2027-01-05 06:00"),
        (time(7), "2027-03-27 22:00", "2027-03-28 05:00"),
        (time(2, 30), "2027-03-27 22:00", "2027-03-28 01:00"),  # skipped: when the gap ends
        (time(2, 30), "2027-10-30 22:00", "2027-10-31 00:30"),  # repeated: the first time
        (time(2, 30), "2027-10-31 00:45", "2027-11-01 01:30"),
    ],
)
def test_a_deadline_is_the_next_such_time_on_the_local_clock(clock, after, deadline):
    berlin = Deadline(clock, ZoneInfo("Europe/Berlin"))
    assert deadlines.next_deadline(berlin, at(after)) == at(deadline)


def test_a_deadline_is_in_its_schedules_zone_or_else_the_files_and_follows_edits(rig):
    tasks = {"fin/a": extract(schedule="s", ready_by="7am"), "fin/b": extract(ready_by="7:00")}

    def zones(own, general):
        rig.apply(tasks, schedules={"s": {"daily": "05:00", "timezone": own}}, timezone=general)
        return [rig.engine.board.setup.tasks[name].ready_by.zone.key for name in tasks]

    assert zones("Asia/Tokyo", "Europe/Berlin") == ["Asia/Tokyo", "Europe/Berlin"]
    assert zones("Asia/Dubai", "Europe/Berlin") == ["Asia/Dubai", "Europe/Berlin"]
    assert zones(None, "Europe/Lisbon") == ["Europe/Lisbon", "Europe/Lisbon"]


def test_a_deadline_that_is_no_time_or_has_no_zone_is_refused(rig):
    with pytest.raises(ConfigError, match="not a time of day"):
        rig.apply({"fin/a": extract(ready_by="2h")})
    with pytest.raises(ConfigError, match="with a deadline needs a time zone"):
        rig.apply({"fin/a": extract(ready_by="07:00")}, timezone=None)


@pytest.mark.parametrize(("ready_by", "ends_after"), [(None, "09:00"), ("08:00", "06:30")])
def test_a_chain_passes_others_only_when_its_deadline_needs_it(rig, ready_by, ends_after):
    tasks = {**crowd(rig), "fin/load": extract(), "fin/board": extract()}
    chain = {"schedule": "nightly", "ready_by": ready_by, "steps": ["load", "board"]}
    rig.apply(tasks, chains={"fin/morning": chain}, schedules=NIGHTLY, prod=ADAPTIVE)
    teach(rig, load=20, board=10)
    rig.until("05:30")
    rig.crash(until=at("05:30"))
    rig.until("10:00")
    [run] = rig.runs("fin/morning")
    assert at(ends_after) < run.ended_at < at(ready_by or "10:00")


def test_steps_side_by_side_count_as_their_longest_and_a_later_steps_deadline_counts(rig):
    tasks = {f"fin/{name}": extract() for name in ("load", "short", "long")}
    chains = {"fin/c": {"ready_by": "09:00", "steps": ["load", ["short", "long"]]}}
    rig.apply(tasks, chains=chains, prod=ADAPTIVE)
    teach(rig, load=20, short=5, long=40)
    rig.pause("site", "fin")
    rig.trigger("fin/c")

    def start_by(deadline, *names):
        allowed_s = sum(deadlines.STRETCH * expected_s(rig, f"fin/{name}") for name in names)
        margins_s = deadlines.RESERVE_S + len(names) * deadlines.SLOT_WAIT_S
        return pytest.approx(at(deadline) - allowed_s - margins_s, abs=1)

    assert rig.runs("fin/load")[-1].start_by == start_by("09:00", "load", "long")
    tasks["fin/load"]["ready_by"] = "06:00"
    rig.apply(tasks, chains=chains, prod=ADAPTIVE)
    assert rig.runs("fin/load")[-1].start_by == start_by("06:00", "load")
    tasks["fin/short"]["ready_by"] = "05:00"
    rig.apply(tasks, chains=chains, prod=ADAPTIVE)
    assert rig.runs("fin/load")[-1].start_by == start_by("05:00", "load", "short")


def test_a_waiting_run_has_a_chains_deadline_for_as_long_as_the_chain_waits_on_it(rig):
    rig.apply({"fin/a": extract()}, chains={"fin/c": {"ready_by": "07:00", "steps": ["a"]}})
    rig.pause("site", "fin")
    alone, chain = rig.trigger("fin/a"), rig.trigger("fin/c")
    assert at("06:00") < rig.run(alone).start_by < at("07:00")
    rig.cancel(chain)
    assert rig.run(alone).start_by is None


def test_coalescing_keeps_the_earlier_deadline_until_it_has_lapsed(rig):
    rig.apply({"fin/a": extract(ready_by="07:00")})
    rig.pause("site", "fin")
    first = rig.trigger("fin/a")
    rig.until("07:10")
    rig.trigger("fin/a")
    assert rig.run(first).ready_by == at("07:00")
    rig.until("08:10")
    rig.trigger("fin/a")
    assert rig.run(first).ready_by == at("07:00") + 24 * HOUR


@pytest.mark.parametrize("name", ["fin/a", "fin/c"])
def test_an_hour_past_its_deadline_a_run_is_urgent_no_more_even_after_a_restart(rig, name):
    tasks = {"fin/a": extract(ready_by="01:00"), "fin/b": extract(), "fin/hog": extract()}
    rig.apply(tasks, chains={"fin/c": {"ready_by": "01:00", "steps": ["b"]}}, prod=ADAPTIVE)
    rig.world.takes_s["fin/hog"] = 5 * HOUR
    rig.trigger("fin/hog")
    rig.trigger(name)
    rig.until("01:59")
    rig.crash(until=rig.now)
    assert rig.runs()[-1].start_by < at("01:00")
    rig.until("02:00")
    assert rig.runs()[-1].start_by is None


def test_a_retry_aims_at_the_next_deadline_and_not_at_the_one_it_missed(rig):
    rig.apply({"fin/a": extract(schedule="nightly", ready_by="07:00")}, schedules=NIGHTLY)
    rig.until("09:00")
    [first] = rig.runs()
    assert rig.run(rig.retry(first.id)).ready_by == first.ready_by + 24 * HOUR
