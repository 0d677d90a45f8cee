"""What each site may use of an environment."""

from collections.abc import Iterator
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.environments.capacity import EffectiveSlots
from slotwise.config.errors import KeyPath, Problem, config_error
from slotwise.config.fields.model import Model, keys_of
from slotwise.config.fields.times import ZoneName
from slotwise.config.fields.values import choice, keyed_by, text, whole_number, work_name
from slotwise.core.model.setup import Kind, Limits, SiteLimits

NO_LIMIT = "none"

_KINDS = [kind.value for kind in Kind if kind is not Kind.CHAIN]


def _says_none(raw: object) -> bool:
    return isinstance(raw, str) and raw.strip().lower() == NO_LIMIT


def _limit(raw: object) -> int | str:
    if _says_none(raw):
        return NO_LIMIT
    try:
        # Its range depends on the slots, and is checked with them.
        return whole_number(text(raw), -(10**12), 10**12)
    except ValueError:
        raise config_error('expected a whole number, or "none" for no limit') from None


def _per_kind(raw: object) -> object:
    if _says_none(raw):
        return dict.fromkeys(_KINDS, NO_LIMIT)
    if isinstance(raw, str | int):
        raise config_error("this limit is set per kind", "Write it as `concurrent: {extract: 3}`.")
    return raw


_Limit = Annotated[int | str, BeforeValidator(_limit)]


class SiteLimitsSpec(Model):
    """The limits of one site, or the default limits of all sites."""

    concurrent: Annotated[
        dict[str, _Limit],
        keyed_by(lambda raw: choice(raw, _KINDS, "kind")),
        BeforeValidator(_per_kind),
    ] = Field(default={})
    daily_hours: _Limit | None = None

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        """A bare `none` lifts every limit, so each field must accept that word."""
        return dict.fromkeys(keys_of(cls), NO_LIMIT) if _says_none(raw) else raw

    def with_default(self, default: "SiteLimitsSpec") -> SiteLimits:
        """The core's limits for a site: its own, and the default's for those it leaves out."""
        concurrent = default.concurrent | self.concurrent
        hours = default.daily_hours if self.daily_hours is None else self.daily_hours
        return SiteLimits(
            {Kind(kind): most for kind, most in concurrent.items() if isinstance(most, int)},
            hours if isinstance(hours, int) else None,
        )

    def out_of_range(self, effective: EffectiveSlots, path: KeyPath) -> Iterator[Problem]:
        slots, which = effective.slots, f", which are {effective.why}" if effective.why else ""
        hint = f'Use "none" for no limit, or raise the slots{which}.'
        for kind, most in self.concurrent.items():
            if isinstance(most, int) and not 1 <= most <= slots:
                cause = f"{most} is out of range: it must be from 1 to the slots, {slots}"
                yield Problem((*path, "concurrent", kind), None, cause, hint)
        if isinstance(hours := self.daily_hours, int) and not 1 <= hours <= slots * 24:
            cause = f"{hours} is out of range: it must be from 1 to {slots * 24} ({slots} × 24)"
            yield Problem((*path, "daily_hours"), None, cause, hint)


class LimitsSpec(Model):
    """An environment's `limits`: a default, and exceptions for named sites."""

    reset_timezone: ZoneName = "UTC"
    default: SiteLimitsSpec | None = None
    sites: Annotated[dict[str, SiteLimitsSpec], keyed_by(work_name)] = Field(default={})

    @model_validator(mode="after")
    def _exceptions_need_a_default(self) -> Self:
        if self.sites and self.default is None:
            hint = "Add `default` beside it; `default: none` leaves other sites unlimited."
            raise config_error("exceptions for sites need a default", hint, at=("sites",))
        return self

    def out_of_range(self, effective: EffectiveSlots) -> Iterator[Problem]:
        if self.default:
            yield from self.default.out_of_range(effective, ("default",))
        for site, limits in self.sites.items():
            yield from limits.out_of_range(effective, ("sites", site))

    def resolved(self) -> Limits:
        default = self.default or SiteLimitsSpec()
        sites = {site: limits.with_default(default) for site, limits in self.sites.items()}
        return Limits(default.with_default(default), sites, ZoneInfo(self.reset_timezone))
