"""Decides which of the firings since a cursor still run, and which were missed."""

from dataclasses import dataclass
from math import nextafter

from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.core.model.setup import Schedule

GRACE_S = 5 * MINUTE
CATCH_UP_WITHIN_S = HOUR
_LONGEST_DAY_S = DAY + HOUR  # when the clocks go back


@dataclass(frozen=True, slots=True)
class FiringRange:
    first: Instant
    last: Instant
    count: int


@dataclass(frozen=True, slots=True)
class DueFirings:
    missed: FiringRange | None
    catch_up: Instant | None
    on_time: tuple[Instant, ...]
    next_at: Instant


def split_firings(schedule: Schedule, cursor: Instant, now: Instant) -> DueFirings:
    """Split the firings in `(cursor, now]`. The cost does not grow with the number missed."""
    recurrence = schedule.recurrence
    too_late = _just_before(now - GRACE_S)
    missed = catch_up = None
    at = recurrence.next_after(cursor)
    if at <= too_late:
        latest = recurrence.last_until(too_late)
        at = recurrence.next_after(latest)
        if now - latest <= _within_s(schedule, latest, at) and (
            at - now > schedule.unless_next_within_s
        ):
            catch_up, too_late = latest, _just_before(latest)
        missed = firings_between(schedule, cursor, too_late)
    on_time = []
    while at <= now:
        on_time.append(at)
        at = recurrence.next_after(at)
    return DueFirings(missed, catch_up, tuple(on_time), at)


def all_missed(schedule: Schedule, cursor: Instant, now: Instant) -> DueFirings:
    return DueFirings(
        firings_between(schedule, cursor, now), None, (), schedule.recurrence.next_after(now)
    )


def firings_between(schedule: Schedule, after: Instant, until: Instant) -> FiringRange | None:
    recurrence = schedule.recurrence
    first = recurrence.next_after(after)
    if first > until:
        return None
    return FiringRange(first, recurrence.last_until(until), recurrence.count(after, until))


def _within_s(schedule: Schedule, firing: Instant, next_at: Instant) -> float:
    if schedule.catch_up_within_s is not None:
        return schedule.catch_up_within_s
    gap_s = next_at - firing
    if next_at == NEVER:  # the last firing of all goes by the gap before it
        gap_s = firing - schedule.recurrence.last_until(_just_before(firing))
    return gap_s / 2 if _LONGEST_DAY_S < gap_s < NEVER else CATCH_UP_WITHIN_S


def _just_before(instant: Instant) -> Instant:
    return nextafter(instant, -NEVER)
