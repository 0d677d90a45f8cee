"""Limits on how often a site may start work."""

from bisect import bisect_left, insort

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import HOUR, Instant, format_duration
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage

_COUNTED_KINDS = (Kind.EXTRACT, Kind.FLOW)  # a subscription starts no job in Tableau


class Throttle(Constraint):
    """A site starts nothing for as long as its environment has asked."""

    name = "throttle"
    reason = Reason.THROTTLED
    stage = Stage.SITE

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        environment = queue.environment.name
        until = self.board.environment_state(environment).throttled_until.get(run.site)
        if until is None or until <= self.board.now:
            return None
        return self.make_blocker(run.site, until=until, environment=environment, site=run.site)

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures, left = blocker.figures, format_duration(blocker.left_s)
        return f"{figures['environment']} takes no more starts from {figures['site']} for {left}"


class StartRate(Constraint):
    """Keeps each Tableau site within `starts_per_hour`, before Tableau has to refuse a start.

    Each attempt counts as one start, unless it certainly made no job. When it leaves its slot, the
    time of its start is stored, so that the count survives a takeover.
    """

    name = "start_rate"
    reason = Reason.THROTTLED
    stage = Stage.SITE

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        environment, limit = queue.environment.name, queue.environment.start_limit
        if limit is None or run.kind not in _COUNTED_KINDS:
            return None
        site, per_hour = limit.tableau_site(run.site), limit.per_hour
        stored = self.board.environment_state(environment).recent_starts.get(site, [])
        if len(stored) + len(queue.running) < per_hour:
            return None
        in_slots = (it for it in queue.running.values() if limit.tableau_site(it.site) == site)
        starts = sorted([*stored, *(at for at in map(_started_at, in_slots) if at is not None)])
        if len(starts) < per_hour or (until := starts[-per_hour] + HOUR) <= self.board.now:
            return None
        return self.make_blocker(
            site, until=until, environment=environment, site=run.site, limit=per_hour
        )

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        limit = blocker.figures["limit"]
        return f"{Throttle.describe(blocker, reader)}, as it may have {limit:,} starts an hour"

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        limit = queue.environment.start_limit
        if limit is None:
            return
        site = limit.tableau_site(run.site)
        if (started_at := _started_at(run)) is not None:
            state = self.board.change_environment(queue.environment.name)
            stored = state.recent_starts.setdefault(site, [])
            insort(stored, started_at)
            del stored[: bisect_left(stored, self.board.now - HOUR)]
        self.unblock(site, queue)


def _started_at(run: Run) -> Instant | None:
    """When the run's start arrived, if it counts. That may be well after it was sent."""
    attempt = run.attempt
    if attempt is None or attempt.made_no_job or run.kind not in _COUNTED_KINDS:
        return None
    return attempt.sent_at if attempt.reached_at is None else attempt.reached_at
