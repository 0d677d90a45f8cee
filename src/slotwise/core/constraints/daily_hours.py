"""A site's limit on running time between one reset and the next."""

from collections.abc import Iterator

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.constraints.data import WaitingForData
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import HOUR, format_instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage


class DailyHours(Constraint):
    """Cancels the runs of a site that has used its hours, and warns the site on the way there."""

    name = "daily_hours"
    reason = Reason.DAILY_LIMIT
    stage = Stage.PLACEMENT
    status = Status.CANCELLED

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        is_spent = queue.usage.is_spent(run.site, self.board.now)
        return self._blocker(queue, run.site) if is_spent else None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures = blocker.figures
        return (
            f"{blocker.subject} has used {figures['used']:.1f} of its {figures['limit']} daily "
            f"hours on {figures['environment']}; they reset at {format_instant(figures['reset'])}"
        )

    def review(self, queue: EnvironmentQueue) -> Iterator[tuple[Run, Blocker]]:
        for site, share in queue.usage.review(self.board.now):
            blocker = self._blocker(queue, site)
            is_spent = queue.usage.is_spent(site, self.board.now)
            self._notify_once(Cause.HOURS_USED if is_spent else Cause.HOURS_LOW, blocker, share)
            if is_spent:
                data, runs = WaitingForData(self.board), queue.waiting.get(site, {}).values()
                yield from [(run, blocker) for run in runs if not data.check(run, queue)]

    def _blocker(self, queue: EnvironmentQueue, site: str) -> Blocker:
        return self.make_blocker(
            site,
            environment=queue.environment.name,
            used=queue.usage.since_reset_s(site, self.board.now) / HOUR,
            limit=queue.environment.limits.of(site).daily_hours,
            reset=queue.usage.next_reset(self.board.now),
        )

    def _notify_once(self, cause: Cause, blocker: Blocker, share: float) -> None:
        """A site hears of each share of its hours once between two resets."""
        board, site, environment = self.board, blocker.subject, blocker.figures["environment"]
        reached = blocker.figures["reset"], share
        if board.environment_state(environment).hours_told.get(site, (0.0, 0.0)) < reached:
            board.change_environment(environment).hours_told[site] = reached
            detail = self.describe(blocker, Reader(lambda work: work.site == site))
            board.changes.notices.append(Notice(cause, board.now, f"{detail}.", environment, site))
