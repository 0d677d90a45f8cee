"""Keeping each site's starts under Tableau Cloud's hourly limit, before Tableau has to say so."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from slotwise.core.model.clock import HOUR, format_duration
from slotwise.executors.protocol import Throttled, Unanswered


class Quota:
    def __init__(self, per_hour: int | None, timer: Callable[[], float]) -> None:
        self.per_hour = per_hour
        self._timer = timer
        self._starts: defaultdict[str, deque[float]] = defaultdict(deque)  # in the last hour

    @contextmanager
    def start_on(self, content_url: str) -> Iterator[None]:
        """Raises `Throttled` if none is left. A start that certainly did nothing uses none."""
        starts, per_hour, now = self._starts[content_url.lower()], self.per_hour, self._timer()
        while starts and starts[0] + HOUR <= now:
            starts.popleft()
        if per_hour is not None and len(starts) >= per_hour:
            wait_s = starts[-per_hour] + HOUR - now
            message = (
                f"The site has had its {per_hour:,} starts in an hour. "
                f"The next may go in {format_duration(wait_s)}."
            )
            raise Throttled(message, wait_s)
        try:
            yield
        except Unanswered:
            starts.append(self._timer())
            raise
        starts.append(self._timer())
