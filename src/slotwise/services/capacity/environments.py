"""How each environment stands, and what each site uses of it."""

from collections import Counter

from slotwise.config.environments.registry import environment_spec
from slotwise.config.keys import Key
from slotwise.core.model.clock import HOUR, Instant
from slotwise.core.model.setup import Kind, Policy
from slotwise.core.model.state import Pause, Scope
from slotwise.core.queue.external_jobs import external_time_s
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.snapshots import Snapshot
from slotwise.services.views import Time, View

FORECAST_TIMEOUT_S = 1.0


class EnvironmentView(View):
    name: str
    type: str
    policy: Policy
    slots: int | None  # as given
    effective_slots: int  # those in force
    bound: str  # what keeps them from being more: slots, memory, platform or ceiling
    bound_detail: str  # the same in words, or nothing if they are simply as given
    ceiling: int
    queuing: bool
    running: int
    waiting: int
    enabled: bool
    paused: bool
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
    outside_hours_since_reset: float  # of jobs that others started, which are not charged
    daily_hours: int | None
    next_reset_at: Time
    out_of_hours_at: Time | None  # by the forecast; the present, if it is out of them now


def list_environments(backend: Backend, caller: Caller) -> list[EnvironmentView]:
    snapshot = backend.snapshots.latest()
    return [
        _environment_view(snapshot, caller, name) for name in sorted(snapshot.setup.environments)
    ]


def list_usage(
    backend: Backend, caller: Caller, site: str | None = None, environment: str | None = None
) -> list[UsageView]:
    snapshot = backend.snapshots.latest()
    setup, queues = snapshot.setup, snapshot.board.queues
    if site is not None:
        names.require_site(setup, caller, site)
    if environment is not None:
        names.require_environment(setup, environment)
    users = {(task.environment, task.site) for task in setup.tasks.values()}
    users |= {(name, each) for name, queue in queues.items() for each in queue.usage.buckets}
    users |= {
        (name, each)
        for name in queues
        for each in snapshot.board.environment_state(name).outside_time
    }
    running: dict[tuple[str, str], Counter[Kind]] = {pair: Counter() for pair in users}
    for name, queue in queues.items():
        for run in queue.running.values():
            running.setdefault((name, run.site), Counter())[run.kind] += 1
    out_at = _out_of_hours_at(backend, snapshot)
    return [
        _usage_view(snapshot, name, each, running[name, each], out_at.get((name, each)))
        for name, each in sorted(running)
        if environment in (None, name) and site in (None, each) and access.knows_site(caller, each)
    ]


def _out_of_hours_at(backend: Backend, snapshot: Snapshot) -> dict[tuple[str, str], Instant]:
    """The next time for each environment and site."""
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
        waiting=sum(map(len, queue.waiting.values())),
        enabled=environment.enabled,
        paused=Pause(Scope.ENVIRONMENT, name) in board.pauses,
        down_since=state.down_since,
        down_cause=(state.down_cause or None) if access.sees_outage_causes(caller) else None,
    )


def _usage_view(
    snapshot: Snapshot, name: str, site: str, running: Counter[Kind], out_at: Instant | None
) -> UsageView:
    queue, state, now = (
        snapshot.board.queues[name],
        snapshot.board.environment_state(name),
        snapshot.now,
    )
    others_s = external_time_s(
        state, queue.environment.limits, site, state.outside_jobs.get(site, ()), now
    )
    limits = queue.environment.limits.of(site)
    return UsageView(
        environment=queue.environment.name,
        site=site,
        running=running,
        concurrent=dict(limits.concurrent),
        waiting=len(queue.waiting.get(site, ())),
        hours_since_reset=queue.usage.since_reset_s(site, now) / HOUR,
        hours_last_24h=queue.usage.last_day_s(site, now) / HOUR,
        outside_hours_since_reset=others_s / HOUR,
        daily_hours=limits.daily_hours,
        next_reset_at=queue.usage.next_reset(now),
        out_of_hours_at=out_at,
    )
