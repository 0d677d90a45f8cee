"""How the core counts time, and how it formats times and durations."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import TypeAlias
from zoneinfo import ZoneInfo

Instant: TypeAlias = float
"""Calendar time, in seconds since 1970-01-01 UTC."""

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0
WEEK = 7 * DAY
NEVER: Instant = math.inf
SMALLEST_JUMP_S = 5.0  # a smaller step of the clock is an ordinary correction


@dataclass(frozen=True, slots=True)
class ClockChange:
    """A jump of the clock that a node has seen."""

    by_s: float  # negative if it was set back
    lasted_s: float | None = None  # set if it was put right before Slotwise followed it


def day_around(instant: Instant, zone: ZoneInfo) -> tuple[Instant, Instant]:
    """The local midnights before and after `instant`."""
    today = datetime.fromtimestamp(instant, zone).date()
    start = datetime.combine(today, time(), zone)
    end = datetime.combine(today + timedelta(days=1), time(), zone)
    return start.timestamp(), end.timestamp()


def format_duration(seconds: float) -> str:
    """A duration in its two largest units, such as `1h 30m`."""
    left = max(round(seconds), 0)
    for unit, size, next_unit, next_size in (
        ("d", 86400, "h", 3600),
        ("h", 3600, "m", 60),
        ("m", 60, "s", 1),
    ):
        if left >= size:
            whole, rest = left // size, left % size // next_size
            return f"{whole}{unit} {rest}{next_unit}" if rest else f"{whole}{unit}"
    return f"{left}s"


def format_instant(instant: Instant) -> str:
    return f"{datetime.fromtimestamp(instant, UTC):%Y-%m-%d %H:%M:%S} UTC"
