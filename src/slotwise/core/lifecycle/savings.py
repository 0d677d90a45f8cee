"""The slot time that a refresh takes in a week, and how much of it a slower pace would save."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from slotwise.core.board import Board
from slotwise.core.freshness.findings import drivers_of
from slotwise.core.model.clock import WEEK
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.core.model.setup import Task
from slotwise.core.readiness import readiness_of

WEEKS_MEASURED = 4


@dataclass(frozen=True, slots=True)
class Cost:
    """What a task takes at its usual pace."""

    runs_per_week: float
    run_s: float

    def weekly_s(self, every_s: float | None = None) -> float:
        """With `every_s`, it runs no more often than that."""
        runs = min(self.runs_per_week, WEEK / every_s) if every_s else self.runs_per_week
        return runs * self.run_s


def cost_of(board: Board, task: Task, records: Sequence[RefreshRecord]) -> Cost | None:
    """`records` are its successes in the weeks measured. With none, the cost is not known.

    A schedule gives the pace from the first day. Other work goes by how often it has run.
    """
    if not records:
        return None
    now, setup = board.now, board.setup
    run_s = fmean(it.ended_at - it.started_at for it in records)
    drivers = [it for it in drivers_of(board, task) if it.enabled]
    readiness = filter(None, (readiness_of(board, it.name) for it in drivers))
    schedules = [setup.schedules[it.schedule] for it in drivers if it.schedule]
    if not schedules or any(not it.schedule_decides for it in readiness):
        weeks = max((now - records[0].started_at) / WEEK, 1.0)
        return Cost(len(records) / weeks if drivers else 0.0, run_s)
    until = now + WEEKS_MEASURED * WEEK
    firings = sum(it.recurrence.count(now, until) for it in schedules if it.enabled)
    return Cost(firings / WEEKS_MEASURED, run_s)
