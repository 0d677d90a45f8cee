"""Finds the problems in recent runs, and for each the smallest change that is worth making.

What blocks a run does not say what would help it: a site is often at its limit while every slot is
taken too. So blockers only suggest changes, and a replay decides.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from slotwise.core.model.clock import DAY, MINUTE
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason
from slotwise.replay.advice.levers import Change, Lever, Setting, changed, steps
from slotwise.replay.advice.tallies import Group, Tallies, Tally, total
from slotwise.replay.advice.trial import replay
from slotwise.replay.advice.workload import Workload

_MIN_DAYS_OUT_OF_HOURS = 3
_MIN_LONG_WAITS = 10
_MIN_SHARE_OF_LONG_WAITS = 0.2
_MIN_SHARE_HELD = 0.2  # of the time that the worst lever held the runs
_MAX_LEVERS = 3
_MIN_SHARE_OF_WAIT_SAVED = 0.25
_MIN_WAIT_SAVED_S = 30 * MINUTE
_MAX_SHARE_PAID_BY_OTHERS = 0.5
_MIN_SHARE_OF_RUNS_SAVED = 0.5
_NEARLY_ALL = 0.9


class Topic(StrEnum):
    OUT_OF_HOURS = "out_of_hours"
    EXPIRED = "expired"
    ALWAYS_WAITS = "always_waits"


class Problem(NamedTuple):
    topic: Topic
    environment: str
    site: str
    kind: Kind | None  # for long waits
    groups: frozenset[Group]
    runs: int  # how many really had it


@dataclass(slots=True)
class Facts:
    """What really became of some runs."""

    tally: Tally = field(default_factory=Tally)
    out_of_hours_at: list[datetime] = field(default_factory=list)  # in the reset zone
    ran_s: Counter[str] = field(default_factory=Counter)  # by task

    def first_out_of_hours(self) -> dict[date, datetime]:
        return {it.date(): it for it in sorted(self.out_of_hours_at, reverse=True)}


@dataclass(frozen=True)
class Remedy:
    """A change, and what the replays give without it and with it."""

    problem: Problem
    changes: tuple[Change, ...]
    without: Tallies
    with_it: Tallies

    @cached_property
    def before(self) -> Tally:
        return total(self.without, self.problem.groups)

    @cached_property
    def after(self) -> Tally:
        return total(self.with_it, self.problem.groups)

    @property
    def runs_saved(self) -> int:
        return self.before.cancelled - self.after.cancelled

    @property
    def wait_saved_s(self) -> float:
        return self.before.wait_saved_s(self.after)

    @cached_property
    def others(self) -> list[tuple[str, Tally, Tally]]:
        """Every other group's site, and its tallies before and after."""
        groups = (self.without.keys() | self.with_it.keys()) - self.problem.groups
        return [(it.site, total(self.without, [it]), total(self.with_it, [it])) for it in groups]

    @property
    def others_wait_s(self) -> float:
        """How much longer all other runs would wait. It is negative if they gain too."""
        return -sum(before.wait_saved_s(after) for _, before, after in self.others)

    @property
    def others_cancelled(self) -> int:
        return sum(after.cancelled - before.cancelled for _, before, after in self.others)

    @property
    def saves_enough(self) -> bool:
        if self.problem.topic is Topic.ALWAYS_WAITS:
            least_s = max(_MIN_SHARE_OF_WAIT_SAVED * self.before.wait_s, _MIN_WAIT_SAVED_S)
            return self.wait_saved_s >= least_s
        return self.runs_saved >= _MIN_SHARE_OF_RUNS_SAVED * _count(self.problem.topic, self.before)

    @property
    def only_moves_the_problem(self) -> bool:
        if self.problem.topic is Topic.ALWAYS_WAITS:
            is_dear = self.others_wait_s > _MAX_SHARE_PAID_BY_OTHERS * self.wait_saved_s
            return is_dear or self.others_cancelled > self.runs_saved
        return self.others_cancelled > _MAX_SHARE_PAID_BY_OTHERS * self.runs_saved


