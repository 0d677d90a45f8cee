"""Tasks and chains."""

from collections.abc import Mapping
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, Field, create_model, model_serializer

from slotwise.config.errors import quoted, refusal
from slotwise.config.imported import Imported
from slotwise.config.model import Model, filled, keys_of, validated
from slotwise.config.times import Duration, DurationOrZero, time_of_day
from slotwise.config.values import Label, Name, Text, at, each, text, whole, whole_from, work_name
from slotwise.config.work import WORK, WORK_BY_MARK, Work
from slotwise.core.recurrence import spell_time
from slotwise.core.setup import CRITICAL_PRIORITY

MAX_STEPS = 1000


def _priority(raw: object) -> int | str:
    if text(raw).strip().lower() == "critical":
        return "critical"
    number = whole(raw, 1, 100, ', or "critical"')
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
    retries: Annotated[int, whole_from(0, 100)] = 0
    retry_delay_s: DurationOrZero = Field(default=30.0, alias="retry_delay")
    immediate: bool = False


def _task_model(work: type[Work]) -> type[TaskOptions]:
    bases: Any = (TaskOptions, work)
    return cast(type[TaskOptions], create_model(f"{work.kind.title()}Task", __base__=bases))


_TASK_MODELS = {work: _task_model(work) for work in WORK}
TASK_KEYS = {"environment": None} | {
    key: None for model in (*WORK, TaskOptions) for key in keys_of(model)
}


def task_spec(raw: object) -> TaskOptions:
    """The task, as a model that is also the `Work` of its kind."""
    given = filled(raw, TASK_KEYS)
    marks = [mark for mark in WORK_BY_MARK if mark in given]
    if not marks:
        raise refusal("the task has no work", f"Give it one of: {', '.join(WORK_BY_MARK)}.")
    if len(marks) > 1:
        cause = f"a task does one thing, and this has both `{marks[0]}` and `{marks[1]}`"
        raise refusal(cause, "Make two tasks, and a chain of them.", at=(marks[1],))
    model = _TASK_MODELS[WORK_BY_MARK[marks[0]]]
    if strays := given.keys() - keys_of(model).keys():
        raise refusal(f"this key does not go with `{marks[0]}`", "Take it out.", at=(min(strays),))
    return validated(model, given)


def _step_task(raw: object) -> str:
    if "/" in text(raw):
        raise refusal("a step is a task of the chain's own site", "Name it without a site.")
    return work_name(raw)


def _side_by_side(raw: object) -> list[str]:
    names = each(raw, _step_task)
    if not 0 < len(names) <= MAX_STEPS:
        raise refusal(f"a step needs from 1 to {MAX_STEPS:,} tasks")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise refusal(f"{quoted(twice)} cannot run side by side with itself", "Name it once.")
    return names


class StepSpec(Model):
    tasks: Annotated[list[str], BeforeValidator(_side_by_side)]
    stop_on_failure: bool = True

    @classmethod
    def _spelt_out(cls, raw: Any) -> Any:
        if not isinstance(raw, Mapping):
            return {"tasks": _side_by_side(raw)}
        if "task" not in raw:
            return raw
        if "tasks" in raw:
            raise refusal("a step has `task` or `tasks`, not both")
        rest = {key: value for key, value in raw.items() if key != "task"}
        return {"tasks": at("task", _side_by_side, raw["task"]), **rest}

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
        raise refusal(cause, "Write it as `steps: [load, refresh]`.")
    return raw


class ChainSpec(_Runnable):
    steps: Annotated[list[StepSpec], BeforeValidator(_steps)]
