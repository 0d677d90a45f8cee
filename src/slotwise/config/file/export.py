"""Writes the stored set-up as a file. Applying that file changes nothing."""

from typing import Any

import yaml

from slotwise.config.calendars import CalendarSpec
from slotwise.config.documents import Settings, SiteSpec
from slotwise.config.environments.registry import ENVIRONMENT_KEYS
from slotwise.config.fields.model import keys_of
from slotwise.config.keys import Documents, Key
from slotwise.config.schedules import ScheduleSpec
from slotwise.config.sources import SourceSpec
from slotwise.config.tasks import TASK_KEYS, ChainSpec

# A database may hand back the keys of a body in any order.
_KEY_ORDER = {
    "settings": keys_of(Settings),
    "environment": ENVIRONMENT_KEYS,
    "calendar": keys_of(CalendarSpec),
    "source": keys_of(SourceSpec),
    "schedule": keys_of(ScheduleSpec),
    "site": keys_of(SiteSpec),
    "task": TASK_KEYS,
    "chain": keys_of(ChainSpec),
}


def export(documents: Documents) -> str:
    root: dict[Any, Any] = {}
    for key in sorted(documents, key=Key.order):
        place, body = root, documents[key]
        for part in key.path:
            place = place.setdefault(part, {})
        usual = [name for name in _KEY_ORDER.get(key.section, ()) if name in body]
        place.update({name: _sorted_copy(body[name]) for name in (*usual, *body)})
    text: str = yaml.dump(
        root,
        Dumper=yaml.CSafeDumper,
        default_flow_style=None,
        allow_unicode=True,
        sort_keys=False,
        width=100,
    )
    return text


def _sorted_copy(value: Any) -> Any:
    """Copy a value with its keys sorted. YAML would write shared objects as aliases."""
    if isinstance(value, dict):
        return {key: _sorted_copy(value[key]) for key in sorted(value)}
    return [_sorted_copy(item) for item in value] if isinstance(value, list) else value
