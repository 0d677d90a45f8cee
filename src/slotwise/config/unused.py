"""The rule that slows the refreshes of content that nobody uses."""

from collections.abc import Mapping
from typing import Annotated, Literal, TypeAlias

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from slotwise.config.errors import ConfigError, Problem, config_error, quoted
from slotwise.config.fields.model import Model, validate_as
from slotwise.config.fields.times import (
    Seconds,
    duration_between,
    duration_s,
    format_exact_duration,
)
from slotwise.config.fields.values import line
from slotwise.config.keys import Body
from slotwise.core.model.clock import DAY, HOUR, NEVER
from slotwise.core.model.setup import UnusedRule

STOPPED = "never"
INHERITED = True  # a site's `unused: true` goes back to the rule of its environment
MISPLACED_RULE = Problem(
    ("unused",), None, "this key does not go here", "Put it on a Tableau environment or on a site."
)
_EXAMPLE = (
    "`unused: {after: 32d, every: 7d}` runs a refresh weekly once it has been unused for 32 days, "
    "and `every: never` stops it."
)
_FLAG = TypeAdapter(bool)


def _every(raw: object) -> str:
    if (typed := line(raw)).lower() == STOPPED:
        return STOPPED
    try:
        seconds = duration_s(typed)
    except ConfigError:
        hint = "Write a duration such as 7d, or never."
        raise config_error(f"{quoted(typed)} is not a pace", hint) from None
    if not HOUR <= seconds <= 3650 * DAY:
        raise config_error("expected a duration from 1h to 3650d, or never")
    return format_exact_duration(seconds)


class UnusedSpec(Model):
    # Any shorter, and a report that is read once a week would count as unused.
    after_s: Annotated[Seconds, duration_between("7d", "3650d")] = Field(alias="after")
    every: Annotated[str, BeforeValidator(_every)]

    def resolved(self) -> UnusedRule:
        return UnusedRule(self.after_s, NEVER if self.every == STOPPED else duration_s(self.every))


def _flag(raw: object) -> bool | None:
    try:
        return _FLAG.validate_python(raw)
    except ValidationError:
        return None


def _rule_or_flag(raw: object) -> UnusedSpec | bool:
    if isinstance(raw, Mapping | UnusedSpec):
        return validate_as(UnusedSpec, raw)
    if (flag := _flag(raw)) is not None:
        return flag
    raise config_error("expected both `after` and `every`, or false", _EXAMPLE)


def _may_be_slowed(raw: object) -> bool:
    if (flag := _flag(raw)) is None:
        hint = "`unused: false` keeps it running. Put the rule on its site or its environment."
        raise config_error("a task or a chain has no rule of its own", hint)
    return flag


def _rule_or_off(raw: object) -> UnusedSpec | bool:
    if (found := _rule_or_flag(raw)) is True:
        raise config_error("the rule needs `after` and `every`", _EXAMPLE)
    return found


WorkUnused: TypeAlias = Annotated[bool, BeforeValidator(_may_be_slowed)]
SiteUnused: TypeAlias = Annotated[UnusedSpec | bool, BeforeValidator(_rule_or_flag)]
EnvironmentUnused: TypeAlias = Annotated[UnusedSpec | Literal[False], BeforeValidator(_rule_or_off)]


def has_own_rule(site: Body) -> bool:
    """Whether a site's document replaces its environments' rules, or turns them off."""
    return site.get("unused", INHERITED) is not INHERITED


def own_rule(site: Body) -> UnusedRule | None:
    return UnusedSpec.model_validate(site["unused"]).resolved() if site["unused"] else None
