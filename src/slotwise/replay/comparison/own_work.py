"""What Slotwise's stored runs show of the time when imported work was cut over."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Reason

_NUDGE_S = 0.001  # a due time is a little late once the clock has been set back


class OwnWork:
    """The jobs that Slotwise started, and the firings that were its to make."""

    def __init__(self, runs: Iterable[Run]) -> None:
        self.jobs: dict[str, Instant | None] = {}  # by id: the due time, if it was fired
        self._firings: defaultdict[str, list[tuple[Instant, Instant]]] = defaultdict(list)
        for run in runs:
            started = (it.job_id for it in run.attempts if it.job_id and not it.follows)
            self.jobs |= dict.fromkeys(started, run.due_at)
            if run.firings and run.due_at and not _was_left_to_tableau(run):
                self._firings[run.name].append((run.due_at, run.last_due_at or run.due_at))
        for spans in self._firings.values():
            spans.sort()

    def has_firing(self, name: str, due_at: Instant) -> bool:
        """Whether a task or chain was cut over at this firing, even if no job came of it."""
        spans = self._firings.get(name, [])
        after = bisect_right(spans, (due_at + _NUDGE_S, NEVER))
        return after > 0 and due_at <= spans[after - 1][1]


def _was_left_to_tableau(run: Run) -> bool:
    """A watch-only environment also records the firings of work that is not cut over."""
    if run.reason is Reason.WATCH_ONLY and run.blocker:
        return not run.blocker.figures["cut_over"]
    return run.reason is Reason.STOOD_DOWN
