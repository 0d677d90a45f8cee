"""A keeper of the first version, whose modules are kept as they were released."""

from dataclasses import replace
from pathlib import Path

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.local import client
from tests.executors.contract import outcome, start

FIRST = Path(__file__).parents[2] / "fixtures" / "keepers" / "version-1.zip"


@pytest.fixture
def inherited(harness):
    """A command that the first keeper is running."""
    with pytest.MonkeyPatch.context() as patch:
        program = f"import sys; sys.path.insert(0, {str(FIRST)!r}); {client.KEEPER_PROGRAM}"
        patch.setattr(client, "KEEPER_PROGRAM", program)
        attempt = start(harness.executor, harness.blocked("echo before", "echo after"))
    harness.restart(extra_secrets=lambda: ["mail-password"])
    return attempt


def test_its_commands_are_picked_up_and_new_ones_run_beside_them(harness, inherited):
    assert harness.first_line(inherited) == "before"
    new = replace(harness.command("echo mail-password"), timeout_s=60.0)
    assert outcome(harness.executor, start(harness.executor, new)).output == "***\n"
    harness.executor.forget([new.id])
    harness.release(inherited)
    end = outcome(harness.executor, inherited)
    assert (end.state, end.output) == (JobState.SUCCEEDED, "before\nafter\n")


def test_it_makes_way_for_a_new_keeper_once_its_commands_have_ended(harness, inherited):
    assert harness.first_line(inherited) == "before"
    harness.release(inherited)
    outcome(harness.executor, inherited)
    harness.executor.forget([inherited.id])
    harness.await_no_keeper()
    overdue = replace(harness.blocked(), timeout_s=0.01)
    assert outcome(harness.executor, start(harness.executor, overdue)).timed_out
