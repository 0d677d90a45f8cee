"""Chart axes, for the pages and for replay's report.

Positions are percentages, so that a chart can stretch while its text keeps its size.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from slotwise.core.model.clock import DAY, HOUR, MINUTE, Instant, format_duration

_MIN_WIDTH = 0.0015  # share of the axis; a thinner bar could not be seen
_LABEL_MARGIN = 0.025  # share of the axis; a label nearer to an end would be cut off
_MAX_TIME_STEPS = 9
_TIME_STEPS_S = (10, 30, *(MINUTE * n for n in (1, 5, 10, 15, 30, 60, 120, 180, 360)))
_MAX_DURATION_STEPS = 5
_DURATION_STEPS_S = (
    *(1, 2, 5, 10, 15, 30),
    *(MINUTE * n for n in (1, 2, 5, 10, 15, 30)),
    *(HOUR * n for n in (1, 2, 3, 6, 12)),
)


@dataclass(frozen=True, slots=True)
class Axis:
    """Maps values to positions on a chart, and says where the ticks go and how they read."""

    title: str
    low: float
    high: float
    ticks: Sequence[float]
    format_value: Callable[[float], str]

    def share(self, start: float, end: float) -> float:
        """Returns the fraction of the axis that a range covers, ignoring what lies outside."""
        return max(min(end, self.high) - max(start, self.low), 0) / (self.high - self.low or 1)

    def percent(self, value: float) -> float:
        return round(100 * self.share(self.low, value), 2)

    def x(self, value: float) -> str:
        return format_percent(self.share(self.low, value))

    def width(self, start: float, end: float) -> str:
        return format_percent(max(self.share(start, end), _MIN_WIDTH))


def time_axis(since: Instant, until: Instant, zone: ZoneInfo) -> Axis:
    """Returns an axis whose ticks fall on round times of day in `zone`."""
    length_s = until - since
    step_s = next((it for it in _TIME_STEPS_S if length_s / it <= _MAX_TIME_STEPS), 12 * HOUR)
    offset = datetime.fromtimestamp(since, zone).utcoffset()
    start, end = since + _LABEL_MARGIN * length_s, until - _LABEL_MARGIN * length_s
    first = start + -(start + (offset.total_seconds() if offset else 0)) % step_s
    ticks = [first + n * step_s for n in range(math.ceil((end - first) / step_s))]
    pattern = "%H:%M:%S" if step_s < MINUTE else "%H:%M"
    return Axis(
        "", since, until, ticks, lambda at: f"{datetime.fromtimestamp(round(at), zone):{pattern}}"
    )


def duration_axis(title: str, max_s: float) -> Axis:
    """Returns an axis from zero to a round duration of at least `max_s`."""
    min_step_s = max_s / _MAX_DURATION_STEPS
    days_s = math.ceil(min_step_s / DAY) * DAY
    step_s = next((it for it in _DURATION_STEPS_S if it >= min_step_s), days_s)
    ticks = [step_s * n for n in range(max(math.ceil(max_s / step_s), 1) + 1)]
    return Axis(title, 0, ticks[-1], ticks, format_duration)


def format_percent(share: float) -> str:
    return f"{100 * share:.2f}%"


def ceiling(value: float) -> float:
    """Rounds up to a number that suits the top of an axis, because its half is round too."""
    value = max(value, 1)
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)
