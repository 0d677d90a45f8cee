"""Which of the firings due since a cursor still run, and which were missed."""

from dataclasses import dataclass
from math import nextafter

from slotwise.core.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.core.setup import Schedule

MERELY_LATE_S = 5 * MINUTE
CATCH_UP_WITHIN_S = HOUR
_LONGEST_DAY_S = DAY + HOUR  # when the clocks go back


@dataclass(frozen=True, slots=True)
class Stretch:
    first: Instant
    last: Instant
    count: int


@dataclass(frozen=True, slots=True)
class Due:
    missed: Stretch | None
    catch_up: Instant | None
    on_time: tuple[Instant, ...]
    next_at: Instant


def due(schedule: Schedule, cursor: Instant, now: Instant) -> Due:
    """Sort the firings in `(cursor, now]`, in time that does not grow with those missed."""
    recurrence = schedule.recurrence
    too_late = _just_before(now - MERELY_LATE_S)
    missed = catch_up = None
    at = recurrence.next_after(cursor)
    if at <= too_late:
        latest = recurrence.last_until(too_late)
        at = recurrence.next_after(latest)
        if now - latest <= _within_s(schedule, at - latest) and (
            at - now > schedule.unless_next_within_s
        ):
            catch_up, too_late = latest, _just_before(latest)
        missed = stretch(schedule, cursor, too_late)
    on_time = []
    while at <= now:
        on_time.append(at)
        at = recurrence.next_after(at)
    return Due(missed, catch_up, tuple(on_time), at)


def all_missed(schedule: Schedule, cursor: Instant, now: Instant) -> Due:
    return Due(stretch(schedule, cursor, now), None, (), schedule.recurrence.next_after(now))


def stretch(schedule: Schedule, after: Instant, until: Instant) -> Stretch | None:
    recurrence = schedule.recurrence
    first = recurrence.next_after(after)
    if first > until:
        return None
    return Stretch(first, recurrence.last_until(until), recurrence.count(after, until))


def _within_s(schedule: Schedule, gap_s: float) -> float:
    if schedule.catch_up_within_s is not None:
        return schedule.catch_up_within_s
    return gap_s / 2 if gap_s > _LONGEST_DAY_S else CATCH_UP_WITHIN_S


def _just_before(instant: Instant) -> Instant:
    return nextafter(instant, -NEVER)
