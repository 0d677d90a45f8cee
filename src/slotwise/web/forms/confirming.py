"""Holds a change back until the user has confirmed its effects."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from slotwise.config.planning import Change
from slotwise.services.setup.effects import Effect
from slotwise.web.forms.fields import FormValues

# A busy queue grows while the user reads. Without some room, they could never confirm.
_ALLOWED_GROWTH = 1.1


@dataclass(frozen=True)
class Confirmation:
    """The effects to show, and a mark for each that the form posts back as `confirmed`."""

    effects: Sequence[Effect]
    marks: Sequence[str]


def unconfirmed(
    change: Change, effects: Sequence[Effect], typed: FormValues
) -> Confirmation | None:
    """Returns None if the user has been shown each effect of this same change, at its size."""
    shown = dict(mark.partition(" ")[::2] for mark in typed.get("confirmed", ()))
    what = json.dumps([change.key, change.before, change.after], sort_keys=True)
    digest = hashlib.sha256(what.encode()).hexdigest()
    sizes = {
        hashlib.sha256(json.dumps([digest, it.kind, it.subject]).encode()).hexdigest(): it.count
        for it in effects
    }
    if all(_covers(shown.get(name, ""), size) for name, size in sizes.items()):
        return None
    return Confirmation(effects, [f"{name} {size}" for name, size in sizes.items()])


def _covers(shown: str, size: int) -> bool:
    return shown.isdecimal() and size <= float(shown) * _ALLOWED_GROWTH
