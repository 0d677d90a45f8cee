"""How far behind something has been on each of the last days."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import median
from zoneinfo import ZoneInfo

from slotwise.core.freshness.answers import Freshness
from slotwise.core.freshness.relations import siblings_of
from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.content import ContentState
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.services.backend import Backend
from slotwise.services.freshness.subjects import Subject
from slotwise.store.refreshes import find_refreshes

DAYS = 30


@dataclass(frozen=True, slots=True)
class DayDelay:
    day: date
    refreshes: int  # the successes that ended on it
    longest_s: float  # a delay that outlasts the day counts as far as it had come by midnight
    is_ongoing: bool  # the longest is the one that has not ended


@dataclass(frozen=True, slots=True)
class Delays:
    days: list[DayDelay]  # today comes last
    usual_s: float | None  # the median of each day's longest, among those that have ended
    ongoing_s: float | None

    @property
    def longest_s(self) -> float:
        return max(it.longest_s for it in self.days)

    @property
    def refreshes(self) -> int:
        return sum(it.refreshes for it in self.days)


def delays_of(
    backend: Backend,
    freshness: Freshness,
    subject: Subject,
    behind_since: Instant | None,
    zone: ZoneInfo,
) -> Delays:
    """The caller must be allowed to see the subject."""
    board = freshness.board
    if isinstance(subject, ContentState):
        names = freshness.shown_by(subject).tasks
    else:
        names = [it.name for it in siblings_of(board, subject)]
    series = {it for name in names if (it := board.task_state(name).refreshes.series)}
    with backend.database.read() as connection:
        records = find_refreshes(connection, series, board.now - (DAYS + 1) * DAY)
    return by_day(records, behind_since, board.now, zone)


def by_day(
    records: Sequence[RefreshRecord], behind_since: Instant | None, now: Instant, zone: ZoneInfo
) -> Delays:
    today = datetime.fromtimestamp(now, zone).date()
    days = [today - timedelta(back) for back in reversed(range(DAYS))]
    starts = [datetime.combine(it, time(), zone).timestamp() for it in days]
    ends = [*starts[1:], now]

    def longest(spans: Sequence[tuple[Instant, Instant]]) -> list[float]:
        found = [0.0] * DAYS
        for since, until in spans:
            for at in range(bisect_right(ends, since), bisect_left(starts, until)):
                found[at] = max(found[at], min(until, ends[at]) - since)
        return found

    recent = [it for it in records if it.ended_at >= starts[0]]
    counts = Counter(bisect_right(starts, it.ended_at) - 1 for it in recent)
    spans = [(it.behind_since, it.ended_at) for it in recent if it.behind_since is not None]
    ended, ongoing = longest(spans), longest([] if behind_since is None else [(behind_since, now)])
    return Delays(
        [
            DayDelay(day, counts[at], max(ended[at], ongoing[at]), ongoing[at] > ended[at])
            for at, day in enumerate(days)
        ],
        median(filter(None, ended)) if any(ended) else None,
        None if behind_since is None else max(now - behind_since, 0.0),
    )
