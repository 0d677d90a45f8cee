"""Suggests changes to the limits, based on the last week's runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime
from statistics import median, median_low
from typing import Literal

from slotwise.core.model.clock import DAY, MINUTE, format_duration
from slotwise.core.model.setup import Environment, Kind
from slotwise.core.model.status import Reason, Status
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import View
from slotwise.store.db.database import Connection
from slotwise.store.runs.search import RunFilter, RunVisibility, search_floor
from slotwise.store.runs.statistics import RunOutline, find_outlines
from slotwise.store.runs.storage import get_runs

DAYS = 7
MAX_RUNS = 20_000
MAX_SEARCHED_FOR_CANCELLED = 100_000
MAX_ADVICE = 12
_MIN_DAYS_OUT_OF_HOURS = 3
_LONG_WAIT_S = 5 * MINUTE
_ENOUGH_RUNS = 10
_NEARLY_ALWAYS = 0.75


class Advice(View):
    topic: Literal["out_of_hours", "expired", "always_waits"]
    environment: str
    site: str
    runs: int  # how many runs it is based on
    finding: str
    mend: str  # what to do about it


def advise(backend: Backend, caller: Caller, site: str | None) -> list[Advice]:
    """Return advice on cancelled work first, then on long waits, each with the most runs first."""
    setup = backend.setup()
    names.require_viewable_site(setup, caller, site)
    since, visibility = backend.database.now() - DAYS * DAY, access.run_visibility(caller)
    with backend.database.read() as connection:
        recent = _by_site(connection, RunFilter(site, since=since), visibility, MAX_RUNS)
        wanted = RunFilter(site, statuses=[Status.CANCELLED], since=since)
        cancelled = _by_site(connection, wanted, visibility, MAX_SEARCHED_FOR_CANCELLED)
    found: list[Advice] = []
    for key in sorted(recent.keys() | cancelled.keys()):
        if environment := setup.environments.get(key[0]):
            found += _out_of_hours(backend, environment, key[1], cancelled[key], recent[key])
            found += _expired(environment, key[1], cancelled[key])
            found += _always_waits(environment, key[1], recent[key])
    found.sort(key=lambda advice: (advice.topic == "always_waits", -advice.runs))
    return found[:MAX_ADVICE]


def _by_site(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None, max_searched: int
) -> defaultdict[tuple[str, str], list[RunOutline]]:
    """Return the matching runs among the latest `max_searched`, by environment and site."""
    if floor := search_floor(connection, wanted, visibility, max_searched):
        wanted = replace(wanted, from_id=floor.id)
    grouped = defaultdict(list)
    for run in find_outlines(connection, wanted, visibility, MAX_RUNS):
        grouped[run.environment or "", run.site].append(run)
    return grouped


def _out_of_hours(
    backend: Backend,
    environment: Environment,
    site: str,
    cancelled: Sequence[RunOutline],
    recent: Sequence[RunOutline],
) -> Iterator[Advice]:
    zone, hours = environment.limits.reset_zone, environment.limits.of(site).daily_hours
    times = [run.ended_at or 0 for run in cancelled if run.reason == Reason.DAILY_LIMIT]
    first_of_day: dict[date, datetime] = {}
    for moment in (datetime.fromtimestamp(it, zone) for it in sorted(times)):
        first_of_day.setdefault(moment.date(), moment)
    if hours is None or len(first_of_day) < _MIN_DAYS_OUT_OF_HOURS:
        return
    usual = median_low(moment.time() for moment in first_of_day.values())
    heaviest = _heaviest_task_sentence(backend, recent)
    yield Advice(
        topic="out_of_hours",
        environment=environment.name,
        site=site,
        runs=len(times),
        finding=(
            f"{site} ran out of hours on {len(first_of_day)} days of the last week, usually by "
            f"{usual:%H:%M} {zone.key}, and {len(times):,} runs were cancelled."
        ),
        mend=f"It now has {hours} hours a day. Give it more, or run less.{heaviest}",
    )


def _heaviest_task_sentence(backend: Backend, outlines: Iterable[RunOutline]) -> str:
    """Return a sentence that names the task whose runs took longest, if any took time."""
    with backend.database.read() as connection:
        runs = get_runs(connection, [run.id for run in outlines if run.started_at])
    took_s: Counter[str] = Counter()
    for run in runs:
        took_s[run.name] += round(run.duration_s or 0)
    if not took_s.total():
        return ""
    [(name, most_s)] = took_s.most_common(1)
    return f" The heaviest task is {name}, with {most_s / took_s.total():.0%} of the time."


def _expired(
    environment: Environment, site: str, cancelled: Sequence[RunOutline]
) -> Iterator[Advice]:
    if count := sum(run.reason == Reason.EXPIRED for run in cancelled):
        runs = "1 run" if count == 1 else f"{count:,} runs"
        yield Advice(
            topic="expired",
            environment=environment.name,
            site=site,
            runs=count,
            finding=f"{runs} of {site} expired in the last week, waiting for a slot.",
            mend=(
                f"A run waits {format_duration(environment.max_wait_s)} at most. Let the site run "
                "more at once, add slots, or move work to a quieter hour."
            ),
        )


def _always_waits(
    environment: Environment, site: str, runs: Sequence[RunOutline]
) -> Iterator[Advice]:
    waits_s: defaultdict[str, list[float]] = defaultdict(list)
    for run in runs:
        if run.started_at:
            waits_s[run.kind].append(run.started_at - run.queued_at)
    for kind, of_kind in waits_s.items():
        long = sum(wait_s > _LONG_WAIT_S for wait_s in of_kind)
        if len(of_kind) < _ENOUGH_RUNS or long < _NEARLY_ALWAYS * len(of_kind):
            continue
        limit = environment.limits.of(site).concurrent.get(Kind(kind), environment.slots)
        cause = "No limit holds them back, so add slots"
        if limit < environment.slots:
            cause = f"It may run {limit} at once, on {environment.slots} slots. Raise that limit"
        yield Advice(
            topic="always_waits",
            environment=environment.name,
            site=site,
            runs=long,
            finding=(
                f"{long:,} of {len(of_kind):,} {kind} runs of {site} waited over "
                f"{format_duration(_LONG_WAIT_S)}; the median wait was "
                f"{format_duration(median(of_kind))}."
            ),
            mend=f"{cause}, or spread their schedules.",
        )
