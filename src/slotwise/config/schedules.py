"""Schedules as they are written, and the pattern that each stands for."""

from collections.abc import Callable, Mapping
from datetime import time
from typing import Annotated, Any, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo, model_validator

from slotwise.config.errors import config_error
from slotwise.config.fields import times, values
from slotwise.config.fields.cron import cron_pattern
from slotwise.config.fields.dates import Dates
from slotwise.config.fields.model import Model
from slotwise.config.fields.times import DurationOrZero, Seconds, ZoneName, duration_between
from slotwise.config.imported import ImportedSchedule
from slotwise.config.wording import Wording
from slotwise.core.model.calendars import Calendar
from slotwise.core.model.chosen_days import OnBusinessDays, OnCountedDays, OnDates, Roll
from slotwise.core.model.clock import HOUR
from slotwise.core.model.recurrence import (
    ALL_WEEK,
    LAST,
    Cron,
    Daily,
    Every,
    MonthDay,
    Monthly,
    Pattern,
    format_time,
)
from slotwise.core.model.setup import Schedule

MAX_TIMES = 288

_PATTERN_FIELDS = ("every_s", "daily", "weekly", "monthly", "cron")
_DAY_KEYS = ("days", "business_days", "dates")
_EMPTY = "the list is empty, so the schedule would never fire"

T = TypeVar("T")


def _non_empty_list(raw: object, read: Callable[[Any], T]) -> list[T]:
    if not (found := values.read_comma_list(raw, read)):
        raise config_error(_EMPTY)
    return found


def _times(raw: object) -> frozenset[time]:
    found = frozenset(_non_empty_list(raw, times.time_of_day))
    if len(found) > MAX_TIMES:
        raise config_error(
            f"a schedule has at most {MAX_TIMES} times of day",
            Wording("Use `every`.", "Choose Interval."),
        )
    return found


def _format_times(found: frozenset[time]) -> Any:
    formatted = [format_time(at) for at in sorted(found)]
    return formatted[0] if len(formatted) == 1 else formatted


def _days(raw: object, info: ValidationInfo) -> list[int | str] | None:
    if not all(pattern in info.data for pattern in _PATTERN_FIELDS):
        return None  # the pattern is invalid, so the days cannot be checked against it
    if info.data["monthly"]:
        ordered = sorted(set(_non_empty_list(raw, times.month_day)), key=MonthDay.order)
        return [times.format_month_day(day) for day in ordered]
    numbers = {day for span in _non_empty_list(raw, times.weekdays) for day in span}
    if numbers == ALL_WEEK and not (info.data["weekly"] or info.data["cron"]):
        return None
    return [times.SHORT_WEEKDAYS[day] for day in sorted(numbers)]


def _business_days(raw: object) -> list[int | str]:
    numbers = sorted(set(_non_empty_list(raw, times.business_day)), key=lambda it: (it < 0, it))
    return ["last" if number == LAST else number for number in numbers]


_Times = Annotated[frozenset[time], BeforeValidator(_times), PlainSerializer(_format_times)]
_Window = Annotated[
    tuple[time, time],
    BeforeValidator(times.window),
    PlainSerializer(lambda ends: "-".join(map(format_time, ends))),
]


class CatchUp(Model):
    """Decides whether a firing that was missed is made late."""

    within_s: DurationOrZero | None = Field(default=None, alias="within")
    unless_next_within_s: DurationOrZero = Field(default=4 * HOUR, alias="unless_next_within")


