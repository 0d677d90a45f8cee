"""Shows a caller the part of the forecast that they may see."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from slotwise.core.model.clock import HOUR, Instant
from slotwise.core.model.refusals import Unavailable
from slotwise.core.model.setup import Kind, Setup
from slotwise.core.model.status import Reason, Status
from slotwise.replay.forecast import ExpectedRun
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs.views import sees_chain
from slotwise.services.views import Time, View

_FORECAST_TIMEOUT_S = 20.0


class ExpectedRunView(View):
    id: int | None  # None for a run that is still to come
    name: str
    site: str
    kind: Kind
    environment: str | None
    chain: str | None
    status: Status  # the status that it is expected to reach
    reason: Reason | None
    queued_at: Time
    expected_start: Time | None
    expected_end: Time | None
    expected_wait_s: float | None
    ready_by: Time | None
    late: bool


class HourView(View):
    """Totals for the tasks' runs queued in one hour. The first hour includes all live runs."""

    start: Time
    runs: int
    mean_wait_s: float | None
    longest_wait_s: float | None
    cancelled: int
    late: int  # chains included


class OutOfHoursView(View):
    environment: str
    site: str
    at: Time
    until: Time


class ForecastView(View):
    made_at: Time
    until: Time
    cut_short: bool  # there was too much work to look as far ahead as was asked
    runs: list[ExpectedRunView]
    hours: list[HourView]
    out_of_hours: list[OutOfHoursView]
    not_cut_over: int  # how many imported tasks and chains Tableau still fires


def get_forecast(
    backend: Backend,
    caller: Caller,
    hours: float = 24,
    site: str | None = None,
    environment: str | None = None,
    *,
    as_if_cut_over: bool = False,
) -> ForecastView:
    setup = backend.setup()
    names.require_filters(setup, caller, site, environment)
    short, long = backend.forecasts, backend.long_forecasts
    if as_if_cut_over:
        short, long = backend.as_if_forecasts, backend.long_as_if_forecasts
    cache = short if hours * HOUR <= short.horizon_s else long
    forecast = cache.latest(_FORECAST_TIMEOUT_S)
    if forecast is None:
        raise Unavailable("The forecast is not ready yet. Try again in a moment.")
    wanted_until = forecast.made_at + hours * HOUR
    until = min(wanted_until, forecast.until)
    in_time = [run for run in forecast.runs if run.queued_at <= until]
    later_steps = [step for run in in_time for step in run.steps if step.queued_at > until]
    runs = [
        run
        for run in (*in_time, *later_steps)
        if site in (None, run.site)
        and access.sees(caller, run)
        and (environment is None or _runs_in(setup, run, environment))
    ]
    return ForecastView(
        made_at=forecast.made_at,
        until=until,
        cut_short=until < wanted_until,
        runs=[_run_view(setup, caller, run) for run in runs],
        hours=_by_hour(runs, forecast.made_at),
        out_of_hours=[
            OutOfHoursView(**out._asdict())
            for out in forecast.out_of_hours
            if out.at <= until
            and site in (None, out.site)
            and environment in (None, out.environment)
            and access.knows_site(caller, out.site)
        ],
        not_cut_over=sum(
            site in (None, work.site)
            and access.sees(caller, work)
            and (environment is None or names.runs_in(setup, work, environment))
            for work in filter(None, map(setup.find, forecast.not_cut_over))
        ),
    )


def _runs_in(setup: Setup, run: ExpectedRun, environment: str) -> bool:
    if chain := setup.chains.get(run.name):
        return names.runs_in(setup, chain, environment)
    return run.environment == environment


def _run_view(setup: Setup, caller: Caller, run: ExpectedRun) -> ExpectedRunView:
    return ExpectedRunView(
        id=run.id,
        name=run.name,
        site=run.site,
        kind=run.kind,
        environment=run.environment,
        chain=run.chain if sees_chain(setup, caller, run.chain) else None,
        status=run.status,
        reason=run.reason,
        queued_at=run.queued_at,
        expected_start=run.start,
        expected_end=run.end,
        expected_wait_s=run.wait_s,
        ready_by=run.ready_by,
        late=run.late,
    )


def _by_hour(runs: Sequence[ExpectedRun], now: Instant) -> list[HourView]:
    grouped: defaultdict[Instant, list[ExpectedRun]] = defaultdict(list)
    for run in runs:
        grouped[max(run.queued_at, now) // HOUR * HOUR].append(run)
    return [_hour_view(start, grouped[start]) for start in sorted(grouped)]


def _hour_view(start: Instant, runs: Sequence[ExpectedRun]) -> HourView:
    work = [run for run in runs if run.kind is not Kind.CHAIN and not run.is_coalesced]
    waits_s = [run.wait_s for run in work if run.wait_s is not None]
    return HourView(
        start=start,
        runs=len(work),
        mean_wait_s=fmean(waits_s) if waits_s else None,
        longest_wait_s=max(waits_s, default=None),
        cancelled=sum(run.status is Status.CANCELLED for run in work),
        late=len({(run.name, run.ready_by) for run in runs if run.late}),
    )
