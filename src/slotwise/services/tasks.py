"""The tasks and chains, with how each stands."""

from dataclasses import dataclass

from slotwise.core.clock import NEVER, Instant
from slotwise.core.health import is_stale
from slotwise.core.memory import Pause, Scope
from slotwise.core.setup import Chain, Kind, Task
from slotwise.services import names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.pictures import Picture
from slotwise.services.views import Time, View


@dataclass(frozen=True, slots=True)
class TaskFilter:
    site: str | None = None
    name: str | None = None  # may hold * and ?
    environment: str | None = None
    stale: bool = False
    after: str | None = None


class TaskView(View):
    name: str
    site: str
    kind: Kind
    environment: str | None
    schedule: str | None
    priority: int | None
    owner: str | None
    enabled: bool
    paused: bool  # by its name, its site or its environment
    suspended: bool
    stale: bool
    next_firing_at: Time | None
    succeeded_at: Time | None


def list_tasks(backend: Backend, caller: Caller, wanted: TaskFilter, limit: int) -> list[TaskView]:
    picture = backend.pictures.latest()
    setup, matches = picture.setup, names.matcher(wanted.name or "*")
    if wanted.site is not None:
        names.require_site(setup, caller, wanted.site)
    if wanted.environment is not None:
        names.require_environment(setup, wanted.environment)
    found = [
        work
        for work in names.visible_work(setup, caller)
        if wanted.site in (None, work.site)
        and work.name > (wanted.after or "")
        and matches(work.name)
        and (wanted.environment is None or names.runs_in(setup, work, wanted.environment))
        and (not wanted.stale or is_stale(picture.board, work.name))
    ]
    found.sort(key=lambda work: work.name)
    next_firings: dict[str, Instant] = {}  # by schedule
    return [_view(picture, work, next_firings) for work in found[:limit]]


def _view(picture: Picture, work: Task | Chain, next_firings: dict[str, Instant]) -> TaskView:
    board, task = picture.board, work if isinstance(work, Task) else None
    state, next_at = board.task_state(work.name), NEVER
    if schedule := picture.setup.schedule_of(work.name):
        if schedule.name not in next_firings:
            next_firings[schedule.name] = schedule.recurrence.next_after(picture.now)
        next_at = next_firings[schedule.name]
    pauses = {Pause(Scope.NAME, work.name), Pause(Scope.SITE, work.site)}
    if task:
        pauses.add(Pause(Scope.ENVIRONMENT, task.environment))
    return TaskView(
        name=work.name,
        site=work.site,
        kind=task.kind if task else Kind.CHAIN,
        environment=task.environment if task else None,
        schedule=work.schedule,
        priority=work.priority,
        owner=work.owner,
        enabled=work.enabled,
        paused=not pauses.isdisjoint(board.pauses),
        suspended=state.suspended_at is not None,
        stale=is_stale(board, work.name),
        next_firing_at=None if next_at == NEVER else next_at,
        succeeded_at=state.succeeded_at,
    )
