"""Limits on a whole environment: its slots, others' jobs in it, and its ceiling."""

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import CRITICAL_PRIORITY
from slotwise.core.model.status import Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage

# A pending job may be one that no free backgrounder can take, so we wait for it only so long.
YIELD_FOR_S = 15.0


class Slots(Constraint):
    """A run needs a free slot. While others' jobs are pending, `YieldPolicy` decides instead."""

    name = "slots"
    reason = Reason.SLOTS
    stage = Stage.ENVIRONMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if self.board.now < queue.surveying_until:
            return self.blocker(queue)
        if queue.external_jobs.pending:
            is_full = len(queue.running) >= queue.environment.slots
        else:
            is_full = queue.free_slots() <= 0
        return self.blocker(queue) if is_full else None

    def blocker(self, queue: EnvironmentQueue, until: Instant | None = None) -> Blocker:
        jobs = queue.external_jobs
        return self.make_blocker(
            queue.environment.name,
            until=until,
            used=len(queue.running) + jobs.running,
            slots=queue.environment.slots,
            external=jobs.running,
            late=jobs.late.total(),
            pending=len(jobs.pending),
        )

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures = blocker.figures
        text = f"{blocker.subject} has {figures['used']} of {figures['slots']} slots in use"
        text += describe_external(figures["external"], figures["late"])
        if figures["pending"]:
            text += f", and {figures['pending']} more of its own jobs pending"
        return text


class YieldPolicy(Slots):
    """Shares the slots with others' pending jobs, in order of priority and arrival.

    Tableau starts what we send before its own scheduled jobs. If we sent a run whenever a slot came
    free, they would starve. If we sent one only then, we would starve, since they take each slot at
    once. So when it is our run's turn and no slot is free, we send it to wait there.
    """

    name = "yield"
    stage = Stage.CHOSEN

    def on_load(self) -> None:
        self._yield_until: dict[str, Instant | None] = {}  # by environment

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if not queue.external_jobs.pending or queue.is_immediate(run):
            return None
        priority = CRITICAL_PRIORITY if run.rescued else queue.priority_of(run)
        ahead, free = queue.external_jobs.ahead_of(priority, run.arrived_at), queue.free_slots()
        if free <= 0:
            return self.blocker(queue) if ahead or _has_pending_run(queue) else None
        until = self._yield_until.get(queue.environment.name) or self.board.now + YIELD_FOR_S
        return self.blocker(queue, until) if free <= ahead and self.board.now < until else None

    def on_blocked(self, run: Run, blocker: Blocker, queue: EnvironmentQueue) -> None:
        self._yield_until[queue.environment.name] = blocker.until

    def on_start(self, run: Run, queue: EnvironmentQueue) -> None:
        if self._yield_until and queue.free_slots() < 0:
            self._yield_until.pop(queue.environment.name, None)

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        self._yield_until.pop(queue.environment.name, None)


class Ceiling(Constraint):
    """Work that waits for no slot fails when its environment runs all that it can."""

    name = "ceiling"
    reason = Reason.START_FAILED
    stage = Stage.CHOSEN
    status = Status.FAILED

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        environment = queue.environment
        if len(queue.running) >= environment.ceiling and queue.is_immediate(run):
            return self.make_blocker(environment.name, ceiling=environment.ceiling)
        return None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        ceiling = blocker.figures["ceiling"]
        return f"{blocker.subject} is running {ceiling:,} jobs, which is its ceiling"


def describe_external(external: int, late: int) -> str:
    """A note in brackets that counts external jobs, of which our late starts made `late`."""
    counts = {"started outside Slotwise": external - late, "from a start that arrived late": late}
    text = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return f" ({text})" if text else ""


def _has_pending_run(queue: EnvironmentQueue) -> bool:
    """Whether one of our runs already waits in the environment's own queue."""
    return any(
        run.attempt and run.attempt.began_at is None and not run.attempt.follows
        for run in queue.running.values()
        if run.reason is not Reason.UNCONFIRMED  # it may stay so for hours
    )
