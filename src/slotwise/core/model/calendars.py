"""Which days are business days."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple, Protocol

WEEKEND = "the weekend"
USUAL_WEEKEND = frozenset({5, 6})
MAX_PERIOD_DAYS = 53 * 7


class PublicYear(NamedTuple):
    holidays: Mapping[date, str]
    weekend: frozenset[date]  # as dates, since a country may change its weekend
    workdays: frozenset[date]  # weekend days that are worked, to make up for a longer holiday


class PublicDays(Protocol):
    """The holidays of a country or a market. Those of the same place compare equal."""

    def year(self, year: int) -> PublicYear: ...

    def last_year(self) -> int:
        """The last year whose holidays are known."""


class _Year(NamedTuple):
    business_days: Sequence[date]
    days_off: Mapping[date, str]


@dataclass(frozen=True)
class Calendar:
    name: str
    weekend: frozenset[int] | None = None  # None: that of `public`, or else the usual one
    public: PublicDays | None = None
    holidays: frozenset[tuple[date, str]] = frozenset()  # each with its name
    workdays: frozenset[date] = frozenset()
    periods: tuple[date, ...] = ()  # the first day of each, in order
    _years: dict[int, _Year] = field(default_factory=dict, init=False, repr=False, compare=False)

    def why_off(self, day: date) -> str | None:
        """The holiday's name, or `WEEKEND`. It is None on a business day."""
        return self._year(day.year).days_off.get(day)

    def is_worked_weekend(self, day: date) -> bool:
        return not self.why_off(day) and self._is_weekend(day, self._public_year(day.year))

    def business_days(self, first: date, last: date) -> list[date]:
        found: list[date] = []
        for year in range(first.year, last.year + 1):
            days = self._year(year).business_days
            found += days[bisect_left(days, first) : bisect_right(days, last)]
        return found

    def on_or_after(self, day: date) -> date | None:
        """The nearest business day, looking as far as the end of the next year."""
        for year in (day.year, day.year + 1):
            days = self._year(year).business_days
            if days and days[-1] >= day:
                return days[bisect_left(days, day)]
        return None

    def on_or_before(self, day: date) -> date | None:
        """The nearest business day, looking as far as the start of the year before."""
        for year in (day.year, day.year - 1):
            days = self._year(year).business_days
            if days and days[0] <= day:
                return days[bisect_right(days, day) - 1]
        return None

    def _year(self, year: int) -> _Year:
        if year not in self._years:
            public, days = self._public_year(year), list(days_of_year(year))
            off = {day: WEEKEND for day in days if self._is_weekend(day, public)}
            # Each step overrules those before it.
            off |= public.holidays if public else {}
            off = _without(off, public.workdays if public else frozenset())
            off |= {day: name for day, name in self.holidays if day.year == year}
            off = _without(off, self.workdays)
            self._years[year] = _Year([day for day in days if day not in off], off)
        return self._years[year]

    def _public_year(self, year: int) -> PublicYear | None:
        return self.public.year(year) if self.public else None

    def _is_weekend(self, day: date, public: PublicYear | None) -> bool:
        if self.weekend is not None:
            return day.weekday() in self.weekend
        return day in public.weekend if public else day.weekday() in USUAL_WEEKEND


def days_from(first: date, last: date) -> Iterator[date]:
    return map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1))


def days_of_year(year: int) -> Iterator[date]:
    return days_from(date(year, 1, 1), date(year, 12, 31))


def _without(days_off: dict[date, str], worked: frozenset[date]) -> dict[date, str]:
    return {day: reason for day, reason in days_off.items() if day not in worked}
