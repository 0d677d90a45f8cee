"""Limits on how often a site may start work."""

from collections.abc import Iterator

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.clock import HOUR, NEVER, Instant, format_duration
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.setup import Kind, StartLimit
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
        return self.block(run.site, until=until, environment=environment, site=run.site)

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures, left = blocker.figures, format_duration(blocker.left_s)
        return f"{figures['environment']} takes no more starts from {figures['site']} for {left}"


class StartRate(Constraint):
    """Keeps each Tableau site within `starts_per_hour`, before Tableau has to refuse a start.

    A run in a slot counts as one start. When it leaves, the time of its start is stored, so the
    count survives a takeover. A start that certainly made no job is not stored.
    """

    name = "start_rate"
    reason = Reason.THROTTLED
    stage = Stage.SITE

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        environment, limit = queue.environment.name, queue.environment.start_limit
        if limit is None or run.kind not in _COUNTED_KINDS:
            return None
        site = limit.tableau_site(run.site)
        starts = sorted(self._starts(queue, limit, site))
        until = starts[-limit.per_hour] + HOUR if len(starts) >= limit.per_hour else -NEVER
        if until <= self.board.now:
            return None
        return self.block(site, until=until, environment=environment, site=run.site)

    describe = staticmethod(Throttle.describe)

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        limit, attempt = queue.environment.start_limit, run.attempt
        if limit is None or attempt is None or run.kind not in _COUNTED_KINDS:
            return
        site = limit.tableau_site(run.site)
        if not attempt.follows and (attempt.reached_at is not None or attempt.job_id):
            starts = self.board.change_environment(queue.environment.name).recent_starts
            known = [*starts.get(site, ()), _started_at(attempt)]
            starts[site] = [at for at in known if at + HOUR > self.board.now]
        self.unblock(site, queue)

    def _starts(self, queue: EnvironmentQueue, limit: StartLimit, site: str) -> Iterator[Instant]:
        yield from self.board.environment_state(queue.environment.name).recent_starts.get(site, ())
        for run in queue.running.values():
            if run.attempt and run.kind in _COUNTED_KINDS and limit.tableau_site(run.site) == site:
                yield _started_at(run.attempt)


def _started_at(attempt: AttemptRecord) -> Instant:
    """Tableau's hour runs from when a start arrives, which may be well after it was sent."""
    return attempt.sent_at if attempt.reached_at is None else attempt.reached_at
