"""The forms for tasks and chains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from slotwise.config.environments.registry import ENVIRONMENT_TYPES
from slotwise.config.errors import KeyPath
from slotwise.config.keys import default_zone
from slotwise.config.tasks import step_tasks
from slotwise.config.work import WORK_BY_KIND_KEY
from slotwise.core.model.setup import Kind, When
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import edit_rules, schedules
from slotwise.services.setup.edit_rules import CHAIN_KEY
from slotwise.web.forms import loads
from slotwise.web.forms.fields import Choice, Field, Flag, FormValues, NameField, TextArea, Zone
from slotwise.web.forms.form import FieldGroup, Form
from slotwise.web.forms.kinds import WORK_FORMS
from slotwise.web.forms.merging import merge_sequences
from slotwise.web.forms.rows import Row, RowColumn, Rows
from slotwise.web.forms.unused import OPT_OUT


@dataclass(frozen=True)
class Steps(Rows):
    """A chain's steps, with a row for each task. A row marked "beside" joins the step above."""

    ordered = True
    clash_cause = (
        "Your steps cannot be merged in an order that is sure to suit you both. "
        "The form holds yours, and saving replaces theirs."
    )

    def rows_of(self, stored: Any) -> Iterable[Row]:
        for step in stored:
            goes_on = isinstance(step, dict) and not step.get("stop_on_failure", True)
            for index, task in enumerate(step_tasks(step)):
                yield "beside" if index else "then", task, "go on" if goes_on else "stop"

    def value_of(self, rows: list[Row]) -> Any:
        steps: list[dict[str, Any]] = []
        for place, task, on_failure in rows:
            if place != "beside" or not steps:
                steps.append({"tasks": [], "stop_on_failure": on_failure != "go on"})
            steps[-1]["tasks"].append(task)
        return steps

    def row_at(self, path: KeyPath, typed: FormValues) -> int | None:
        rows = self.rows(typed)
        starts = [index for index, row in enumerate(rows) if row[0] != "beside" or not index]
        step = super().row_at(path, typed)
        return starts[step] if step is not None and step < len(starts) else None

    def describe(self, typed: FormValues) -> str:
        return "\n".join(
            f"{number}. {' and '.join(step['tasks'])}"
            + ("" if step["stop_on_failure"] else " (on failure, go on)")
            for number, step in enumerate(self.value(typed) or (), 1)
        )

    def combine_rows(self, was: list[Row], theirs: list[Row], yours: list[Row]) -> list[Row] | None:
        steps = merge_sequences(
            *map(self._steps, (was, theirs, yours)), names_in=lambda step: (row[1] for row in step)
        )
        return None if steps is None else [row for step in steps for row in step]

    def _steps(self, rows: list[Row]) -> list[tuple[Row, ...]]:
        return [tuple(self.rows_of([step])) for step in self.value_of(rows)]


@dataclass(frozen=True)
class _SiteChoice(NameField, Choice):
    pass


_STEPS = Steps(
    CHAIN_KEY,
    "Steps",
    (
        RowColumn("place", "Order", (("then", "Then"), ("beside", "Beside it"))),
        RowColumn("task", "Task", lookup="tasks"),
        RowColumn(
            "failure", "On failure", (("stop", "On failure, stop"), ("go on", "On failure, go on"))
        ),
    ),
    "task",
    hint="Each step waits for the one before. Tasks beside each other make one step.",
    required=True,
)
_ENABLED = Flag(
    "enabled",
    "Enabled",
    True,
    hint="If not, no firing or load starts it, and it can still be run.",
)
_PRIORITY = Field(
    "priority",
    "Priority",
    placeholder="Automatic",
    hint="1 goes first, and 100 last. Most work has 50.",
    suggestions=("critical",),
)
_IMMEDIATE = Flag("immediate", "Immediate", hint="Starts at once, past slots and limits.")
_READY_BY = Field("ready_by", "Ready by", hint="Such as 07:00. The schedule sets the zone.")
_SCHEDULE = Choice("schedule", "Schedule", [("", "None")], wide=True)
_ENVIRONMENT = Choice("environment", "Environment", required=True)
_DESCRIPTION = TextArea("description", "Description")
_OWNER = Field("owner", "Owner", wide=True, hint="A user's name or e-mail address.")
_FAILURES = (
    Field("timeout", "Timeout", placeholder="None", hint="Such as 90m or 2h."),
    Field("retries", "Retries", placeholder="0"),
    Field("retry_delay", "Delay before a retry", placeholder="30s"),
)
COMMON_FIELDS = (
    *(_STEPS, _ENVIRONMENT, _SCHEDULE, _PRIORITY, _READY_BY, _ENABLED, _IMMEDIATE, OPT_OUT),
    *(loads.WHEN, loads.AFTER, loads.CALENDAR, *loads.PACE, loads.READS, *loads.COMMAND_WRITES),
    *(*_FAILURES, _OWNER, _DESCRIPTION),
)


