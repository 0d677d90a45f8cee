"""Reads when something should end: after a duration, at a time of day, or at a date and time."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from slotwise.config.errors import ConfigError, config_error, quoted
from slotwise.config.fields.times import duration_s, time_of_day
from slotwise.config.fields.values import line
from slotwise.core.model.clock import DAY, Instant, format_instant
from slotwise.core.model.recurrence import Daily

FURTHEST_S = 366 * DAY  # an end beyond this is more likely a slip than a plan
_MAX_CHARS = 60
_HINT = "Write it as 2h, 06:00 or 2027-03-14 06:00."


class End(NamedTuple):
    at: Instant
    is_duration: bool = False


def future_end(raw: object, zone: ZoneInfo, now: Instant) -> End:
    """A time with no offset is in `zone`, and a time of day is the next such time."""
    typed = line(raw)
    end = _read(typed, zone, now) if len(typed) <= _MAX_CHARS else None
    if end is None:
        raise config_error(f"{quoted(typed)} is not a duration or a time", _HINT)
    if end.at <= now:
        raise config_error(
            f"{quoted(typed)} is not in the future", f"It is now {format_instant(now)}."
        )
    if end.at > now + FURTHEST_S:
        raise config_error(f"{quoted(typed)} is over a year away", "Leave it out to set no end.")
    return end


def _read(typed: str, zone: ZoneInfo, now: Instant) -> End | None:
    with suppress(ConfigError):
        return End(now + duration_s(typed), is_duration=True)
    with suppress(ConfigError):
        return End(Daily(zone, frozenset({time_of_day(typed)})).next_after(now))
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(typed.upper())
        return End(moment.replace(tzinfo=moment.tzinfo or zone).timestamp())
    return None
