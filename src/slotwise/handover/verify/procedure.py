"""The order of a verification's checks. Whatever ends them, the changes are put back."""

from collections.abc import Callable
from importlib.metadata import version

from pydantic import BaseModel

from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.verify import reads
from slotwise.handover.verify.assumptions import ASSUMPTIONS, BY_HAND, JOBS, SCHEDULES, SUSPENSION
from slotwise.handover.verify.next_run import NextRunChecks
from slotwise.handover.verify.refreshes import RefreshChecks
from slotwise.handover.verify.report import Notes, VerifyReport
from slotwise.handover.verify.scratch import NowWatchOnly, Scratch, Stopped
from slotwise.handover.verify.suspension import Suspension, check_task_by_id
from slotwise.tableau.relay import SessionInfo

_TRIED = ASSUMPTIONS.keys() - BY_HAND
_READS = {
    "content-by-id": reads.check_content_by_id,
    "connections": reads.check_connections,
    "missing-content": reads.check_missing_content,
    "missing-task": reads.check_missing_task,
    "missing-job": reads.check_missing_job,
    "whole-lists": reads.check_whole_lists,
}


class Verification(BaseModel):
    report: VerifyReport
    stopped: bool
    left: list[str]  # what was not put back, and how to undo it; these have names


def verify(
    deployment: TableauDeployment, session_info: Callable[[], SessionInfo], scratch: Scratch
) -> Verification:
    notes, stopped = Notes(), False
    notes.facts["Slotwise"] = version("slotwise")
    if scratch.plan.schedule is None:
        notes.skip("It needs a scratch schedule, given with --schedule.", *SUSPENSION, *SCHEDULES)
    if scratch.plan.watch_only:
        notes.skip("It changes something, so `watch_only` must be off.", *JOBS, *SUSPENSION)
    try:
        with notes.trying(*_TRIED):
            info = session_info()
            scratch.ahead_s = info.clock_ahead_s
            _read(deployment, session_info, scratch, notes)
            next_run = NextRunChecks(scratch, notes)
            if scratch.plan.schedule:
                next_run.run()
            if not scratch.plan.watch_only:
                _change(RefreshChecks(scratch, notes, info.version), scratch, notes)
            with notes.trying("ended-filter"):  # by now, even a quiet site has a job
                reads.check_ended_filter(scratch, notes)
            if notes.holds("suspend"):  # so the next run has moved on
                next_run.run()
    except Stopped as stop:
        stopped = True
        if isinstance(stop, NowWatchOnly):
            notes.skip("`watch_only` was turned on, which stopped verify.", *_TRIED)
    finally:
        left = scratch.put_back()
    return Verification(report=notes.report(), stopped=stopped, left=left)


def _read(
    deployment: TableauDeployment,
    session_info: Callable[[], SessionInfo],
    scratch: Scratch,
    notes: Notes,
) -> None:
    reads.note_date_header(scratch.ahead_s, notes)
    with notes.trying():
        reads.note_server(deployment, scratch, notes)
    for id, check in _READS.items():
        scratch.check_in()
        with notes.trying(id):
            check(scratch, notes)
    with notes.trying("metadata", "metadata-fields"):
        reads.check_metadata(scratch, notes)
    with notes.trying("switch-site"):
        reads.check_switch_site(deployment, session_info, scratch, notes)
    if scratch.plan.schedule:
        with notes.trying("task-by-id"):
            check_task_by_id("task-by-id", scratch, notes)


def _change(refreshes: RefreshChecks, scratch: Scratch, notes: Notes) -> None:
    """The refreshes follow the missed firing, so that neither gets in the other's way."""
    suspension = None
    if scratch.plan.schedule:
        with notes.trying(*SUSPENSION):
            suspension = Suspension.begin(scratch, notes)
    if suspension:
        with notes.trying("suspended-task-by-id"):
            check_task_by_id("suspended-task-by-id", scratch, notes)
        with notes.trying("suspend", "updated-at", "resume"):
            suspension.let_a_time_pass()
    refreshes.run()
    if suspension:
        with notes.trying("suspend", "updated-at"):
            suspension.check_missed_firing()
        with notes.trying("suspended-task-runs"):
            suspension.check_task_runs(refreshes)
        with notes.trying("resume"):
            suspension.check_resume()
