"""From stored documents to the core's `Setup`.

Stored bodies are valid, so tasks and chains, which come by the hundred thousand, are read
directly and not through their models.
"""

from collections.abc import Collection, Mapping
from datetime import time
from typing import TypeVar
from zoneinfo import ZoneInfo

from slotwise.config.environments.registry import (
    EnvironmentSpec,
    TableauEnvironment,
    environment_spec,
)
from slotwise.config.fields.model import keys_of
from slotwise.config.fields.times import duration_s
from slotwise.config.keys import SETTINGS, Body, Documents, Key
from slotwise.config.schedules import ScheduleSpec
from slotwise.config.tasks import TaskOptions, origin_of, step_tasks
from slotwise.config.work import WORK_BY_KIND_KEY, kind_key_of
from slotwise.core.model.setup import (
    CRITICAL_PRIORITY,
    Chain,
    Deadline,
    Kind,
    Schedule,
    Setup,
    Step,
    Task,
)

_DEFAULT_RETRY_DELAY_S: float = TaskOptions.model_fields["retry_delay_s"].default

T = TypeVar("T")


def resolve(documents: Documents) -> Setup:
    return resolve_changed(documents, Setup(), documents.keys())


def resolve_changed(documents: Documents, previous: Setup, keys: Collection[Key]) -> Setup:
    """`keys` were added, changed or deleted since `previous`. All else stays the same object."""
    environments, schedules = dict(previous.environments), dict(previous.schedules)
    tasks, chains, sites = dict(previous.tasks), dict(previous.chains), set(previous.sites)
    zone = documents.get(SETTINGS, {}).get("timezone", "UTC")
    specs = _Environments(documents)
    for key in (*keys, *_dependents(previous, keys)):
        name, body = key.name, documents.get(key)
        ready_by = _deadline(body, documents, zone) if body and "ready_by" in body else None
        match key.section:
            case "task":
                _put(tasks, name, None if body is None else _task(name, body, specs, ready_by))
            case "chain":
                _put(chains, name, None if body is None else _chain(name, body, ready_by))
            case "schedule":
                _put(schedules, name, None if body is None else _schedule(name, body, zone))
            case "environment":
                _put(environments, name, None if body is None else specs[name].resolved(name))
            case "site":
                (sites.discard if body is None else sites.add)(name)
    return Setup(environments, schedules, frozenset(sites), tasks, chains)


def _dependents(previous: Setup, keys: Collection[Key]) -> list[Key]:
    """What takes its zone from the settings or a schedule, or its site from an environment."""
    found = [Key("schedule", name) for name in previous.schedules] if SETTINGS in keys else []
    if any(key.section in ("settings", "schedule") for key in keys):
        found += [Key("task", it.name) for it in previous.tasks.values() if it.ready_by]
        found += [Key("chain", it.name) for it in previous.chains.values() if it.ready_by]
    if changed := {key.name for key in keys if key.section == "environment"}:
        tasks = previous.tasks.values()
        found += [Key("task", it.name) for it in tasks if it.target and it.environment in changed]
    return found


def _put(known: dict[str, T], name: str, value: T | None) -> None:
    if value is None:
        known.pop(name, None)
    elif known.get(name) != value:
        known[name] = value


class _Environments(dict[str, EnvironmentSpec]):
    """Loads each environment's model when it is first asked for."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    def __missing__(self, name: str) -> EnvironmentSpec:
        self[name] = environment_spec(self._documents[Key("environment", name)])
        return self[name]


def _schedule(name: str, body: Body, default_zone: str) -> Schedule:
    spec = ScheduleSpec.model_validate(body)
    return Schedule(
        name=name,
        recurrence=spec.pattern(default_zone),
        serial=spec.serial,
        enabled=spec.enabled,
        catch_up_within_s=spec.catch_up.within_s,
        unless_next_within_s=spec.catch_up.unless_next_within_s,
    )


def _deadline(body: Body, documents: Documents, default_zone: str) -> Deadline:
    schedule = documents.get(Key("schedule", body.get("schedule", "")), {})
    zone = ZoneInfo(schedule.get("timezone", default_zone))
    return Deadline(time.fromisoformat(body["ready_by"]), zone)


def _task(
    name: str, body: Body, environments: Mapping[str, EnvironmentSpec], ready_by: Deadline | None
) -> Task:
    site, kind_key = name.partition("/")[0], kind_key_of(body)
    work, environment = WORK_BY_KIND_KEY[kind_key], environments[body["environment"]]
    target = None
    # A subscription only reads its content, so it takes turns with nothing.
    if isinstance(environment, TableauEnvironment) and work.kind is not Kind.SUBSCRIPTION:
        target = (
            f"{body['environment']}/{environment.content_url(site)}/{kind_key}/{body[kind_key]}"
        )
    return Task(
        name=name,
        site=site,
        environment=body["environment"],
        kind=work.kind,
        work={key: body[key] for key in keys_of(work) if key in body},
        schedule=body.get("schedule"),
        enabled=body.get("enabled", True),
        priority=_priority(body),
        owner=body.get("owner"),
        origin=origin_of(body),
        ready_by=ready_by,
        target=target,
        settle_s=work.settle_s(),
        incremental=body.get("mode") == "incremental",
        timeout_s=duration_s(body["timeout"]) if "timeout" in body else None,
        immediate=body.get("immediate", False),
        retries=body.get("retries", 0),
        retry_delay_s=(
            duration_s(body["retry_delay"]) if "retry_delay" in body else _DEFAULT_RETRY_DELAY_S
        ),
    )


def _chain(name: str, body: Body, ready_by: Deadline | None) -> Chain:
    site = name.partition("/")[0]
    steps = tuple(
        Step(
            tuple(f"{site}/{task}" for task in step_tasks(step)),
            stop_on_failure=not isinstance(step, dict) or step.get("stop_on_failure", True),
        )
        for step in body["steps"]
    )
    return Chain(
        name=name,
        site=site,
        steps=steps,
        schedule=body.get("schedule"),
        enabled=body.get("enabled", True),
        priority=_priority(body),
        owner=body.get("owner"),
        origin=origin_of(body),
        ready_by=ready_by,
    )


def _priority(body: Body) -> int | None:
    priority: int | str | None = body.get("priority")
    return CRITICAL_PRIORITY if isinstance(priority, str) else priority