def work_form(backend: Backend, caller: Caller, site: str, kind_key: str, *, is_new: bool) -> Form:
    """Returns the form for one kind of work, locking the fields that the caller may not set."""

    def group(title: str, fields: Sequence[Field], folded: bool = False) -> FieldGroup:
        marked = [
            replace(each, locked=not edit_rules.may_set(caller, site, kind_key, each.path[0]))
            for each in fields
        ]
        return FieldGroup(title, [it for it in marked if not (is_new and it.locked)], folded)

    groups = [_name_group(backend, caller)] if is_new else []
    if kind_key == CHAIN_KEY:
        groups.append(group("What it does", [_STEPS]))
    else:
        options = [(name, name) for name in environments_for(backend, kind_key)]
        where = replace(_ENVIRONMENT, options=options)
        own = WORK_FORMS[kind_key].fields if kind_key in WORK_FORMS else ()
        groups.append(group("What it does", [where, *own]))
    schedule, ready_by = _schedule_and_deadline(backend)
    setup = backend.setup()
    is_site_known = not (is_new and access.may_administer(caller))  # an admin picks it in the form
    runs = loads.when_field(setup.default_when.get(site, When.SCHEDULED) if is_site_known else None)
    calendars = [*loads.CALENDAR.options, *((name, name) for name in sorted(setup.calendars))]
    calendar = [replace(loads.CALENDAR, options=calendars)] if setup.calendars else []
    when = [runs, schedule, loads.AFTER, _PRIORITY, ready_by, *calendar, _ENABLED]
    if kind_key == CHAIN_KEY or WORK_BY_KIND_KEY[kind_key].kind is Kind.EXTRACT:
        when.append(OPT_OUT)
    groups.append(group("When it runs", when if kind_key == CHAIN_KEY else [*when, _IMMEDIATE]))
    groups.append(group("If it runs on loads", loads.PACE, folded=True))
    groups.append(group("Sources and tables", _tables(backend, caller, kind_key), folded=True))
    if kind_key != CHAIN_KEY:
        groups.append(group("If it fails or hangs", _FAILURES, folded=True))
    groups.append(group("About", [_OWNER, _DESCRIPTION]))
    return Form(groups)


def environments_for(backend: Backend, kind_key: str) -> list[str]:
    """Returns the names of the environments that can run this kind of task."""
    kind, environments = WORK_BY_KIND_KEY[kind_key].kind, backend.setup().environments
    return sorted(
        name for name, it in environments.items() if kind in ENVIRONMENT_TYPES[it.type].kinds
    )


def site_field(backend: Backend) -> Field:
    sites = [(name, name) for name in sorted(backend.setup().sites)]
    options = sites if len(sites) == 1 else [("", "Choose"), *sites]
    hint = "Sites are added under Admin."
    return _SiteChoice("site", "Site", options, required=True, hint=hint)


def _name_group(backend: Backend, caller: Caller) -> FieldGroup:
    name = NameField("name", "Name", required=True)
    if not access.may_administer(caller):
        return FieldGroup("", [name])
    return FieldGroup("", [site_field(backend), name])


def _tables(backend: Backend, caller: Caller, kind_key: str) -> list[Field]:
    if kind_key == CHAIN_KEY:
        return [loads.CHAIN_READS]
    sources = sorted(backend.setup().sources) if access.sees_everything(caller) else []
    fields = [loads.READS, *(loads.COMMAND_WRITES if kind_key == "command" else [loads.WRITES])]
    return [
        replace(it, suggestions=sources) if it.key in ("reads", "writes.source") else it
        for it in fields
    ]


def _schedule_and_deadline(backend: Backend) -> tuple[Field, Field]:
    patterns = schedules.schedule_patterns(backend)
    options = [(name, f"{name}: {it.describe()} ({it.zone.key})") for name, it in patterns.items()]
    zones = {name: it.zone.key for name, it in patterns.items()}
    zone = Zone(_SCHEDULE.name, {"": default_zone(backend.documents()), **zones})
    return replace(_SCHEDULE, options=[*_SCHEDULE.options, *options]), replace(_READY_BY, zone=zone)
