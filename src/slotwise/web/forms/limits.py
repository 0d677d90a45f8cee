"""The form for an environment's limits: either its defaults, or one site's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from slotwise.config.environments.limits import NO_LIMIT
from slotwise.config.errors import Problem
from slotwise.config.keys import Body
from slotwise.core.model.setup import Kind, plural_of_kind
from slotwise.services.capacity.hours import kinds_of
from slotwise.web.forms.fields import Field, FormValues, get_path, set_path
from slotwise.web.forms.form import FieldGroup, Form
from slotwise.web.forms.schedule import ZONES

# The labels of the limits other than those on concurrent runs. A new limit is a line here.
LIMITS = {
    "daily_hours": "Daily hours",
}

_MAX_NAMED_SITES = 12
_DEFAULT = ("limits", "default")


@dataclass(frozen=True)
class _ResetZone(Field):
    def stored(self, body: Body) -> Any:
        return super().stored(body) or "UTC"


RESET_ZONE = _ResetZone(
    "reset_timezone",
    "Hours reset at midnight in",
    under=("limits",),
    hint="A time zone, such as Europe/Berlin.",
    suggestions=ZONES,
)


@dataclass(frozen=True)
class _LimitsForm(Form):
    def read(self, typed: FormValues, base: Body) -> tuple[Body, list[Problem]]:
        """Adds an unlimited default if there is none, because a site's limits require one."""
        body, problems = super().read(typed, base)
        if get_path(body, _DEFAULT) is None:
            set_path(body, _DEFAULT, NO_LIMIT)
        return body, problems


@dataclass(frozen=True)
class _DefaultsForm(_LimitsForm):
    """In the defaults, `none` means the same as an empty field, and is shown as one."""

    def show(self, body: Body) -> FormValues:
        return super().show(self._without_unlimited(body))

    def read(self, typed: FormValues, base: Body) -> tuple[Body, list[Problem]]:
        return super().read(typed, self._without_unlimited(base))

    def _without_unlimited(self, body: Body) -> Body:
        body = dict(body)
        concurrent = get_path(body, (*_DEFAULT, "concurrent")) or ()
        paths = [(*_DEFAULT, "concurrent", kind) for kind in concurrent]
        for path in (*paths, *(each.path for each in self.fields)):
            if path[:2] == _DEFAULT and get_path(body, path) == NO_LIMIT:
                set_path(body, path, None)
        return body


def limits_form(environment: Body, site: str | None, sites: Sequence[str]) -> Form:
    """Returns the form for the limits of `site` or, if that is None, for the defaults."""
    keys = [*(f"concurrent.{kind}" for kind in kinds_of(environment)), *LIMITS]
    limits = [
        Field(
            key,
            limit_labels()[key],
            under=_DEFAULT if site is None else ("limits", "sites", site),
            alias=key.removeprefix("concurrent."),
            placeholder="no limit" if site is None else "default",
            hint=_default_hint(environment, key)
            if site
            else _inheritance_hint(environment, key, sites),
        )
        for key in keys
    ]

    groups = [FieldGroup("", limits)]
    if site is None:
        groups.append(FieldGroup("", [RESET_ZONE]))
    return _DefaultsForm(groups) if site is None else _LimitsForm(groups)


def limit_labels() -> dict[str, str]:
    at_once = {f"concurrent.{it}": f"{plural_of_kind(it).capitalize()} at once" for it in Kind}
    return at_once | LIMITS


def _default_hint(environment: Body, key: str) -> str:
    default = get_path(environment, (*_DEFAULT, *key.split(".")))
    return f"The default is {'no limit' if default in (None, NO_LIMIT) else default}."


def _inheritance_hint(environment: Body, key: str, sites: Sequence[str]) -> str:
    inheriting = [
        site
        for site in sites
        if get_path(environment, ("limits", "sites", site, *key.split("."))) is None
    ]
    if not inheriting:
        return "Only new sites inherit this."
    named, others = inheriting[:_MAX_NAMED_SITES], inheriting[_MAX_NAMED_SITES:]
    more = f", {len(others):,} more" if others else ""
    return f"Inherited by {', '.join(named)}{more} and any new site."