class PatternSpec(Model):
    """The keys that say when something recurs. They give exactly one pattern."""

    every_s: Annotated[Seconds, duration_between("1s", "24h")] | None = Field(
        default=None, alias="every"
    )
    daily: _Times | None = None
    weekly: _Times | None = None
    monthly: _Times | None = None
    cron: Annotated[str, BeforeValidator(cron_pattern)] | None = None
    between: _Window | None = None
    days: Annotated[list[int | str] | None, BeforeValidator(_days)] = None
    business_days: Annotated[list[int | str], BeforeValidator(_business_days)] | None = None
    dates: Dates | None = None
    calendar: values.Name | None = None
    roll: Annotated[Roll, values.one_of(Roll, "way to roll")] | None = None
    timezone: ZoneName | None = None

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if sum(getattr(self, field) is not None for field in _PATTERN_FIELDS) != 1:
            raise config_error(
                "a schedule needs exactly one of: every, daily, weekly, monthly, cron"
            )
        if self.every_s and self.every_s % 1:
            raise config_error("the interval must be whole seconds", at=("every",))
        if self.between and not self.every_s:
            raise config_error("`between` goes only with `every`", at=("between",))
        return self

    @model_validator(mode="after")
    def _one_way_to_name_days(self) -> Self:
        given = [key for key in _DAY_KEYS if getattr(self, key) is not None]
        if given[1:]:
            cause = Wording(
                f"`{given[1]}` does not go with `{given[0]}`", "the days are given in two ways"
            )
            raise config_error(cause, "Keep one of them.", at=(given[1],))
        if given and self.cron:
            hint = "Use its fields." if self.days else "Use `daily` or `every`."
            raise config_error(f"`{given[0]}` does not go with `cron`", hint, at=(given[0],))
        if given and self.weekly and not self.days:
            hint = "Use `monthly`, `daily` or `every`."
            raise config_error(f"`{given[0]}` does not go with `weekly`", hint, at=(given[0],))
        if self.dates == []:
            raise config_error(_EMPTY, at=("dates",))
        if not given and (self.weekly or self.monthly):
            example = "[sun]" if self.weekly else "[1, last]"
            raise config_error(
                "the schedule names no days",
                Wording(f"Add them, such as `days: {example}`."),
                at=("days",),
            )
        return self

    @model_validator(mode="after")
    def _has_its_calendar(self) -> Self:
        for key in ("business_days", "roll"):
            if getattr(self, key) and not self.calendar:
                hint = Wording("Name one with `calendar`.", "Choose one.")
                raise config_error("this needs a calendar", hint, at=(key,))
        if self.roll and self.business_days:
            cause = "a business day never needs to be moved"
            raise config_error(cause, Wording("Take out `roll`."), at=("roll",))
        return self

    def pattern(
        self, default_zone: str = "UTC", calendars: Mapping[str, Calendar] | None = None
    ) -> Pattern:
        """Without `calendars`, no day is dropped or moved, and business days are weekdays."""
        pattern = self._by_the_clock(ZoneInfo(self.timezone or default_zone))
        if self.dates:
            pattern = OnDates(pattern, tuple(self.dates))
        if self.calendar is None:
            return pattern
        calendar = Calendar(self.calendar) if calendars is None else calendars[self.calendar]
        if self.business_days:
            numbers = tuple(map(times.business_day, self.business_days))
            return OnCountedDays(pattern, calendar, numbers)
        roll = self.roll or (Roll.NEXT if self.monthly else Roll.SKIP)
        return pattern if calendars is None else OnBusinessDays(pattern, calendar, roll)

    def _by_the_clock(self, zone: ZoneInfo) -> Pattern:
        days = self.days or []
        if self.cron:
            return Cron(zone, self.cron)
        if self.monthly and days:
            return Monthly(zone, self.monthly, frozenset(map(times.month_day, days)))
        weekdays = frozenset(times.SHORT_WEEKDAYS.index(day) for day in days) or ALL_WEEK
        if self.every_s:
            return Every(zone, int(self.every_s), self.between, weekdays)
        return Daily(zone, self.daily or self.weekly or self.monthly or frozenset(), weekdays)


class ScheduleSpec(PatternSpec):
    """One entry of `schedules`."""

    serial: bool = False
    enabled: bool = True
    catch_up: CatchUp = CatchUp()
    imported: ImportedSchedule | None = None

    def resolved(self, name: str, default_zone: str, calendars: Mapping[str, Calendar]) -> Schedule:
        return Schedule(
            name=name,
            recurrence=self.pattern(default_zone, calendars),
            serial=self.serial,
            enabled=self.enabled,
            catch_up_within_s=self.catch_up.within_s,
            unless_next_within_s=self.catch_up.unless_next_within_s,
        )
