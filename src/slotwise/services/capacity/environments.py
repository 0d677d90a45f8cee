"""Lists the environments with their state, and each site's usage of them."""

from collections import defaultdict

from slotwise.config.environments.registry import environment_spec
from slotwise.config.keys import Key
from slotwise.core.model.clock import Instant
from slotwise.core.model.setup import Kind, Policy
from slotwise.core.model.state import Pause, Scope
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.capacity.usage import EnvironmentUsage, backlog_of, count_waiting_for_data
from slotwise.services.pauses import PauseView, view_of
from slotwise.services.snapshots import Snapshot
from slotwise.services.views import Time, View

FORECAST_TIMEOUT_S = 1.0


class EnvironmentView(View):
    name: str
    type: str
    policy: Policy
    slots: int | None  # as set in the set-up
    effective_slots: int  # the slots in force
    bound: str  # what limits them: slots, memory, platform or ceiling
    bound_detail: str  # the same in words; empty if the slots are as set
    ceiling: int  # the most jobs at once, even for work that does not queue
    queuing: bool
    running: int
    waiting: int
    waiting_for_data: int  # these are not in `waiting`
    enabled: bool
    watch_only: bool
    cut_over_schedules: int  # while it is watch-only, their work runs nowhere
    paused: bool
    pause: PauseView | None
    down_since: Time | None
    down_cause: str | None


class UsageView(View):
    environment: str
    site: str
    running: dict[Kind, int]
    concurrent: dict[Kind, int]  # the limits; a kind that is left out has none
    waiting: int
    hours_since_reset: float
    hours_last_24h: float
    outside_hours_since_reset: float  # of external jobs, which are not charged
    daily_hours: int | None
    next_reset_at: Time
    out_of_hours_at: Time | None  # by the forecast; now, if the hours are already used up


def list_environments(backend: Backend, caller: Caller) -> list[EnvironmentView]:
    snapshot = backend.snapshots.latest()
    return [
        _environment_view(snapshot, caller, name) for name in sorted(snapshot.setup.environments)
    ]


def list_usage(
    backend: Backend, caller: Caller, site: str | None = None, environment: str | None = None
) -> list[UsageView]:
    snapshot = backend.snapshots.latest()
    names.require_filters(snapshot.setup, caller, site, environment)
    with_tasks = defaultdict(set)
    for task in snapshot.setup.tasks.values():
        with_tasks[task.environment].add(task.site)
    out_at, views = _out_of_hours_at(backend, snapshot), []
    for name in [environment] if environment else sorted(snapshot.board.queues):
        usage, state = EnvironmentUsage(snapshot, name), snapshot.board.environment_state(name)
        reset_at = snapshot.board.queues[name].usage.next_reset(snapshot.now)
        views += [
            UsageView(
                **vars(usage.of(each)),
                next_reset_at=reset_at,
                out_of_hours_at=out_at.get((name, each)),
            )
            for each in sorted({*with_tasks[name], *usage.active_sites(), *state.outside_time})
            if site in (None, each) and access.knows_site(caller, each)
        ]
    return views


def _out_of_hours_at(backend: Backend, snapshot: Snapshot) -> dict[tuple[str, str], Instant]:
    """Return when each site is next expected to run out of hours, by environment and site."""
    limits = [environment.limits for environment in snapshot.setup.environments.values()]
    if not any(
        of_site.daily_hours for it in limits for of_site in (it.default, *it.sites.values())
    ):
        return {}
    forecast, now = backend.forecasts.latest(FORECAST_TIMEOUT_S), snapshot.now
    latest_first = reversed(forecast.out_of_hours if forecast else ())
    return {(it.environment, it.site): max(it.at, now) for it in latest_first if it.until > now}


def _environment_view(snapshot: Snapshot, caller: Caller, name: str) -> EnvironmentView:
    board, environment = snapshot.board, snapshot.setup.environments[name]
    queue, state = board.queues[name], board.environment_state(name)
    spec = environment_spec(snapshot.documents[Key("environment", name)])
    return EnvironmentView(
        name=name,
        type=environment.type,
        policy=environment.policy,
        slots=spec.slots,
        effective_slots=environment.slots,
        bound=spec.effective_slots().bound,
        bound_detail=spec.effective_slots().why,
        ceiling=environment.ceiling,
        queuing=environment.queuing,
        running=len(queue.running),
        waiting=len(backlog_of(queue)),
        waiting_for_data=count_waiting_for_data(queue),
        enabled=environment.enabled,
        watch_only=environment.watch_only,
        cut_over_schedules=snapshot.setup.count_cutovers(name),
        paused=Pause(Scope.ENVIRONMENT, name) in board.pauses,
        pause=view_of(board, caller, Pause(Scope.ENVIRONMENT, name)),
        down_since=state.down_since,
        down_cause=(state.down_cause or None) if access.sees_outage_causes(caller) else None,
    )
