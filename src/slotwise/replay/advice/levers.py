"""The settings that can hold a run back, and the steps by which each can be loosened."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from enum import StrEnum
from math import ceil
from typing import NamedTuple

from slotwise.core.constraints.locks import SerialLock
from slotwise.core.constraints.rates import StartRate
from slotwise.core.constraints.site_limit import SiteLimit
from slotwise.core.constraints.slots import Slots, YieldPolicy
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Environment, Kind, Setup

_FACTORS = (1.25, 1.5, 2, 4)
_LARGEST_FACTOR_OF_SLOTS = 2  # they need machines


class Setting(StrEnum):
    """The values are the keys in a file. Slots come first, as they bound the sites' limits."""

    SLOTS = "slots"
    CONCURRENT = "concurrent"
    DAILY_HOURS = "daily_hours"
    STARTS_PER_HOUR = "starts_per_hour"
    MAX_WAIT = "max_wait"
    SERIAL = "serial"


class Lever(NamedTuple):
    """One setting of one environment, site or schedule."""

    setting: Setting
    environment: str
    site: str | None = None
    kind: Kind | None = None
    schedule: str | None = None


class Change(NamedTuple):
    lever: Lever
    before: int
    after: int  # for a serial schedule, 0 turns that off


def lever_behind(constraint: str, run: Run) -> Lever | None:
    """The setting by which a constraint holds this run, if it has one."""
    environment = run.environment or ""
    match constraint:
        case Slots.name | YieldPolicy.name:
            return Lever(Setting.SLOTS, environment)
        case SiteLimit.name:
            return Lever(Setting.CONCURRENT, environment, run.site, run.kind)
        case StartRate.name:
            return Lever(Setting.STARTS_PER_HOUR, environment)
        case SerialLock.name:
            return Lever(Setting.SERIAL, environment, schedule=run.serial)
    return None


def steps(setup: Setup, levers: Collection[Lever]) -> list[tuple[Change, ...]]:
    """Ways to loosen all these levers together, smallest first. Each gives a valid set-up."""
    ordered = sorted(levers, key=lambda lever: list(Setting).index(lever.setting))
    found = (tuple(_loosen(setup, ordered, factor)) for factor in _FACTORS)
    return [step for step in dict.fromkeys(found) if len(step) == len(levers)]


def changed(setup: Setup, *changes: Change) -> Setup:
    for lever, _, value in changes:
        if name := lever.schedule:
            schedule = replace(setup.schedules[name], serial=bool(value))
            setup = replace(setup, schedules={**setup.schedules, name: schedule})
        else:
            new = _with_value(setup.environments[lever.environment], lever, value)
            setup = replace(setup, environments={**setup.environments, new.name: new})
    return setup


def _loosen(setup: Setup, levers: list[Lever], factor: float) -> Iterator[Change]:
    for lever in levers:
        before, most = _value_and_most(setup.environments[lever.environment], lever)
        after = 0 if lever.schedule else min(ceil(before * factor), most)
        if after != before:
            yield (change := Change(lever, before, after))
            setup = changed(setup, change)


def _value_and_most(environment: Environment, lever: Lever) -> tuple[int, int]:
    slots, limits = environment.slots, environment.limits.of(lever.site or "")
    match lever.setting:
        case Setting.SLOTS:
            return slots, min(slots * _LARGEST_FACTOR_OF_SLOTS, environment.ceiling)
        case Setting.CONCURRENT:
            assert lever.kind is not None
            return limits.concurrent[lever.kind], slots
        case Setting.DAILY_HOURS:
            assert limits.daily_hours is not None
            return limits.daily_hours, slots * 24
        case Setting.STARTS_PER_HOUR:
            assert environment.start_limit is not None
            return environment.start_limit.per_hour, 1_000_000
        case Setting.MAX_WAIT:
            return ceil(environment.max_wait_s), ceil(environment.max_wait_s) * 4
        case Setting.SERIAL:
            return 1, 1


def _with_value(environment: Environment, lever: Lever, value: int) -> Environment:
    if lever.site is not None:
        limits, own = environment.limits, environment.limits.of(lever.site)
        if lever.kind:
            own = replace(own, concurrent={**own.concurrent, lever.kind: value})
        else:
            own = replace(own, daily_hours=value)
        return replace(environment, limits=replace(limits, sites={**limits.sites, lever.site: own}))
    if lever.setting is Setting.SLOTS:
        return replace(environment, slots=value)
    if lever.setting is Setting.MAX_WAIT:
        return replace(environment, max_wait_s=value)
    assert environment.start_limit is not None
    return replace(environment, start_limit=replace(environment.start_limit, per_hour=value))
