"""Shows which runs held each environment's slots lately. A hidden run shows only as a busy slot."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

from slotwise.core.model.clock import HOUR, NEVER, Instant
from slotwise.core.model.jobs import EndedJob
from slotwise.core.model.runs import Run
from slotwise.core.model.status import ACTIVE, ENDED, Status
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.snapshots import Snapshot
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import Time, View
from slotwise.store.ended_jobs import ended_since
from slotwise.store.runs.statistics import RunOutline, ended_between
from slotwise.store.runs.storage import get_runs

LONGEST_H = 24
MAX_LANES = 32  # a lane is one row of the chart, and stands for a slot
MAX_BARS = 500
MAX_ENDED_RUNS = 10_000
SAMPLES = 120


class Bar(View):
    """One attempt, or one job that was started outside Slotwise."""

    lane: int = 0
    start: Time
    end: Time | None  # None while it lasts
    outside: bool = False  # an external job that someone else started
    began_at: Time | None = None  # when it left the environment's own queue
    expected_end: Time | None = None
    run_id: int | None = None
    name: str | None = None
    status: Status | None = None


class Timeline(View):
    """The recent use of one environment's slots.

    It has `bars` or, if they would be too many to tell apart, `busy`.
    """

    environment: str
    slots: int
    since: Time  # later than was asked, if too many runs or jobs have ended
    now: Time
    lanes: int
    bars: list[Bar] | None
    busy: list[int] | None  # slots in use, at even steps up to now


def list_timelines(
    backend: Backend, caller: Caller, site: str | None, hours: float
) -> list[Timeline]:
    snapshot, view_filter = backend.snapshots.latest(), ViewFilter(caller, site)
    queues, since = view_filter.queues(snapshot), snapshot.now - hours * HOUR
    with backend.database.read() as connection:
        # Start at a whole hour, so that bars do not change lanes each time an old one drops out.
        outlines = ended_between(
            connection, since // HOUR * HOUR, snapshot.now + HOUR, MAX_ENDED_RUNS
        )
        if len(outlines) == MAX_ENDED_RUNS:
            since = max(since, min(outlines[-1].ended_at or NEVER, snapshot.now - 1))
        ended_jobs = ended_since(connection, since // HOUR * HOUR, MAX_ENDED_RUNS)
        if len(ended_jobs) == MAX_ENDED_RUNS:
            since = max(since, min(ended_jobs[-1].ended_at, snapshot.now - 1))
        found = []
        for queue in queues:
            own = [
                it for it in outlines if it.environment == queue.environment.name and it.started_at
            ]
            external = _external_bars(snapshot, queue, view_filter, ended_jobs)
            width = max(queue.environment.slots, len(queue.running) + queue.external_jobs.running)
            ended = None
            if width <= MAX_LANES and len(own) + len(external) <= MAX_BARS:
                ended = get_runs(connection, [outline.id for outline in own])
            found.append(_timeline(snapshot, queue, view_filter, since, own, ended, external))
    return found


def expected_end(queue: EnvironmentQueue, run: Run, now: Instant) -> Instant | None:
    """Return when a running run should end, or None if it is overdue or has no estimate."""
    if run.attempt is None or run.name not in queue.estimates.known:
        return None
    end = (run.attempt.began_at or now) + queue.estimates.expected_s(run.name, run.site)
    return end if end > now else None


def _timeline(
    snapshot: Snapshot,
    queue: EnvironmentQueue,
    view_filter: ViewFilter,
    since: Instant,
    outlines: Sequence[RunOutline],
    ended: Sequence[Run] | None,
    external: Sequence[Bar],
) -> Timeline:
    """`ended` holds the runs of `outlines` in full, or is None if they are too many to draw."""
    name, slots, now = queue.environment.name, queue.environment.slots, snapshot.now
    bars, busy, lanes = None, None, 0
    if ended is not None:
        # The stored rows take precedence, since they may be newer than the snapshot.
        waiting = (run for of_site in queue.waiting.values() for run in of_site.values())
        to_retry = (run for run in waiting if run.earlier_attempts)
        runs = {run.id: run for run in (*queue.running.values(), *to_retry, *ended)}.values()
        ours = (bar for run in runs for bar in _bars(queue, run, view_filter, now))
        bars = [bar for bar in _assign_lanes([*ours, *external]) if (bar.end or now) >= since]
        lanes = max([slots, *(bar.lane + 1 for bar in bars)])
    if ended is None or lanes > 2 * MAX_LANES:
        times = {run.id: (run.started_at or now, NEVER) for run in queue.running.values()}
        times |= {it.id: (it.started_at or now, it.ended_at or now) for it in outlines}
        held = [*times.values(), *((bar.start, bar.end or NEVER) for bar in external)]
        bars, busy, lanes = None, _busy_slots(held, since, now), 0
    return Timeline(
        environment=name, slots=slots, since=since, now=now, lanes=lanes, bars=bars, busy=busy
    )


def _external_bars(
    snapshot: Snapshot, queue: EnvironmentQueue, view_filter: ViewFilter, ended: Sequence[EndedJob]
) -> list[Bar]:
    """A job that has ended is no longer named."""
    name = queue.environment.name
    running = {
        job.id: (job, view_filter.job_title(site, job), None)
        for site, jobs in snapshot.board.environment_state(name).outside_jobs.items()
        for job in jobs
    }
    past = {it.job.id: (it.job, None, it.ended_at) for it in ended if it.environment == name}
    return [
        Bar(start=job.began_at, end=end, outside=not job.run_id, name=title)
        for job, title, end in {**past, **running}.values()
        if job.began_at is not None
    ]


def _bars(
    queue: EnvironmentQueue, run: Run, view_filter: ViewFilter, now: Instant
) -> Iterator[Bar]:
    for attempt in run.attempts:
        is_last = attempt is run.attempt
        is_live = is_last and run.status in ACTIVE
        end = None if is_live else attempt.ended_at or run.ended_at or attempt.sent_at
        if not view_filter.covers(run):
            yield Bar(start=attempt.sent_at, end=end)
            continue
        yield Bar(
            start=attempt.sent_at,
            end=end,
            began_at=attempt.began_at,
            expected_end=expected_end(queue, run, now) if is_live else None,
            run_id=run.id,
            name=run.name,
            status=run.status if is_last and run.status in ACTIVE | ENDED else Status.FAILED,
        )


def _assign_lanes(bars: Sequence[Bar]) -> Iterator[Bar]:
    """Put each bar in the first lane that is free, since a run does not hold a particular slot."""
    free_at: list[Instant] = []
    for bar in sorted(bars, key=lambda bar: (bar.start, bar.end or NEVER)):
        lane = next((at for at, end in enumerate(free_at) if end <= bar.start), len(free_at))
        free_at[lane : lane + 1] = [bar.end or NEVER]
        yield bar.model_copy(update={"lane": lane})


def _busy_slots(held: Sequence[tuple[Instant, Instant]], since: Instant, now: Instant) -> list[int]:
    """Count the spans in `held` that cover each of `SAMPLES` evenly spaced moments."""
    starts, ends = sorted(start for start, _ in held), sorted(end for _, end in held)
    moments = (now - (now - since) * back / SAMPLES for back in reversed(range(SAMPLES)))
    return [bisect_right(starts, moment) - bisect_right(ends, moment) for moment in moments]
