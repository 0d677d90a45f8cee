"""Counts of what became of runs, whether they were real or replayed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from slotwise.core.model.clock import MINUTE
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason

LONG_WAIT_S = 5 * MINUTE


class Group(NamedTuple):
    """Runs that are counted together. Whoever may see one of them may see them all."""

    environment: str
    site: str
    kind: Kind
    owner: str | None

    @classmethod
    def of(cls, run: Run) -> "Group":
        return cls(run.environment or "", run.site, run.kind, run.owner)

    @property
    def name(self) -> str:
        return self.site


@dataclass(slots=True)
class Tally:
    started: int = 0
    long_waits: int = 0
    wait_s: float = 0.0
    expired: int = 0
    out_of_hours: int = 0

    def add_run(self, run: Run) -> None:
        self.expired += run.reason is Reason.EXPIRED
        self.out_of_hours += run.reason is Reason.DAILY_LIMIT
        if run.started_at is not None:
            self.started += 1
            self.wait_s += run.started_at - run.in_line_since
            self.long_waits += run.started_at - run.in_line_since > LONG_WAIT_S

    def add(self, other: "Tally") -> None:
        self.started += other.started
        self.long_waits += other.long_waits
        self.wait_s += other.wait_s
        self.expired += other.expired
        self.out_of_hours += other.out_of_hours

    @property
    def cancelled(self) -> int:
        return self.expired + self.out_of_hours

    @property
    def mean_wait_s(self) -> float:
        return self.wait_s / self.started if self.started else 0.0

    def wait_saved_s(self, after: "Tally") -> float:
        """It goes by the mean, since more runs start when fewer are coalesced as they wait."""
        return (self.mean_wait_s - after.mean_wait_s) * min(self.started, after.started)


Tallies: TypeAlias = defaultdict[Group, Tally]


def total(tallies: Tallies, groups: Iterable[Group]) -> Tally:
    result = Tally()
    for group in groups:
        if group in tallies:
            result.add(tallies[group])
    return result
