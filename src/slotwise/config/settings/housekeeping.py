"""When Slotwise backs itself up, and whether it deletes old runs."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from slotwise.config.errors import config_error
from slotwise.config.fields.model import Model, is_blank
from slotwise.config.fields.times import Seconds, duration_between
from slotwise.config.fields.values import whole_between
from slotwise.config.keys import SETTINGS, Documents, default_zone
from slotwise.config.schedules import ScheduleSpec
from slotwise.core.model.clock import DAY
from slotwise.core.model.recurrence import Pattern

_PATTERNS = ("every", "daily", "weekly", "monthly", "cron")
_DEFAULT_PATTERN = {"daily": "02:00"}


class Backups(ScheduleSpec):
    """The schedule of automatic backups, and how many are kept."""

    keep: Annotated[int, whole_between(1, 1000)] = 7

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        given = _as_keys(raw)
        for key in ("serial", "catch_up", "calendar", "roll", "business_days", "dates"):
            if key in given:
                raise config_error(f"`{key}` is for the schedules of tasks", at=(key,))
        has_pattern = any(not is_blank(given.get(key)) for key in _PATTERNS)
        return given if has_pattern else {**given, **_DEFAULT_PATTERN}


class Purge(Model):
    """Whether old runs are deleted, and after how long."""

    enabled: bool  # no default, so that an export always says it
    after_s: Annotated[Seconds, duration_between("1d", "3650d")] = Field(
        default=180 * DAY, alias="after"
    )

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        given = _as_keys(raw)
        return given if is_blank(given.get("after")) else {"enabled": True, **given}


def _as_keys(raw: Any) -> Mapping[str, Any]:
    """Expand a bare `true` or `false` into the key `enabled`."""
    return raw if isinstance(raw, Mapping) else {"enabled": raw}


def backups_of(documents: Documents) -> Backups:
    return Backups.model_validate(documents.get(SETTINGS, {}).get("backups", {}))


def backup_pattern(documents: Documents) -> Pattern | None:
    """When backups are made, or None if they are turned off."""
    backups = backups_of(documents)
    return backups.pattern(default_zone(documents)) if backups.enabled else None


def purge_after_s(documents: Documents) -> float | None:
    """How long runs are kept, or None if they are kept for ever."""
    purge = Purge.model_validate(documents.get(SETTINGS, {}).get("purge", False))
    return purge.after_s if purge.enabled else None
