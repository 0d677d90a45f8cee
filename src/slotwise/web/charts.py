"""The geometry of charts. Widths are percentages, so a chart stretches and its text does not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from slotwise.core.model.clock import HOUR, MINUTE, Instant

_MAX_TICKS = 9
_STEPS_S = (10, 30, *(each * MINUTE for each in (1, 5, 10, 15, 30, 60, 120, 180, 360)))
_MARGIN = 0.025  # of the width: a label any nearer to an end would be cut


@dataclass(frozen=True, slots=True)
class TimeAxis:
    since: Instant
    until: Instant
    zone: ZoneInfo

    def share(self, start: Instant, end: Instant) -> float:
        """How much of the axis a stretch of time covers."""
        return max(min(end, self.until) - max(start, self.since), 0) / (self.until - self.since)

    def x(self, instant: Instant) -> str:
        return percent(self.share(self.since, instant))

    def width(self, start: Instant, end: Instant) -> str:
        """Never too thin to see."""
        return percent(max(self.share(start, end), 0.0015))

    def ticks(self) -> Iterator[tuple[Instant, str]]:
        """At round times of the viewer's day."""
        length_s = self.until - self.since
        step_s = next((it for it in _STEPS_S if length_s / it <= _MAX_TICKS), 12 * HOUR)
        offset = datetime.fromtimestamp(self.since, self.zone).utcoffset()
        first = self.since + _MARGIN * length_s
        at = first + -(first + (offset.total_seconds() if offset else 0)) % step_s
        while at < self.until - _MARGIN * length_s:
            moment = datetime.fromtimestamp(round(at), self.zone)
            yield at, f"{moment:%H:%M:%S}" if step_s < MINUTE else f"{moment:%H:%M}"
            at += step_s


def percent(share: float) -> str:
    return f"{100 * share:.2f}%"


def ceiling(most: float) -> float:
    """A round top for an axis, whose half is round too."""
    most = max(most, 1)
    power = 10.0 ** math.floor(math.log10(most))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= most)
