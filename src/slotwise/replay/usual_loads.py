"""When a table is usually loaded, and so when its next loads are expected."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from slotwise.core.model.clock import DAY, HOUR, MINUTE, Instant
from slotwise.core.model.loads import LONGEST_UNDER_WAY_S, LoadStatus
from slotwise.replay.simulator import OVERRUN_SHARE

HISTORY_S = 28 * DAY
MAX_LOADS = 500  # of one table's history
_BURST_S = 15 * MINUTE  # loads this close count as one
_MIN_DAYS = 3
_MIN_SHARE_ON_USUAL_DAYS = 0.75
_MAX_SPREAD_S = 2 * HOUR  # half of the loads must be this near their usual time
_MAX_DAYS_MISSED = 2  # in a row; after more, its pipeline may have been retired
_LONGEST_OVERDUE_S = 6 * HOUR
_SOONEST_S = 5 * MINUTE


class Habit(NamedTuple):
    """The times of day and the weekdays at which a table is loaded."""

    zone: tzinfo
    times_s: Sequence[float]  # after midnight; a night's later loads may be over a day after it
    weekdays: frozenset[int]

    def between(self, start: Instant, end: Instant) -> Iterator[Instant]:
        first, last = (datetime.fromtimestamp(it, self.zone).date() for it in (start - DAY, end))
        for day in _days(first, last):
            if day.weekday() in self.weekdays:
                midnight = datetime.combine(day, time(), self.zone)
                times = ((midnight + timedelta(seconds=it)).timestamp() for it in self.times_s)
                yield from (it for it in times if start < it <= end)


def find_habit(heard: Sequence[Instant], now: Instant, zone: tzinfo) -> Habit | None:
    """`heard` has the table's recent loads, oldest first. None if they are too few or irregular."""
    if len(heard) == MAX_LOADS and max(b - a for a, b in pairwise([*heard, now])) < HOUR:
        # So many loads fit in too few days for the rule below, but they never stop.
        gap_s = max((heard[-1] - heard[0]) / len(heard), _BURST_S)
        return Habit(zone, [n * gap_s for n in range(round(DAY / gap_s))], frozenset(range(7)))
    loads = [_local(it, zone) for it in _without_bursts(heard)]
    if len(loads) < _MIN_DAYS:
        return None
    day_start = timedelta(seconds=_quietest_s(loads))
    by_day = defaultdict(list)
    for load in loads:
        day = (load - day_start).date()
        by_day[day].append((load - datetime.combine(day, time())).total_seconds())
    today = (_local(now, zone) - day_start).date()
    weekdays = _usual_weekdays(list(by_day), today)
    days = [times_s for day, times_s in by_day.items() if day.weekday() in weekdays]
    if len(days) < max(_MIN_DAYS, _MIN_SHARE_ON_USUAL_DAYS * len(by_day)):
        return None
    missed = [it for it in _days(max(by_day), today)[1:-1] if it.weekday() in weekdays]
    times_s = _usual_times_s(days) if len(missed) <= _MAX_DAYS_MISSED else []
    return Habit(zone, times_s, weekdays) if times_s else None


def expected_loads(
    habit: Habit | None, status: LoadStatus, now: Instant, until: Instant
) -> list[Instant]:
    """A table's next loads. Its latest stands for the usual time that is nearest to it."""
    usual = list(habit.between(now - 7 * DAY, until + 7 * DAY)) if habit else []
    found, latest = [], status.heard_at or now
    if (since := status.under_way_since) is not None:
        in_time = (it for it in usual if now < it < since + LONGEST_UNDER_WAY_S)
        last_chance = since + LONGEST_UNDER_WAY_S - 1
        latest = next(in_time, max(min(_a_while_after(since, now), last_chance), now))
        found.append(latest)
    nearest = min(range(len(usual)), key=lambda place: abs(usual[place] - latest), default=0)
    owed = usual[nearest + 1 :]
    past = bisect_right(owed, now)
    if 0 < past < len(owed) and not found and status.failed_since is None:
        due_at, next_at = owed[past - 1 : past + 1]
        if now - due_at < min(_LONGEST_OVERDUE_S, next_at - now):
            found.append(_a_while_after(due_at, now))
    return sorted(it for it in {*found, *owed[past:]} if it <= until)


def _a_while_after(since: Instant, now: Instant) -> Instant:
    """The longer something has been awaited, the longer it is likely to take yet."""
    return now + max((now - since) * OVERRUN_SHARE, _SOONEST_S)


def _without_bursts(heard: Sequence[Instant]) -> list[Instant]:
    kept: list[Instant] = []
    for at in heard:
        if not kept or at - kept[-1] >= _BURST_S:
            kept.append(at)
    return kept


def _quietest_s(loads: Sequence[datetime]) -> float:
    """Where the table's day begins, so that loads on either side of midnight stay together."""
    times_s = sorted(it.hour * HOUR + it.minute * MINUTE for it in loads)
    start, end = max(pairwise([*times_s, times_s[0] + DAY]), key=lambda gap: gap[1] - gap[0])
    return (start + end) / 2 % DAY


def _usual_weekdays(loaded: Sequence[date], today: date) -> frozenset[int]:
    """Those on which it was loaded at least half of the time, or that have not come round yet."""
    seen = Counter(it.weekday() for it in _days(loaded[0], max(loaded[-1], today - timedelta(1))))
    hits = Counter(it.weekday() for it in loaded)
    return frozenset(day for day in range(7) if 2 * hits[day] >= seen[day])


def _usual_times_s(days: Sequence[Sequence[float]]) -> list[float]:
    """The median time of a usual day's first load, of its second and so on, if it keeps to them."""
    count = median_low(map(len, days))
    times_s = [median(each) for each in zip(*(it for it in days if len(it) == count), strict=True)]

    def spread_s(usual_s: float) -> float:
        return median(min(abs(it - usual_s) for it in day) for day in days)

    return [it for it in times_s if spread_s(it) <= _MAX_SPREAD_S]


def _local(at: Instant, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(at, zone).replace(tzinfo=None)


def _days(first: date, last: date) -> list[date]:
    return [first + timedelta(n) for n in range((last - first).days + 1)]
