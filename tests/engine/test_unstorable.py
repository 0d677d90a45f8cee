"""A run that the database refuses holds up no other."""

import random
from dataclasses import replace

import pytest

from slotwise.core.model.clock import MINUTE
from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.engine.calls import CallResult
from slotwise.executors.protocol import JobReport
from slotwise.store.runs import outputs, storage
from tests.support.rig import at, extract

TASKS = {"a/odd": extract(schedule="s"), "a/plain": extract(schedule="s")}
HOURLY = {"s": {"every": "1h"}}


def refuse_ticks(database, table, column):
    has_tick = f"{column} LIKE '%✓%'"
    if database.is_sqlite:
        refusal = f"WHEN new.{has_tick} BEGIN SELECT RAISE(ABORT, 'no ticks'); END"
        rule = f"CREATE TRIGGER no_ticks_in_{table} BEFORE INSERT ON {table} {refusal}"
    else:
        rule = f"ALTER TABLE {table} ADD CHECK (NOT {has_tick})".replace("%", "%%")
    with database.write() as transaction:
        transaction.connection.exec_driver_sql(rule)


@pytest.mark.parametrize("text", ["done ✓", "done \udc80"])
def test_text_that_cannot_be_stored_costs_only_that_text(rig, text):
    refuse_ticks(rig.database, "runs", "detail")
    refuse_ticks(rig.database, "outputs", "text")
    rig.apply(TASKS, schedules=HOURLY)
    odd, plain = (rig.run(run_id).attempt.id for run_id in rig.trigger(*TASKS))
    ends = [
        JobStatus(odd, JobState.FAILED, detail=text, output=text),
        JobStatus(plain, JobState.SUCCEEDED, output="done"),
    ]
    rig.engine.step(rig.now, [CallResult(None, JobReport(ends))])
    assert (rig.states(), rig.run(1).detail) == (["failed:error", "succeeded"], "done ?")
    assert rig.notices() == [("failed", "a/odd")]
    with rig.database.read() as connection:
        assert outputs.outputs_of(connection, 2) == {plain: "done"}


def test_a_firing_that_already_has_a_record_is_not_run_again_and_is_told_of(rig):
    rig.apply(TASKS, schedules=HOURLY)
    rig.trigger("a/odd")
    rig.wait(5 * MINUTE)
    with rig.database.write() as transaction:
        storage.save_runs(transaction, [replace(rig.run(1), id=99, firings=1, due_at=at("01:00"))])
    rig.until("01:05")
    assert (rig.state(2), rig.state(3)) == ("failed:start_failed", "succeeded")
    assert (rig.world.started(), rig.notices()) == (["a/odd", "a/plain"], [("failed", "a/odd")])


def test_a_key_too_long_for_its_index_ends_no_term(rig):
    rig.apply(TASKS, schedules=HOURLY)
    run_id = rig.trigger("a/odd", key=random.Random(1).randbytes(4000).hex())
    assert rig.state(run_id) == ("running" if rig.database.is_sqlite else "failed:start_failed")
