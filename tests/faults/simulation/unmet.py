"""Follows each firing to the run that took it, and requires a message if that did no work."""

from collections import Counter

from tests.faults.simulation.loop import BrokenPromise

PROMISE = "a firing that goes unmet leads to a message"
_LIVE_RUN_CAUSES = ("overdue", "node_down", "late_start")  # which do not say how one ended
# A person chose these ends, and was told so in the reply.
_REQUESTED_ENDS = ("Cancelled by", "Its task was deleted", "Its chain was deleted")


class UnmetFiringChecker:
    def __init__(self):
        self._coalesced = Counter()  # by the run that was at work when it took the firing

    def note(self, run, runs):
        """Of a firing's record, when it is first stored."""
        target = runs.get(run.coalesced_into)
        if (
            target
            and target.environment
            and target.status == "running"
            and run.due_at > target.queued_at
        ):
            self._coalesced[target.id] += 1

    def check(self, runs, notices):
        """Gives how many firings' records went unmet."""
        notified = {(notice["cause"], notice["run_id"]) for notice in notices}
        for run_id, count in self._coalesced.items():
            if count >= 2 and ("overdue", run_id) not in notified:
                raise BrokenPromise(PROMISE, f"{runs[run_id]} swallowed {count} firings")
        ended = {run_id for cause, run_id in notified if cause not in _LIVE_RUN_CAUSES}
        suspended = {notice["name"] for notice in notices if notice["cause"] == "suspended"}
        final_runs = [_final_run(run, runs) for run in runs.values() if run.firings]
        unmet = [run for run in final_runs if run.status not in ("succeeded", "coalesced")]
        for run in unmet:
            was_requested = run.reason == "user" and run.detail.startswith(_REQUESTED_ENDS)
            is_suspended = any(f"{name} was suspended" in run.detail for name in suspended)
            if not (run.id in ended or was_requested or is_suspended):
                raise BrokenPromise(PROMISE, f"nobody was told of {run}")
        return len(unmet)


def _final_run(run, runs):
    while run.coalesced_into:
        run = runs[run.coalesced_into]
    return run
