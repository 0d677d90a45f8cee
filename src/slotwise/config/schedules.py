"""Schedules as they are written, and the pattern that each stands for."""

from collections.abc import Callable
from datetime import time
from typing import Annotated, Any, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainSerializer, ValidationInfo, model_validator

from slotwise.config.errors import config_error
from slotwise.config.fields import times
from slotwise.config.fields.cron import cron_pattern
from slotwise.config.fields.model import Model
from slotwise.config.fields.times import DurationOrZero, Seconds, ZoneName, duration_between
from slotwise.config.fields.values import read_list
from slotwise.config.imported import ImportedSchedule
from slotwise.config.wording import Wording
from slotwise.core.model.clock import HOUR
from slotwise.core.model.recurrence import (
    ALL_WEEK,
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

T = TypeVar("T")


def _non_empty_list(raw: object, read: Callable[[Any], T]) -> list[T]:
    """Read a list, one value, or several values separated by commas."""
    found = read_list(raw.split(",") if isinstance(raw, str) and "," in raw else raw, read)
    if not found:
        raise config_error("the list is empty, so the schedule would never fire")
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
        if self.days and self.cron:
            raise config_error("`days` does not go with `cron`", "Use its fields.", at=("days",))
        if not self.days and (self.weekly or self.monthly):
            example = "[sun]" if self.weekly else "[1, last]"
            raise config_error(
                "the schedule names no days", Wording(f"Add them, such as `days: {example}`.")
            )
        return self

    def pattern(self, default_zone: str = "UTC") -> Pattern:
        zone = ZoneInfo(self.timezone or default_zone)
        days = self.days or []
        if self.cron:
            return Cron(zone, self.cron)
        if self.monthly:
            return Monthly(zone, self.monthly, frozenset(map(times.month_day, days)))
        weekdays = frozenset(times.SHORT_WEEKDAYS.index(day) for day in days) or ALL_WEEK
        if self.every_s:
            return Every(zone, int(self.every_s), self.between, weekdays)
        return Daily(zone, self.daily or self.weekly or frozenset(), weekdays)


class ScheduleSpec(PatternSpec):
    """One entry of `schedules`."""

    serial: bool = False
    enabled: bool = True
    catch_up: CatchUp = CatchUp()
    imported: ImportedSchedule | None = None

    def resolved(self, name: str, default_zone: str) -> Schedule:
        return Schedule(
            name=name,
            recurrence=self.pattern(default_zone),
            serial=self.serial,
            enabled=self.enabled,
            catch_up_within_s=self.catch_up.within_s,
            unless_next_within_s=self.catch_up.unless_next_within_s,
        )
