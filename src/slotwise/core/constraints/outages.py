"""An environment that does not answer."""

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import Instant, format_instant
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason, Status, Trigger
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage

_BY_HAND = frozenset({Trigger.MANUAL})


class Outage(Constraint):
    """Holds runs until their environment answers again."""

    name = "outage"
    reason = Reason.SERVER_DOWN
    stage = Stage.PLACEMENT
    status = Status.HELD

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        since = self.board.environment_state(queue.environment.name).down_since
        return None if since is None else self.blocker(queue, since)

    def blocker(self, queue: EnvironmentQueue, since: Instant) -> Blocker:
        return self.make_blocker(queue.environment.name, since=since)

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        since = format_instant(blocker.figures["since"])
        return f"{blocker.subject} has been unreachable since {since}"


class RunNowInOutage(Outage):
    """Someone is watching a Run now, so it fails instead of waiting out an outage."""

    name = "run_now_in_outage"
    reason = Reason.START_FAILED
    status = Status.FAILED

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        is_watched = run.asked_by == _BY_HAND and not run.earlier_attempts
        return super().check(run, queue) if is_watched else None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        return f"{blocker.subject} is unreachable"
