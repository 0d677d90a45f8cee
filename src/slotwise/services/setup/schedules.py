"""Lists the schedules, and previews when one would fire and how busy those hours are."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from slotwise.config.resolve import resolve_pattern
from slotwise.core.model.chosen_days import coming
from slotwise.core.model.clock import HOUR, NEVER, Instant
from slotwise.core.model.recurrence import Pattern
from slotwise.core.model.setup import Recurrence, Schedule, Setup, Task
from slotwise.services import names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.days_off import DayOffView
from slotwise.services.snapshots import Snapshot
from slotwise.services.views import Time, View

PREVIEWED_FIRINGS = 8
_DAYS, _HOURS = 7, 24


class ScheduleView(View):
    name: str
    description: str
    timezone: str
    enabled: bool
    serial: bool
    next_firing_at: Time | None
    tasks: int  # counts only those that the caller may see
    chains: int


class HourLoadView(View):
    runs: int  # that other schedules queue in this hour
    load: float  # their expected work, as a share of the hour's slots in the fullest environment
    fires: bool  # the previewed schedule fires in this hour


class DayView(View):
    day: date
    hours: list[HourLoadView]


class SchedulePreview(View):
    description: str
    timezone: str
    firings: list[Time]
    days_off: list[DayOffView]  # among those firings
    week: list[DayView]  # from today on, in the schedule's zone


def list_schedules(backend: Backend, caller: Caller, site: str | None = None) -> list[ScheduleView]:
    """List every schedule. Any caller may see them all, since they need to choose one.

    Only the work that they see is counted, and only that of `site` if one is given.
    """
    setup, now = backend.setup(), backend.database.now()
    visible = (it for it in names.visible_work(setup, caller) if site in (None, it.site))
    uses = Counter((work.schedule, isinstance(work, Task)) for work in visible)
    return [
        ScheduleView(
            name=schedule.name,
            description=pattern.describe(),
            timezone=pattern.zone.key,
            enabled=schedule.enabled,
            serial=schedule.serial,
            next_firing_at=_next_firing(schedule, now),
            tasks=uses[schedule.name, True],
            chains=uses[schedule.name, False],
        )
        for schedule, pattern in _patterns(setup)
    ]


def schedule_patterns(backend: Backend) -> dict[str, Pattern]:
    """Return each schedule's pattern, for a form. Unlike `list_schedules`, this counts no tasks."""
    return {schedule.name: pattern for schedule, pattern in _patterns(backend.setup())}


def preview_schedule(
    backend: Backend, caller: Caller, raw_body: object, name: str | None = None
) -> SchedulePreview:
    """Preview a schedule's firings beside the load of the other schedules.

    `name` is the stored schedule that it would replace. The counts cover everyone's work, but name
    none of it.
    """
    pattern = resolve_pattern(raw_body, backend.documents())
    snapshot = backend.snapshots.latest()
    firings, days_off = coming(pattern, snapshot.now, PREVIEWED_FIRINGS)
    today = datetime.fromtimestamp(snapshot.now, pattern.zone).date()
    days = [today + timedelta(days=ahead) for ahead in range(_DAYS + 1)]
    edges = _hour_edges(days, pattern.zone)
    own = dict(_firings_by_hour(pattern, edges))
    hours = [
        HourLoadView(runs=runs, load=round(load, 3), fires=hour in own)
        for hour, (runs, load) in enumerate(_load_by_hour(snapshot, edges, without=name))
    ]
    return SchedulePreview(
        description=pattern.describe(),
        timezone=pattern.zone.key,
        firings=firings,
        days_off=list(map(DayOffView.of, days_off)),
        week=[
            DayView(day=day, hours=hours[index * _HOURS : (index + 1) * _HOURS])
            for index, day in enumerate(days[:_DAYS])
        ],
    )


def _patterns(setup: Setup) -> Iterator[tuple[Schedule, Pattern]]:
    for _, schedule in sorted(setup.schedules.items()):
        assert isinstance(schedule.recurrence, Pattern)
        yield schedule, schedule.recurrence


def _next_firing(schedule: Schedule, now: Instant) -> Instant | None:
    next_at = schedule.recurrence.next_after(now) if schedule.enabled else NEVER
    return None if next_at == NEVER else next_at


def _hour_edges(days: Sequence[date], zone: ZoneInfo) -> list[Instant]:
    """Return the hours' boundaries by the wall clock.

    A skipped hour is empty, and a repeated one is twice as long.
    """
    starts = (datetime.combine(day, time(hour), zone) for day in days for hour in range(_HOURS))
    return [start.timestamp() for start in islice(starts, _DAYS * _HOURS + 1)]


def _firings_by_hour(recurrence: Recurrence, edges: Sequence[Instant]) -> Iterator[tuple[int, int]]:
    """Yield each hour that has firings, with their number. Firings fall on whole seconds."""
    after = edges[0] - 1
    while (first := recurrence.next_after(after)) < edges[-1]:
        end = bisect_right(edges, first)
        yield end - 1, recurrence.count(after, edges[end] - 1)
        after = edges[end] - 1


def _load_by_hour(
    snapshot: Snapshot, edges: Sequence[Instant], without: str | None
) -> list[tuple[int, float]]:
    setup = snapshot.setup
    runs: Counter[int] = Counter()
    loads: defaultdict[int, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for name, tasks in _tasks_by_schedule(snapshot).items():
        if name == without:
            continue
        shares: defaultdict[str, float] = defaultdict(float)
        for task in tasks:
            queue = snapshot.board.queues[task.environment]
            expected_s = queue.estimates.expected_s(task.name, task.site)
            shares[task.environment] += expected_s / (queue.environment.slots * HOUR)
        for hour, count in _firings_by_hour(setup.schedules[name].recurrence, edges):
            runs[hour] += count * len(tasks)
            for environment, share in shares.items():
                loads[hour][environment] += count * share
    return [(runs[hour], max(loads[hour].values(), default=0.0)) for hour in range(len(edges) - 1)]


def _tasks_by_schedule(snapshot: Snapshot) -> dict[str, list[Task]]:
    """Return the tasks that each schedule starts, counting a chain's under the chain's schedule."""
    setup, found = snapshot.setup, defaultdict(list)
    for task in setup.tasks.values():
        if schedule := setup.schedule_of(task.name):
            found[schedule.name].append(task)
    for chain in setup.chains.values():
        if schedule := setup.schedule_of(chain.name):
            found[schedule.name] += [setup.tasks[it] for step in chain.steps for it in step.tasks]
    return found
