"""The checks that suspend the scratch schedule, let one of its times pass, and resume it."""

from dataclasses import dataclass
from urllib.parse import quote

from slotwise.core.model.clock import MINUTE, Instant, format_duration
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind
from slotwise.handover.verify.plan import FIRING_WAIT_S, WATCH_S
from slotwise.handover.verify.refreshes import RefreshChecks
from slotwise.handover.verify.report import Notes, NotTried, describe_error, yes_or_no
from slotwise.handover.verify.scratch import ACTS_WITHIN_S, STAMP_SLACK_S, Scratch
from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.errors import Rejected
from slotwise.tableau.scheduled_work import TableauSchedule
from slotwise.tableau.site import Request

# A schedule's times are a multiple of this apart, so none falls just after one of these steps.
_STEP_S = 15 * MINUTE
_OVERDUE_WAIT_S = 5 * MINUTE


def check_task_by_id(id: str, scratch: Scratch, notes: Notes) -> None:
    schedule = scratch.plan.schedule
    assert schedule
    try:
        task = scheduled_work.query_work(scratch.site, Kind.EXTRACT, schedule.task_id)
    except Rejected as error:
        notes.judge(id, False, describe_error(error))
        return
    if task is None:
        notes.judge(id, False, "Tableau says that there is no such task.")
    else:
        notes.judge(id, task.schedule is not None and task.schedule.id == schedule.id)


@dataclass(frozen=True)
class Suspension:
    """One suspension of the scratch schedule, and the checks that it allows."""

    scratch: Scratch
    notes: Notes
    at: Instant
    due: Instant | None  # the next run before it, on Tableau's clock
    suspended: TableauSchedule  # as it was just afterwards

    @classmethod
    def begin(cls, scratch: Scratch, notes: Notes) -> "Suspension":
        scratch.doing = "Suspending the schedule"
        before = _wait_out_firing(scratch)
        try:
            after = scratch.suspend()
        except Rejected as error:
            notes.judge("suspend", False, describe_error(error))
            raise NotTried("The schedule could not be suspended.") from None
        if after.active:
            notes.judge("suspend", False, "Tableau accepted the request, and left it active.")
            raise NotTried("The schedule could not be suspended.")
        if before.updated_at and before.updated_at < scratch.tableau_now() - STAMP_SLACK_S:
            has_changed = after.updated_at != before.updated_at
            notes.facts["suspending changes updatedAt"] = yes_or_no(has_changed)
        return cls(scratch, notes, scratch.clock(), before.next_run_at, after)

    def let_a_time_pass(self) -> Instant:
        """Wait until a firing has been missed, and none is near. Returns when it was due."""
        scratch = self.scratch
        if self.due is None or self.due - scratch.ahead_s - self.at > FIRING_WAIT_S:
            raise NotTried(
                f"The schedule shows no next run within {format_duration(FIRING_WAIT_S)}. Give "
                "it a time every 15 minutes, and verify again."
            )
        scratch.doing = "Waiting for a time of the schedule to pass"
        scratch.pause(_time_to_quiet_s(scratch.tableau_now() - self.due))
        return self.due

    def check_missed_firing(self) -> None:
        notes, due = self.notes, self.let_a_time_pass()
        later = self._read_while_suspended()
        shown = {None: "absent", due: "frozen"}.get(later.next_run_at, "moving")
        notes.facts["nextRunAt while suspended"] = shown
        if later.updated_at is None:
            notes.skip("Tableau does not show it.", "updated-at")
        else:
            notes.judge("updated-at", later.updated_at == self.suspended.updated_at)
        has_fired = self._has_fired(due - self.scratch.ahead_s)
        notes.judge("suspend", not has_fired, "It fired all the same." if has_fired else "")

    def check_task_runs(self, refreshes: RefreshChecks) -> None:
        scratch, id = self.scratch, "suspended-task-runs"
        assert scratch.plan.schedule
        if not self.notes.holds("refresh"):
            raise NotTried("A plain refresh was not seen to succeed.")
        self._read_while_suspended()
        scratch.doing = "Running the schedule's task"
        path = f"/tasks/extractRefreshes/{quote(scratch.plan.schedule.task_id, safe='')}/runNow"
        request = Request(
            "run a refresh task", "POST", path, wire.read_job, body=wire.request_body(), acts=True
        )
        try:
            job = refreshes.start(request)
        except Rejected as error:
            self.notes.judge(id, False, describe_error(error))
            return
        job = refreshes.wait(job)
        if scratch.read_schedule().active:
            self.notes.judge(id, False, "Running the task resumed the schedule.")
        elif job.state is JobState.SUCCEEDED:
            self.notes.judge(id, True)
        else:
            raise NotTried("Tableau took the request, but the job did not succeed.")

    def check_resume(self) -> None:
        scratch = self.scratch
        if not self.notes.holds("suspend"):
            raise NotTried("The schedule was not seen to miss a firing.")
        self.let_a_time_pass()
        self._read_while_suspended()
        scratch.doing = "Watching the resumed schedule"
        resumed_at = scratch.clock()
        scratch.resume()
        scratch.pause(WATCH_S)
        has_fired = self._has_fired(resumed_at)
        seen = "It fired" if has_fired else "It did not fire"
        self.notes.judge("resume", not has_fired, f"{seen} within {format_duration(WATCH_S)}.")

    def _has_fired(self, at: Instant) -> bool:
        scratch, stamp = self.scratch, at + self.scratch.ahead_s
        if scratch.lost_start_at is not None:
            raise NotTried("A start's reply was lost, so its job could be taken for a firing.")
        if scratch.other_refreshes(at):
            return True
        if not self.notes.holds("job-listed"):
            raise NotTried("The job list was not seen to show the data source's refreshes.")
        if any(_was_in_the_way(job, stamp) for job in scratch.jobs.values()):
            raise NotTried("A refresh was under way, and Tableau may not queue another beside it.")
        return False

    def _read_while_suspended(self) -> TableauSchedule:
        if (schedule := self.scratch.read_schedule()).active:
            raise NotTried("The schedule did not stay suspended.")
        return schedule


def _wait_out_firing(scratch: Scratch) -> TableauSchedule:
    """Read the schedule once no firing is near, as one could not be placed before or after."""
    for _ in scratch.polls(_OVERDUE_WAIT_S):
        schedule = scratch.read_schedule()
        if not schedule.active:
            raise NotTried("Someone else has suspended the schedule.")
        due = schedule.next_run_at
        if due is None or due - scratch.tableau_now() > ACTS_WITHIN_S:
            return schedule
    raise NotTried("The schedule's next run is overdue.")


def _was_in_the_way(job: wire.Job, stamp: Instant) -> bool:
    had_ended = job.ended_at is not None and job.ended_at <= stamp + STAMP_SLACK_S
    return not had_ended and (job.created_at or 0) < stamp + ACTS_WITHIN_S


def _time_to_quiet_s(since_due_s: float) -> float:
    """How long until a time has clearly passed, and the next one is not near."""
    into_step_s = since_due_s % _STEP_S
    if since_due_s < 0 or into_step_s < WATCH_S:
        return WATCH_S - min(since_due_s, into_step_s)
    return 0.0 if into_step_s < _STEP_S - 2 * WATCH_S else _STEP_S - into_step_s + WATCH_S
