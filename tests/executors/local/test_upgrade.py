"""Keepers of earlier versions, whose modules are kept as they were released."""

from dataclasses import replace
from pathlib import Path

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.local import client
from tests.executors.contract import outcome, start

KEEPERS = Path(__file__).parents[2] / "fixtures" / "keepers"


@pytest.fixture(params=[1, 2])
def inherited(harness, request):
    """A command that an earlier keeper is running."""
    modules = KEEPERS / f"version-{request.param}.zip"
    with pytest.MonkeyPatch.context() as patch:
        program = f"import sys; sys.path.insert(0, {str(modules)!r}); {client.KEEPER_PROGRAM}"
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


def test_it_runs_a_command_whose_loads_it_cannot_keep_and_that_is_said(harness, inherited):
    heard = []
    harness.executor.watch(heard.append)
    end = harness.run("echo 7", watches="warehouse/orders")
    assert (end.state, end.report) == (JobState.SUCCEEDED, None)
    assert "before an upgrade" in end.report_problem
    assert all(it.report_problem for it in heard)
