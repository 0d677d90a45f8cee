"""Turns stored documents into the core's `Setup`. Each model makes its own core object."""

from collections.abc import Collection
from functools import lru_cache
from typing import TypeVar
from zoneinfo import ZoneInfo

from slotwise.config.calendars import Calendars
from slotwise.config.environments.registry import EnvironmentSpec, environment_spec
from slotwise.config.errors import raise_any
from slotwise.config.fields.model import own_keys, validate_as
from slotwise.config.keys import Body, Documents, Key, default_zone
from slotwise.config.references import ReferenceChecker
from slotwise.config.schedules import ScheduleSpec
from slotwise.config.sources import SourceSpec
from slotwise.config.tasks import ChainSpec, TaskOptions
from slotwise.config.unused import has_own_rule, own_rule
from slotwise.core.model.recurrence import Pattern
from slotwise.core.model.setup import Chain, Environment, Schedule, Setup, Source, Task, When

T = TypeVar("T")


def resolve(documents: Documents) -> Setup:
    return resolve_changed(documents, Setup(), documents.keys())


def resolve_changed(documents: Documents, previous: Setup, keys: Collection[Key]) -> Setup:
    """Update `previous` for the `keys` that were added, changed or deleted since it was made.

    Definitions that did not change stay the same objects.
    """
    environments, schedules = dict(previous.environments), dict(previous.schedules)
    tasks, chains, sites = dict(previous.tasks), dict(previous.chains), set(previous.sites)
    sources, calendars = dict(previous.sources), dict(previous.calendars)
    default_when, unused_rules = dict(previous.default_when), dict(previous.unused_rules)
    resolver = _Resolver(documents)
    for key in (*keys, *_dependents(previous, keys)):
        name, body = key.name, documents.get(key)
        match key.section:
            case "task":
                _put(tasks, name, None if body is None else resolver.task(name, body))
            case "chain":
                _put(chains, name, None if body is None else resolver.chain(name, body))
            case "schedule":
                _put(schedules, name, None if body is None else resolver.schedule(name, body))
            case "calendar":
                _put(calendars, name, None if body is None else resolver.calendars[name])
            case "source":
                _put(sources, name, None if body is None else resolver.source(name, body))
            case "environment":
                _put(environments, name, None if body is None else resolver.environment(name))
            case "site":
                (sites.discard if body is None else sites.add)(name)
                _put(default_when, name, When(body["when"]) if body and "when" in body else None)
                unused_rules.pop(name, None)
                if body and has_own_rule(body):
                    unused_rules[name] = own_rule(body)
    return Setup(
        environments,
        schedules,
        frozenset(sites),
        tasks,
        chains,
        sources=sources,
        calendars=calendars,
        default_when=default_when,
        unused_rules=unused_rules,
    )


def resolve_pattern(raw_schedule: object, documents: Documents) -> Pattern:
    """The pattern of a schedule as it is typed, with the zone and the calendars of a set-up."""
    spec = validate_as(ScheduleSpec, raw_schedule)
    raise_any(ReferenceChecker({}, documents).calendar_problems(spec.body()))
    return spec.pattern(default_zone(documents), Calendars(documents))


def _dependents(previous: Setup, keys: Collection[Key]) -> list[Key]:
    """The definitions that take their time zone, calendar or Tableau site from one of `keys`."""
    found = []
    if any(key.section in ("settings", "calendar") for key in keys):
        found += [Key("schedule", name) for name in previous.schedules]
        found += [Key("source", name) for name in previous.sources]
    if any(key.section in ("settings", "schedule") for key in keys):
        found += [Key("task", it.name) for it in previous.tasks.values() if it.ready_by]
        found += [Key("chain", it.name) for it in previous.chains.values() if it.ready_by]
    if changed := {key.name for key in keys if key.section == "environment"}:
        tasks = previous.tasks.values()
        found += [Key("task", it.name) for it in tasks if it.target and it.environment in changed]
    return found


def _put(known: dict[str, T], name: str, value: T | None) -> None:
    """Set or delete an entry. An equal one is left in place, so that it stays the same object."""
    if value is None:
        known.pop(name, None)
    elif known.get(name) != value:
        known[name] = value


def _task_options(body: Body) -> TaskOptions:
    """Load a task's options. Equal ones share a model, since a takeover waits for every task."""
    given = own_keys(TaskOptions, body)
    try:
        return _shared_options(tuple(given.items()))
    except TypeError:  # a nested value, such as `imported`, cannot be hashed
        return TaskOptions.model_validate(given)


@lru_cache(maxsize=1024)
def _shared_options(items: tuple[tuple[str, object], ...]) -> TaskOptions:
    return TaskOptions.model_validate(dict(items))


class _Resolver:
    """Loads each document's model, and gives it what it needs from the other documents."""

    def __init__(self, documents: Documents) -> None:
        self.calendars = Calendars(documents)
        self._documents = documents
        self._default_zone = default_zone(documents)
        self._environments: dict[str, EnvironmentSpec] = {}
        self._zones: dict[str | None, ZoneInfo] = {}  # by schedule

    def environment(self, name: str) -> Environment:
        return self._environment_spec(name).resolved(name)

    def schedule(self, name: str, body: Body) -> Schedule:
        return ScheduleSpec.model_validate(body).resolved(name, self._default_zone, self.calendars)

    def source(self, name: str, body: Body) -> Source:
        return SourceSpec.model_validate(body).resolved(name, self._default_zone, self.calendars)

    def task(self, name: str, body: Body) -> Task:
        options = _task_options(body)
        environment = self._environment_spec(options.environment)
        return options.resolved(name, body, environment, self._zone(options.schedule))

    def chain(self, name: str, body: Body) -> Chain:
        spec = ChainSpec.model_validate(body)
        return spec.resolved(name, self._zone(spec.schedule))

    def _environment_spec(self, name: str) -> EnvironmentSpec:
        if name not in self._environments:
            self._environments[name] = environment_spec(self._documents[Key("environment", name)])
        return self._environments[name]

    def _zone(self, schedule: str | None) -> ZoneInfo:
        if schedule not in self._zones:
            body = self._documents.get(Key("schedule", schedule or ""))
            own = ScheduleSpec.model_validate(body).timezone if body else None
            self._zones[schedule] = ZoneInfo(own or self._default_zone)
        return self._zones[schedule]
