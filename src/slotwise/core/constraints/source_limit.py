"""A source's limit on how many jobs use it at a time, across all sites and environments.

A run starts only when each of its sources has room, so it never holds one while it waits for
another. Left at that, a run could starve in two ways. Its two sources might never be free together,
or another environment, whose queue is asked first, might take each place as it comes free.

So a blocked run reserves a place in each of its sources, against the runs that come after it by
priority and arrival. That order is the same everywhere, so no two runs wait for each other. A
source has at most two reservations for each environment: one for runs that need several sources,
and one for the rest.
"""

from collections import Counter, defaultdict
from itertools import chain, islice

from slotwise.core.constraints.base import Constraint, Reader
from slotwise.core.constraints.slots import describe_external
from slotwise.core.model.blockers import Blocker
from slotwise.core.model.runs import Run
from slotwise.core.model.sources import Reservation
from slotwise.core.model.status import Reason
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.core.queue.external_jobs import ExternalJobs
from slotwise.plurals import pluralize

_MAX_HOLDERS_NAMED = 3


class SourceLimit(Constraint):
    name = "source_limit"
    reason = Reason.SOURCE_LIMIT

    def on_load(self) -> None:
        self._external: Counter[str] | None = None

    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        if not run.sources or not (limits := self._limits(run)):
            return None
        own = self._reservation(run, queue, limits)
        for source, limit in limits.items():
            holders = [it.running_by_source.get(source, {}) for it in self.board.queues.values()]
            external = self.external_jobs()[source]
            used = sum(map(len, holders)) + external
            reservations = self.board.source_state(source).reservations
            ahead = [it.run for it in reservations if _holds_back(it, own)] if used < limit else []
            if used + len(ahead) >= limit:
                running = (each.ref for each in chain(*(it.values() for it in holders)))
                by = tuple(islice(ahead or running, _MAX_HOLDERS_NAMED))
                figures = {"used": used, "limit": limit, "external": external, "kept": len(ahead)}
                return self.make_blocker(source, by=by, until=None, **figures)
        return None

    @staticmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        figures = blocker.figures
        text = f"The source {blocker.subject} has {figures['used']} of "
        text += f"{pluralize(figures['limit'], 'place')} in use"
        text += describe_external(figures["external"], 0)
        seen = [f"{it.name} (run {it.run_id})" for it in blocker.by if reader.sees(it)]
        if figures["kept"]:
            return f"{text}, and keeps the rest for {', '.join(seen) or 'work that came first'}"
        others = " and others" if len(seen) < figures["used"] - figures["external"] else ""
        return f"{text}, by {', '.join(seen)}{others}" if seen else text

    def external_jobs(self) -> Counter[str]:
        """How many jobs that others started are at work on each source."""
        board = self.board
        if self._external is None:
            by_job = defaultdict[tuple[str, str], set[str]](set)  # two sites may show one job
            for name in board.queues:
                state = board.environment_state(name)
                for site in state.outside_jobs.keys() - state.long_unread:
                    for job in state.outside_jobs[site]:
                        if job.began_at is not None:
                            by_job[name, job.id] |= board.source_map.of_job(name, site, job)
            self._external = Counter(chain(*by_job.values()))
        return self._external

    def on_blocked(self, run: Run, blocker: Blocker, queue: EnvironmentQueue) -> None:
        limits = self._limits(run)
        own = self._reservation(run, queue, limits)
        for source in limits:
            if not (own.needs_several or self._is_contested(source, run, queue)):
                continue  # it would hold nobody back, and costs a write for each start
            reservations = self.board.source_state(source).reservations
            rival = next((it for it in reservations if _line(it) == _line(own)), None)
            if rival and rival.run.run_id != run.id and _order(rival) < _order(own):
                continue
            if rival != own:
                others = [it for it in reservations if it is not rival]
                self.board.change_source(source).reservations = [*others, own]
            queue.single_out(run)

    def on_withdraw(self, run: Run, queue: EnvironmentQueue) -> None:
        for source in run.sources:
            reservations = self.board.source_state(source).reservations
            others = [it for it in reservations if it.run.run_id != run.id]
            if len(others) < len(reservations):
                self.board.change_source(source).reservations = others
                self.unblock(source)

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        for source in run.sources:
            self.unblock(source)

    def on_external_jobs(self, before: ExternalJobs, queue: EnvironmentQueue) -> None:
        counted, self._external = self._external, None
        for source in counted or ():
            self.unblock(source)

    def _is_contested(self, source: str, run: Run, queue: EnvironmentQueue) -> bool:
        """Whether another environment uses the source now, or did when this run reserved it."""
        others = (it for it in self.board.queues.values() if it is not queue)
        reservations = self.board.source_state(source).reservations
        return any(it.run.run_id == run.id for it in reservations) or any(
            it.waiting_by_source.get(source) or it.running_by_source.get(source) for it in others
        )

    def _limits(self, run: Run) -> dict[str, int]:
        sources = filter(None, map(self.board.setup.sources.get, run.sources))
        return {it.name: it.concurrent for it in sources if it.concurrent is not None}

    def _reservation(
        self, run: Run, queue: EnvironmentQueue, limits: dict[str, int]
    ) -> Reservation:
        """A run keeps the priority that it reserved with, which is what others go by."""
        held = (it for source in limits for it in self.board.source_state(source).reservations)
        own = (it.priority for it in held if it.run.run_id == run.id)
        environment, priority = queue.environment.name, next(own, queue.priority_of(run))
        return Reservation(run.ref, environment, len(limits) > 1, priority, run.arrived_at)


def _line(reservation: Reservation) -> tuple[str, bool]:
    return reservation.environment, reservation.needs_several


def _order(reservation: Reservation) -> tuple[int, float, int | None]:
    return reservation.priority, reservation.arrived_at, reservation.run.run_id


def _holds_back(reservation: Reservation, asking: Reservation) -> bool:
    """Within one environment, a run that needs only this source is left to the queue's order."""
    if reservation.run.run_id == asking.run.run_id:
        return False
    can_starve = reservation.needs_several or reservation.environment != asking.environment
    return can_starve and _order(reservation) < _order(asking)
