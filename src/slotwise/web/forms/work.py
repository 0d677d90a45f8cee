"""The forms for tasks and chains."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from slotwise.config.environments.registry import ENVIRONMENT_TYPES
from slotwise.config.errors import KeyPath
from slotwise.config.tasks import step_tasks
from slotwise.config.work import WORK_BY_KIND_KEY
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup import edit_rules, schedules
from slotwise.services.setup.edit_rules import CHAIN_KEY
from slotwise.web.forms.fields import Choice, Field, Flag, FormValues, NameField, TextArea
from slotwise.web.forms.form import FieldGroup, Form
from slotwise.web.forms.kinds import WORK_FORMS
from slotwise.web.forms.rows import Row, RowColumn, Rows


@dataclass(frozen=True)
class Steps(Rows):
    """A chain's steps, with a row for each task. A row marked "beside" joins the step above."""

    ordered = True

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
_ENABLED = Flag("enabled", "Enabled", True, hint="If not, it never fires, and can still be run.")
_PRIORITY = Field(
    "priority",
    "Priority",
    placeholder="50",
    hint="1 goes first, and 100 last.",
    suggestions=("critical",),
)
_IMMEDIATE = Flag("immediate", "Immediate", hint="Starts at once, past slots and limits.")
_READY_BY = Field("ready_by", "Ready by", hint="A time of day, such as 07:00.")
_OWNER = Field("owner", "Owner", wide=True, hint="A user's name or e-mail address.")
_FAILURES = (
    Field("timeout", "Timeout", placeholder="None", hint="Such as 90m or 2h."),
    Field("retries", "Retries", placeholder="0"),
    Field("retry_delay", "Delay before a retry", placeholder="30s"),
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
        where = Choice("environment", "Environment", options, required=True)
        own = WORK_FORMS[kind_key].fields if kind_key in WORK_FORMS else ()
        groups.append(group("What it does", [where, *own]))
    when = [_schedule(backend), _PRIORITY, _READY_BY, _ENABLED]
    groups.append(group("When", when if kind_key == CHAIN_KEY else [*when, _IMMEDIATE]))
    if kind_key != CHAIN_KEY:
        groups.append(group("If it fails or hangs", _FAILURES, folded=True))
    groups.append(group("About", [_OWNER, TextArea("description", "Description")]))
    return Form(groups)


def environments_for(backend: Backend, kind_key: str) -> list[str]:
    """Returns the names of the environments that can run this kind of task."""
    kind, environments = WORK_BY_KIND_KEY[kind_key].kind, backend.setup().environments
    return sorted(
        name for name, it in environments.items() if kind in ENVIRONMENT_TYPES[it.type].kinds
    )


def _name_group(backend: Backend, caller: Caller) -> FieldGroup:
    name = NameField("name", "Name", required=True)
    if not access.may_administer(caller):
        return FieldGroup("", [name])
    known = sorted(backend.setup().sites)
    site = NameField(
        "site", "Site", required=True, suggestions=known, hint="A new name adds a site."
    )
    return FieldGroup("", [site, name])


def _schedule(backend: Backend) -> Choice:
    described = schedules.schedule_descriptions(backend)
    options = [(name, f"{name}: {words}") for name, words in described.items()]
    return Choice("schedule", "Schedule", [("", "None: only when asked"), *options], wide=True)
