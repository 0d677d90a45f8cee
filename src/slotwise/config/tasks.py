"""Tasks and chains, and where in Tableau an imported one came from."""

from collections.abc import Mapping
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, Field, create_model, model_serializer

from slotwise.config.errors import config_error, quoted
from slotwise.config.fields.model import Model, given_keys, keys_of, validate_as
from slotwise.config.fields.times import Duration, DurationOrZero, time_of_day
from slotwise.config.fields.values import (
    Label,
    Line,
    Name,
    Text,
    read_at,
    read_list,
    text,
    whole_between,
    whole_number,
    work_name,
)
from slotwise.config.keys import Body, Documents
from slotwise.config.work import WORK_BY_KIND_KEY, WORK_TYPES, Work
from slotwise.core.model.recurrence import spell_time
from slotwise.core.model.setup import CRITICAL_PRIORITY


class Imported(Model):
    environment: Name
    schedule: Line  # Tableau's id of it
    id: Line
    # Digests, by which a later import tells Tableau's changes from local ones.
    source: Line | None = None  # of Tableau's record
    digest: Line | None = None  # of the keys that the import wrote
    addresses: dict[Line, Line] | None = None  # by name: Tableau's e-mail address of the owner


def owners_addresses(documents: Documents) -> dict[str, str]:
    """By name, for owners who need have no account here."""
    found = (body["imported"] for body in documents.values() if "imported" in body)
    return {name: it for each in found for name, it in each.get("addresses", {}).items()}


def origin(environment: str, schedule_id: str) -> str:
    return f"{environment}/{schedule_id}"


def origin_of(body: Body) -> str | None:
    """Names the Tableau schedule that fires this stored task or chain until it is cut over."""
    imported = body.get("imported")
    return origin(imported["environment"], imported["schedule"]) if imported else None


MAX_STEPS = 1000


def _priority(raw: object) -> int | str:
    if text(raw).strip().lower() == "critical":
        return "critical"
    number = whole_number(raw, 1, 100, ', or "critical"')
    return "critical" if number == CRITICAL_PRIORITY else number


def _ready_by(raw: object) -> str:
    return spell_time(time_of_day(raw))


class _Runnable(Model):
    schedule: Name | None = None
    enabled: bool = True
    priority: Annotated[int | str, BeforeValidator(_priority)] | None = None
    ready_by: Annotated[str, BeforeValidator(_ready_by)] | None = None
    owner: Label | None = None
    description: Text = ""
    imported: Imported | None = None


class TaskOptions(_Runnable):
    """The keys that tasks of every kind have."""

    environment: Name
    timeout_s: Duration | None = Field(default=None, alias="timeout")
    retries: Annotated[int, whole_between(0, 100)] = 0
    retry_delay_s: DurationOrZero = Field(default=30.0, alias="retry_delay")
    immediate: bool = False


def _task_model(work: type[Work]) -> type[TaskOptions]:
    bases: Any = (TaskOptions, work)
    return cast(type[TaskOptions], create_model(f"{work.kind.title()}Task", __base__=bases))


_TASK_MODELS = {work: _task_model(work) for work in WORK_TYPES}
TASK_KEYS = {"environment": None} | {
    key: None for model in (*WORK_TYPES, TaskOptions) for key in keys_of(model)
}


def task_spec(raw: object) -> TaskOptions:
    """The task, as a model that is also the `Work` of its kind."""
    given = given_keys(raw, TASK_KEYS)
    kind_keys = [kind_key for kind_key in WORK_BY_KIND_KEY if kind_key in given]
    if not kind_keys:
        raise config_error(
            "the task has no work", f"Give it one of: {', '.join(WORK_BY_KIND_KEY)}."
        )
    if len(kind_keys) > 1:
        cause = f"a task does one thing, and this has both `{kind_keys[0]}` and `{kind_keys[1]}`"
        raise config_error(cause, "Make two tasks, and a chain of them.", at=(kind_keys[1],))
    model = _TASK_MODELS[WORK_BY_KIND_KEY[kind_keys[0]]]
    if strays := given.keys() - keys_of(model).keys():
        raise config_error(
            f"this key does not go with `{kind_keys[0]}`", "Take it out.", at=(min(strays),)
        )
    return validate_as(model, given)


def _step_task(raw: object) -> str:
    if "/" in text(raw):
        raise config_error("a step is a task of the chain's own site", "Name it without a site.")
    return work_name(raw)


def _side_by_side(raw: object) -> list[str]:
    names = read_list(raw, _step_task)
    if not 0 < len(names) <= MAX_STEPS:
        raise config_error(f"a step needs from 1 to {MAX_STEPS:,} tasks")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise config_error(f"{quoted(twice)} cannot run side by side with itself", "Name it once.")
    return names


class StepSpec(Model):
    tasks: Annotated[list[str], BeforeValidator(_side_by_side)]
    stop_on_failure: bool = True

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        if not isinstance(raw, Mapping):
            return {"tasks": _side_by_side(raw)}
        if "task" not in raw:
            return raw
        if "tasks" in raw:
            raise config_error("a step has `task` or `tasks`, not both")
        rest = {key: value for key, value in raw.items() if key != "task"}
        return {"tasks": read_at("task", _side_by_side, raw["task"]), **rest}

    @model_serializer
    def _shortest(self) -> Any:
        key, names = ("task", self.tasks[0]) if len(self.tasks) == 1 else ("tasks", self.tasks)
        return names if self.stop_on_failure else {key: names, "stop_on_failure": False}


def step_tasks(step: Any) -> list[str]:
    """The names in a step of a stored chain."""
    names = step.get("task", step.get("tasks")) if isinstance(step, dict) else step
    return [names] if isinstance(names, str) else list(names or ())


def _steps(raw: object) -> object:
    if not isinstance(raw, list | tuple) or not 0 < len(raw) <= MAX_STEPS:
        cause = f"a chain needs a list of 1 to {MAX_STEPS:,} steps"
        raise config_error(cause, "Write it as `steps: [load, refresh]`.")
    return raw


class ChainSpec(_Runnable):
    steps: Annotated[list[StepSpec], BeforeValidator(_steps)]
