"""Reads when something should end: after a duration, at a time of day, or at a date and time."""

import re
from contextlib import suppress
from datetime import datetime, time
from typing import NamedTuple
from zoneinfo import ZoneInfo

from slotwise.config.errors import ConfigError, config_error, quoted
from slotwise.config.fields import dates
from slotwise.config.fields.times import duration_s, time_of_day
from slotwise.config.fields.values import line
from slotwise.core.model.clock import DAY, HOUR, MINUTE, Instant, format_instant
from slotwise.core.model.recurrence import Daily

FURTHEST_S = 366 * DAY  # an end beyond this is more likely a slip than a plan
_MAX_CHARS = 60
_DATE_AND_TIME = re.compile(r"(.*?[0-9]),?[ T]([0-9]{1,2}:[0-9:]+(?: ?[ap]m)?)", re.IGNORECASE)
_OFFSET = re.compile(
    r"(?<=:[0-9]{2})(?:\.[0-9]+)? ?"
    r"(?:z|utc|(?P<sign>[-+])(?P<hours>[01][0-9]):?(?P<minutes>[0-5][0-9])?)$",
    re.IGNORECASE,
)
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
    if offset := _OFFSET.search(typed):
        typed = typed[: offset.start()]
        hours, minutes = (int(it or 0) for it in offset.group("hours", "minutes"))
        ahead_s = (hours * HOUR + minutes * MINUTE) * (-1 if offset["sign"] == "-" else 1)
        with suppress(ConfigError):
            return End(_instant(typed, ZoneInfo("UTC"), now + ahead_s) - ahead_s)
    with suppress(ConfigError):
        return End(_instant(typed, zone, now))
    return None


def _instant(typed: str, zone: ZoneInfo, now: Instant) -> Instant:
    with suppress(ConfigError):
        return Daily(zone, frozenset({time_of_day(typed)})).next_after(now)
    with suppress(ConfigError):
        return datetime.combine(dates.day(typed), time(), zone).timestamp()
    if not (parts := _DATE_AND_TIME.fullmatch(typed)):
        raise config_error("expected a date and a time")
    return datetime.combine(dates.day(parts[1]), time_of_day(parts[2]), zone).timestamp()
