"""Runs that may not start before their `not_before`."""

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import format_duration
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage


class RetryDelay(Constraint):
    """After a failed attempt or start, the next one waits."""

    name = "retry_delay"
    reason = Reason.RETRY_WAIT
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if run.not_before is None or run.not_before <= self.board.now:
            return None
        if run.start_error:
            return self.make_blocker(
                run.name, until=run.not_before, attempt=None, error=run.start_error
            )
        if failed := run.earlier_attempts:
            error = failed[-1].detail
            return self.make_blocker(
                run.name, until=run.not_before, attempt=len(failed), error=error
            )
        return None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        left, attempt = format_duration(blocker.left_s), blocker.figures["attempt"]
        error = blocker.figures["error"].rstrip(".")
        if attempt is None:
            return f"Its start failed, and is tried again in {left}: {error}"
        return f"Attempt {attempt + 1} is due in {left}; attempt {attempt} failed: {error}"


class TargetDelay(Constraint):
    """Any other delay is for the content: Tableau is busy with it, or may show a cached copy."""

    name = "target_delay"
    reason = Reason.TARGET_BUSY
    stage = Stage.PLACEMENT

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if run.not_before is None or run.not_before <= self.board.now:
            return None
        return self.make_blocker(queue.environment.name, until=run.not_before, kind=run.kind.value)

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        left = format_duration(blocker.left_s)
        if blocker.figures["kind"] == Kind.SUBSCRIPTION:
            return f"{blocker.subject} may show the old data for another {left}"
        return f"{blocker.subject} is already at work on this content; it is asked again in {left}"
