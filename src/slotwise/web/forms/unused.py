"""The fields of the rule for unused content, and the box that keeps work out of it."""

from dataclasses import dataclass, replace

from slotwise.config.errors import config_error
from slotwise.config.keys import Body
from slotwise.config.unused import INHERITED, STOPPED
from slotwise.web.forms.fields import Field, Flag, FormValues, Variant, first_value, word_for
from slotwise.web.forms.form import FieldGroup

_OWN = "own"
_FLAGS = {"inherited": INHERITED, "off": False}


@dataclass(frozen=True)
class _WhichRule(Variant):
    def show(self, body: Body) -> FormValues:
        stored = body.get(self.key, INHERITED)
        return {self.name: [next((name for name, it in _FLAGS.items() if it is stored), _OWN)]}

    def write(self, body: Body, typed: FormValues) -> None:
        if (chosen := first_value(typed, self.name)) not in dict(self.options):
            raise config_error("choose one of these")
        body[self.key] = _FLAGS.get(chosen, {})  # the fields after it fill a rule in


@dataclass(frozen=True)
class _StoredChoice(Field):
    """Words a site's `true` or `false` away from its form, where left out is not `true`."""

    def show(self, body: Body) -> FormValues:
        chosen = first_value(_WHICH.show(body), _WHICH.name)
        return {self.name: [word_for(_WHICH.options, chosen) if self.key in body else ""]}


@dataclass(frozen=True)
class _OptOut(Flag):
    """Ticked, it stores false."""

    def show(self, body: Body) -> FormValues:
        return {self.name: ["on" if self.stored(body) is False else ""]}

    def write(self, body: Body, typed: FormValues) -> None:
        body[self.key] = not self.value(typed)


_AFTER = Field("unused.after", "Slow a refresh once unused for", hint="Such as 32d. At least 7d.")
_EVERY = Field(
    "unused.every",
    "Then run it only every",
    title="Run an unused refresh only every",
    hint=f"Such as 7d, or {STOPPED} to stop it. A view brings it back.",
    suggestions=("7d", STOPPED),
)
_WHICH = _WhichRule(
    "unused",
    "Rule for unused content",
    (("inherited", "As its environment says"), ("off", "Slow nothing"), (_OWN, "Its own rule")),
)

ENVIRONMENT_RULE = (
    replace(_AFTER, hint=f"{_AFTER.hint} Leave both empty to slow nothing."),
    _EVERY,
)
SITE_CHOICE = _StoredChoice(_WHICH.key, _WHICH.label)
OPT_OUT = _OptOut(
    "unused",
    "Keep it running even if unused",
    hint="No rule for unused content then slows it, or the refreshes that feed it.",
)


def site_rule(*, locked: bool) -> FieldGroup:
    own = (replace(it, required=True, only=(_WHICH.name, _OWN)) for it in (_AFTER, _EVERY))
    return FieldGroup("Unused content", [replace(it, locked=locked) for it in (_WHICH, *own)])
