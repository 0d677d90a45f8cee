"""When sources are closed, and when a run that needs them may start."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

from slotwise.core.model.clock import DAY, NEVER, WEEK, Instant
from slotwise.core.model.setup import Closure, Source

_LOOK_AHEAD_S = 400 * DAY
_MAX_STARTS = 2000  # of one closure, once a whole week is known
WEEK_KNOWN_S = WEEK + DAY


class Span(NamedTuple):
    """A time during which at least one of these sources is closed."""

    start: Instant
    end: Instant
    sources: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Timetable:
    """The coming closures of some sources, with those that overlap joined."""

    spans: tuple[Span, ...]
    openings_s: tuple[float, ...]  # how long they are open after each span, as far as is known
    longest_opening_s: float
    is_never_open: bool

    def next_span(self, now: Instant) -> Span | None:
        """The closure that is under way, or else the next."""
        at = self._index(now)
        return self.spans[at] if at < len(self.spans) else None

    def first_start(self, now: Instant, takes_s: float) -> Instant:
        """When work can start and end within one opening. If none is near, any will do."""
        at = self._index(now)
        if at == len(self.spans):
            return now
        span = self.spans[at]
        if now < span.start and now + takes_s <= span.start:
            return now
        for later in range(at, len(self.openings_s)) if takes_s <= self.longest_opening_s else ():
            if takes_s <= self.openings_s[later]:
                return self.spans[later].end
            if self.spans[later].end > now + WEEK:
                break  # or a daily run could wait months, for the night on which the clocks change
        return now if now < span.start else span.end

    def _index(self, now: Instant) -> int:
        return bisect_right(self.spans, now, key=lambda span: span.end)


def timetable(sources: tuple[Source, ...], now: Instant) -> Timetable:
    return _timetable(sources, now // DAY * DAY)


@lru_cache(maxsize=256)
def _timetable(sources: tuple[Source, ...], since: Instant) -> Timetable:
    each = [list(_spans(it.name, closure, since)) for it in sources for closure in it.closed]
    # A closure that comes again is known only up to the last start that was worked out.
    known_until = min((spans[-1].start for spans in each), default=NEVER)
    joined: list[Span] = []
    for span in heapq.merge(*each):
        if span.start > known_until or span.start == NEVER:
            break
        if joined and span.start <= (last := joined[-1]).end:
            names = tuple(dict.fromkeys(last.sources + span.sources))
            joined[-1] = Span(last.start, max(last.end, span.end), names)
        else:
            joined.append(span)
    openings_s = [after.start - before.end for before, after in pairwise(joined)]
    if joined and known_until == NEVER:
        openings_s.append(NEVER)
    is_never_open = not openings_s and bool(joined) and joined[0].start <= since
    return Timetable(tuple(joined), tuple(openings_s), max(openings_s, default=0.0), is_never_open)


def _spans(source: str, closure: Closure, since: Instant) -> Iterator[Span]:
    """A closure's times, from one that is under way. The last starts at `NEVER` if it has ended."""
    start = closure.recurrence.last_until(since)
    if start + closure.lasts_s <= since:
        start = closure.recurrence.next_after(since)
    for made in count():
        yield Span(start, start + closure.lasts_s, (source,))
        ahead_s = _LOOK_AHEAD_S if made < _MAX_STARTS else WEEK_KNOWN_S
        if start == NEVER or (made and start > since + ahead_s):
            return
        end, start = start + closure.lasts_s, closure.recurrence.next_after(start)
        if start < end:  # of the starts within a closure, only the last matters
            start = closure.recurrence.last_until(end)