class Study:
    """Replays a workload under today's set-up. `remedy` replays more, so it is for one thread."""

    def __init__(
        self, workload: Workload, runs: Iterable[Run], may_go_on: Callable[[], bool]
    ) -> None:
        self.setup, self.since, self.until = workload.setup, workload.since, workload.until
        self._workload, self._may_go_on = workload, may_go_on
        self._facts: defaultdict[Group, Facts] = defaultdict(Facts)
        for run in runs:
            self._note(run)
        self._trials: dict[tuple[Change, ...], Tallies] = {}
        self._baseline = replay(workload, self.setup, may_go_on)

    def problems(self, covers: Callable[[Group], bool]) -> list[Problem]:
        """Those that the runs really had, and would have again. The worst comes first."""
        parts = defaultdict(set)
        for group in filter(covers, self._facts):
            for topic in Topic:
                kind = group.kind if topic is Topic.ALWAYS_WAITS else None
                parts[topic, group.environment, group.site, kind].add(group)
        found = []
        for (topic, environment, site, kind), groups in parts.items():
            if not _is_problem(topic, total(self._baseline.tallies, groups)):
                continue
            facts = self.facts(groups)
            is_rare = topic is Topic.OUT_OF_HOURS and not self._is_often_out_of_hours(facts)
            if _is_problem(topic, facts.tally) and not is_rare:
                runs = _count(topic, facts.tally)
                found.append(Problem(topic, environment, site, kind, frozenset(groups), runs))
        return sorted(found, key=lambda it: (it.topic is Topic.ALWAYS_WAITS, -it.runs, it.site))

    def facts(self, groups: Iterable[Group]) -> Facts:
        result = Facts()
        for each in (self._facts[group] for group in groups):
            result.tally.add(each.tally)
            result.out_of_hours_at += each.out_of_hours_at
            result.ran_s.update(each.ran_s)
        return result

    def remedy(self, problem: Problem) -> Remedy | None:
        for levers in self._candidates(problem):
            tries = steps(self.setup, levers)
            if not tries or not (largest := self._try(problem, tries[-1])).saves_enough:
                continue
            for step in tries:
                it = self._try(problem, step)
                is_waits = problem.topic is Topic.ALWAYS_WAITS
                is_whole = is_waits or it.runs_saved >= _NEARLY_ALL * largest.runs_saved
                if it.saves_enough and is_whole and not it.only_moves_the_problem:
                    return it
        return None

    def _candidates(self, problem: Problem) -> Iterator[Sequence[Lever]]:
        """Each lever that held the runs for long, and then all of those together."""
        if problem.topic is Topic.OUT_OF_HOURS:
            yield [Lever(Setting.DAILY_HOURS, problem.environment, problem.site)]
            return
        held_s: Counter[Lever] = Counter()
        for group in problem.groups:
            held_s.update(self._baseline.held_s.get(group, ()))
        least_s = _MIN_SHARE_HELD * max(held_s.values(), default=0)
        levers = [lever for lever, each_s in held_s.most_common(_MAX_LEVERS) if each_s >= least_s]
        levers.sort(key=lambda lever: lever.setting is Setting.SLOTS)  # the others cost nothing
        yield from ([lever] for lever in levers)
        if len(levers) > 1:
            yield levers
        if problem.topic is Topic.EXPIRED:
            yield [Lever(Setting.MAX_WAIT, problem.environment)]

    def _try(self, problem: Problem, changes: tuple[Change, ...]) -> Remedy:
        if changes not in self._trials:
            setup, levers = changed(self.setup, *changes), [it.lever for it in changes]
            outcome = replay(self._workload, setup, self._may_go_on, self._baseline, levers)
            self._trials[changes] = outcome.tallies
        return Remedy(problem, changes, self._baseline.tallies, self._trials[changes])

    def _note(self, run: Run) -> None:
        if environment := self.setup.environments.get(run.environment or ""):
            facts = self._facts[Group.of(run)]
            facts.tally.add_run(run)
            facts.ran_s[run.name] += round(run.ran_s(self.until) or 0)
            if run.reason is Reason.DAILY_LIMIT:
                zone = environment.limits.reset_zone
                facts.out_of_hours_at.append(datetime.fromtimestamp(run.ended_at or 0, zone))

    def _is_often_out_of_hours(self, facts: Facts) -> bool:
        """A busy installation's study covers fewer days than it would take."""
        days = (self.until - self.since) // DAY
        return len(facts.first_out_of_hours()) >= min(_MIN_DAYS_OUT_OF_HOURS, days)


def _count(topic: Topic, tally: Tally) -> int:
    if topic is Topic.ALWAYS_WAITS:
        return tally.long_waits
    return tally.expired if topic is Topic.EXPIRED else tally.out_of_hours


def _is_problem(topic: Topic, tally: Tally) -> bool:
    least = max(_MIN_LONG_WAITS, _MIN_SHARE_OF_LONG_WAITS * tally.started)
    return _count(topic, tally) >= (least if topic is Topic.ALWAYS_WAITS else 1)
