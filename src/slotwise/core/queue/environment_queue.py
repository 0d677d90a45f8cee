"""One environment's slots and the runs that compete for them. Replay drives one directly."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.estimates import Estimates
from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.runs import Reason, Run
from slotwise.core.model.setup import CRITICAL_PRIORITY, Environment, Kind, Task
from slotwise.core.queue import order
from slotwise.core.queue.external_jobs import ExternalJobs, YieldPolicy
from slotwise.core.queue.ranked_queue import Gate, RankedQueue
from slotwise.core.queue.ranking import Ranking
from slotwise.core.queue.timers import Timers
from slotwise.core.queue.usage import Usage
from slotwise.core.turns import Turn, Turns

Lane: TypeAlias = tuple[str, Kind | None, Turn | None]
"""A site, the kind whose limit binds, and a turn that its runs were last found to await."""


class EnvironmentQueue:
    def __init__(self, environment: Environment, estimates: Estimates, turns: Turns) -> None:
        self.environment = environment
        self.estimates = estimates
        self.usage = Usage(environment.limits)
        self.external_jobs = ExternalJobs({})
        self.blind_until = -NEVER  # while it is being learnt which slots others have
        self.waiting: dict[str, dict[int, Run]] = {}  # by site; those set aside too
        self.running: dict[int, Run] = {}
        self.throttled: set[str] = set()
        self._turns = turns
        self._load: Counter[tuple[str, Kind]] = Counter()
        self._rescued = 0
        self._courtesy = YieldPolicy()
        self._alarms: Timers[Run] = Timers()
        self._contest: Ranking[Lane] = Ranking(environment, estimates, self._gate_of)
        self._urgent: RankedQueue[Lane] = RankedQueue(self._rank_by_urgency, self._gate_of)
        self._immediate: RankedQueue[Lane] = RankedQueue(self._contest.rank, self._gate_of)
        self._ladders = (self._contest.ladder, self._urgent, self._immediate)

    # What waits.

    def enqueue(self, run: Run, now: Instant) -> None:
        """Let the run compete, from its `not_before` if it has one."""
        self.set_aside(run)
        self._climb(run, now)

    def set_aside(self, run: Run) -> None:
        """Keep the run waiting, out of the competition."""
        self.withdraw(run)
        self.waiting.setdefault(run.site, {})[run.id] = run

    def withdraw(self, run: Run) -> None:
        if self.waiting.get(run.site, {}).pop(run.id, None):
            self._alarms.clear(run)
            self._contest.leave(run)
            self._urgent.remove(run)
            self._immediate.remove(run)

    def advance(self, now: Instant) -> Iterator[Run]:
        """Move runs on as their time comes, and yield those that have waited too long."""
        for run in self._alarms.due(now):
            self._climb(run, now)
            if order.expires_at(run, self.environment) <= now:
                self._alarms.clear(run)
                yield run

    def next_at(self, now: Instant) -> Instant:
        sight_at = self.blind_until if self.blind_until > now else NEVER
        reviews_at = min(self._alarms.next_at(), self.usage.next_review_at())
        return min(reviews_at, self._courtesy.next_at(now), sight_at)

    # What runs.

    def choose(self, now: Instant) -> Run | None:
        """The run to start now, if any may. The caller then makes it `occupy` a slot."""
        if self._immediate and (run := self._first(self._immediate)):
            return run
        if len(self.running) >= self.environment.slots or now < self.blind_until:
            return None
        if self.free_slots() <= 0 and not self.external_jobs.pending:
            return None
        run = self._best(now)
        if run is None:
            return None
        urgent = self._rescue(run) if self._urgent else None
        if self.external_jobs.pending and not self._may_pass_neighbours(run, urgent, now):
            return None
        if urgent:
            urgent.rescued = True
        return urgent or run

    def occupy(self, run: Run) -> None:
        self.withdraw(run)
        self.running[run.id] = run
        self._load[run.site, run.kind] += 1
        self._rescued += run.rescued
        self._contest.note_start()
        self._turns.take(run)

    def release(self, run: Run) -> list[Turn]:
        """Free the run's slot, and return its turns, which any pool may be waiting to `open`."""
        del self.running[run.id]
        self._load[run.site, run.kind] -= 1
        self._rescued -= run.rescued
        self._courtesy.start_over()
        self.open((run.site, run.kind))
        return self._turns.give_up(run)

    def free_slots(self) -> int:
        return self.environment.slots - len(self.running) - self.external_jobs.running

    def load(self, site: str, kind: Kind) -> int:
        """How many jobs of a kind the site has running, whoever started them."""
        return self._load[site, kind] + self.external_jobs.load[site, kind]

    def is_at_limit(self, site: str, kind: Kind) -> bool:
        limit = self.environment.limits.of(site).concurrent.get(kind)
        return limit is not None and self.load(site, kind) >= limit

    def is_immediate(self, run: Run) -> bool:
        return run.immediate or not self.environment.queuing

    def is_past_ceiling(self, run: Run) -> bool:
        """Whether a chosen run must fail instead of starting."""
        return len(self.running) >= self.environment.ceiling and self.is_immediate(run)

    # What changes around them.

    def open(self, gate: Gate) -> None:
        for ladder in self._ladders:
            ladder.open(gate)

    def learn(self, work: Run | Task, duration_s: float, now: Instant) -> tuple[str, ...]:
        changed = self.estimates.learn(work.name, work.site, duration_s, now)
        self._contest.note_duration(work.name)
        return changed

    def set_throttled(self, site: str, throttled: bool) -> None:
        if throttled:
            self.throttled.add(site)
        else:
            self.throttled.discard(site)
            self.open(site)

    def set_external_jobs(
        self, jobs: Mapping[str, Sequence[RemoteJob]], unread: Collection[str] = ()
    ) -> None:
        before, self.external_jobs = self.external_jobs, ExternalJobs(jobs, unread)
        for gate in before.load:
            self.open(gate)

    def reconfigure(self, environment: Environment) -> None:
        """The caller enqueues the waiting runs again, as their ranks and alarms may differ."""
        self.environment = self._contest.environment = environment
        self.usage.set_limits(environment.limits)
        for ladder in self._ladders:
            ladder.open_all()

    def _climb(self, run: Run, now: Instant) -> None:
        if run.not_before is not None and run.not_before > now:
            self._alarms.set(run, run.not_before)
            return
        alarm = order.expires_at(run, self.environment)
        if self.is_immediate(run):
            self._immediate.add(run, (run.site, None, None))
        else:
            if run not in self._contest:
                self._contest.enter(run, (run.site, run.kind, None), now)
            urgent_at = order.urgent_at(run, self.environment)
            if urgent_at <= now:
                self._urgent.add(run, (run.site, run.kind, None))
            elif urgent_at != NEVER:
                alarm = urgent_at
        self._alarms.set(run, alarm)

    def _best(self, now: Instant) -> Run | None:
        run = self._first(self._contest.ladder)
        if run and self._contest.rank_again_if_due(now):
            return self._first(self._contest.ladder)
        return run

    def _rescue(self, best: Run) -> Run | None:
        """An urgent run that may go before `best`."""
        if self._rescued >= max(self.environment.slots // 2, 1):
            return None
        if self._priority(best) <= CRITICAL_PRIORITY:
            return None
        urgent = self._first(self._urgent)
        return None if urgent is best else urgent

    def _may_pass_neighbours(self, best: Run, urgent: Run | None, now: Instant) -> bool:
        priority = CRITICAL_PRIORITY if urgent else self._priority(best)
        ahead = self.external_jobs.ahead_of(priority, (urgent or best).arrived_at)
        ours_is_pending = any(
            run.attempt and run.attempt.began_at is None and not run.attempt.follows
            for run in self.running.values()
            if run.reason is not Reason.UNCONFIRMED  # which may be so for hours
        )
        return self._courtesy.allows(self.free_slots(), ahead, ours_is_pending, now)

    def _first(self, ladder: RankedQueue[Lane]) -> Run | None:
        while run := ladder.first():
            turn = self._turns.awaited_by(run)
            if turn is None:
                return run
            ladder.add(run, (run.site, None if self.is_immediate(run) else run.kind, turn))
        return None

    def _gate_of(self, lane: Lane) -> Gate | None:
        site, kind, turn = lane
        if turn in self._turns.holders:
            return turn
        if site in self.throttled:
            return site
        if kind and self.is_at_limit(site, kind):
            return site, kind
        return None

    def _priority(self, run: Run) -> int:
        return order.priority(run, self.environment.policy, self.estimates)

    def _rank_by_urgency(self, run: Run) -> order.Rank:
        return 0, order.urgent_at(run, self.environment), run.arrived_at, run.id
