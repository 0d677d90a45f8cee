"""What a constraint is, and the list through which a board asks all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from slotwise.core.model.blockers import Blocker, WorkRef
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue, Stage
from slotwise.core.queue.external_jobs import ExternalJobs

if TYPE_CHECKING:
    from slotwise.core.board import Board


@dataclass(frozen=True, slots=True)
class Reader:
    """Who a sentence is for. The services decide what a caller may see."""

    sees: Callable[[WorkRef], bool]
    sees_outage_causes: bool = False

    @classmethod
    def owner_of(cls, own: Run | WorkRef) -> "Reader":
        """Whoever gets mail about this work: its owner or, if it has none, its site's people."""
        return cls(lambda work: work.site == own.site and own.owner in (None, work.owner))


class Constraint(ABC):
    """One reason why a run may not start.

    A blocked run is not asked about again until its blocker's `until`, an edit of the set-up, or
    a call of `unblock`. So a constraint must call `unblock` when it may have room again.
    """

    name: ClassVar[str]  # stored with the runs that it ends, so it never changes
    reason: ClassVar[Reason]
    stage: ClassVar[Stage] = Stage.RUN
    # What a blocked run becomes. Only the first and the last stage can hold or end a run.
    status: ClassVar[Status] = Status.QUEUED

    def __init__(self, board: "Board") -> None:
        assert self.status is Status.QUEUED or self.stage in (Stage.PLACEMENT, Stage.CHOSEN)
        self.board = board
        self.on_load()

    @abstractmethod
    def check(self, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        """What blocks this waiting run now, if anything. It changes nothing, as `why` asks too."""

    @staticmethod
    @abstractmethod
    def describe(blocker: Blocker, reader: Reader) -> str:
        """One of its blockers in words, from the blocker's data alone."""

    def blocks_from(self, run: Run, queue: EnvironmentQueue) -> Instant:
        """When time alone may have it set aside a run that now competes, if ever."""
        return NEVER

    def on_load(self) -> None:
        """Set up what it counts. The board is still empty, and `on_start` follows for each run."""

    def on_start(self, run: Run, queue: EnvironmentQueue) -> None:
        """A run has taken a slot, or was found in one as the board was loaded."""

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        """A run has left its slot."""

    def on_rename(self, run: Run, queue: EnvironmentQueue) -> None:
        """A run in a slot has a new name."""

    def on_external_jobs(self, before: ExternalJobs, queue: EnvironmentQueue) -> None:
        """The jobs that others run in the environment have changed."""

    def on_blocked(self, run: Run, blocker: Blocker, queue: EnvironmentQueue) -> None:
        """Its blocker, of the stage `RUN` or `CHOSEN`, has stopped a run whose turn it was."""

    def on_withdraw(self, run: Run, queue: EnvironmentQueue) -> None:
        """A waiting run has left its place in the queue, if only to be placed again."""

    def review(self, queue: EnvironmentQueue) -> Iterable[tuple[Run, Blocker]]:
        """The waiting runs that it ends because time has passed."""
        return ()

    def make_blocker(
        self,
        subject: str,
        *,
        until: Instant | None = None,
        by: tuple[WorkRef, ...] = (),
        **figures: Any,
    ) -> Blocker:
        """Make one of its blockers. The figures must be plain JSON."""
        now = self.board.now
        return Blocker(self.name, self.reason, subject, now, self.status, until, by, figures)

    def unblock(self, subject: str, queue: EnvironmentQueue | None = None) -> None:
        """Have the runs that it blocked on this subject asked about again, in one or all queues."""
        for each in [queue] if queue else self.board.queues.values():
            each.unblock((self.name, subject))


class ConstraintList:
    """One board's constraints, in order."""

    def __init__(self, constraints: Iterable[Constraint]) -> None:
        self._all = tuple(constraints)
        self._by_name = {it.name: it for it in self._all}
        self._checks = [[it.check for it in self._all if it.stage is stage] for stage in Stage]
        # These are called for every start, so those that do nothing are left out.
        self._on_start, self._on_end, self._on_withdraw, self._reviews, self._blocks_from = (
            [getattr(it, hook) for it in self._all if _overrides(it, hook)]
            for hook in ("on_start", "on_end", "on_withdraw", "review", "blocks_from")
        )

    def __iter__(self) -> Iterator[Constraint]:
        return iter(self._all)

    def check(self, stage: Stage, run: Run, queue: EnvironmentQueue) -> Blocker | None:
        for check in self._checks[stage]:
            if blocker := check(run, queue):
                return blocker
        return None

    def blocks_from(self, run: Run, queue: EnvironmentQueue) -> Instant:
        return min((hook(run, queue) for hook in self._blocks_from), default=NEVER)

    def review(self, queue: EnvironmentQueue) -> Iterator[tuple[Run, Blocker]]:
        for review in self._reviews:
            yield from review(queue)

    def on_start(self, run: Run, queue: EnvironmentQueue) -> None:
        for hook in self._on_start:
            hook(run, queue)

    def on_end(self, run: Run, queue: EnvironmentQueue) -> None:
        for hook in self._on_end:
            hook(run, queue)

    def on_rename(self, run: Run, queue: EnvironmentQueue) -> None:
        for constraint in self._all:
            constraint.on_rename(run, queue)

    def on_external_jobs(self, before: ExternalJobs, queue: EnvironmentQueue) -> None:
        for constraint in self._all:
            constraint.on_external_jobs(before, queue)

    def on_blocked(self, run: Run, blocker: Blocker, queue: EnvironmentQueue) -> None:
        self._by_name[blocker.constraint].on_blocked(run, blocker, queue)

    def on_withdraw(self, run: Run, queue: EnvironmentQueue) -> None:
        for hook in self._on_withdraw:
            hook(run, queue)


def _overrides(constraint: Constraint, hook: str) -> bool:
    return getattr(type(constraint), hook) is not getattr(Constraint, hook)
