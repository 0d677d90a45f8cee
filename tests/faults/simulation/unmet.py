"""Follows each firing to its final run, and requires a message if it did no work."""

from collections import Counter

from tests.faults.simulation.executors import LONGEST_JOB_S
from tests.faults.simulation.loop import BrokenPromise

PROMISE = "a firing that goes unmet leads to a message"
_LIVE_RUN_CAUSES = ("overdue", "node_down", "late_start")  # these do not report an end
# A person asked for these ends and got a reply, so no message is needed.
_REQUESTED_ENDS = (
    "Cancelled by",
    "Its task was deleted",
    "Its chain was deleted",
    "Its work was disabled",
)
# It had no data. If a failed load is not soon mended, the owner is told of that.
_WITHOUT_DATA = "The next firing took its place."


class UnmetFiringChecker:
    def __init__(self):
        self._coalesced = Counter()  # by run: the firings coalesced into it while it was running

    def note(self, run, runs, attempt_age_s):
        """Count a newly stored firing if it was coalesced into a job that should have ended.

        A jump of the clock can make several firings fall within a job of the usual length.
        """
        target = runs.get(run.coalesced_into)
        if (
            target
            and target.environment
            and target.status == "running"
            and run.due_at > target.queued_at
            and attempt_age_s > LONGEST_JOB_S
        ):
            self._coalesced[target.id] += 1

    def check(self, runs, notices, excused):
        """Check that each unmet firing led to a message, and return how many there were."""
        notified = {(notice["cause"], notice["run_id"]) for notice in notices}
        for run_id, count in self._coalesced.items():
            if count >= 2 and notified.isdisjoint({("overdue", run_id), ("failed", run_id)}):
                raise BrokenPromise(PROMISE, f"{runs[run_id]} swallowed {count} firings")
        ended = {run_id for cause, run_id in notified if cause not in _LIVE_RUN_CAUSES} | excused
        suspended = {notice["name"] for notice in notices if notice["cause"] == "suspended"}
        final_runs = [_final_run(run, runs) for run in runs.values() if run.firings]
        unmet = [run for run in final_runs if run.ended_at and not run.did_work]
        for run in unmet:
            was_requested = run.reason == "user" and run.detail.startswith(_REQUESTED_ENDS)
            is_suspended = any(
                f"{name} was suspended" in run.detail + run.particulars for name in suspended
            )
            if not (
                run.id in ended or was_requested or is_suspended or run.detail == _WITHOUT_DATA
            ):
                raise BrokenPromise(PROMISE, f"nobody was told of {run}")
        return len(unmet)


def _final_run(run, runs):
    while run.coalesced_into:
        run = runs[run.coalesced_into]
    return run
