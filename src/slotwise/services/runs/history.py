"""Reading runs: the list, one run in full, its result and output, and past durations."""

from collections.abc import Sequence
from dataclasses import replace

from slotwise.config.errors import quoted
from slotwise.core.model.runs import AttemptRecord, Run
from slotwise.core.model.status import ENDED, Reason, Status
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs.views import RunView, run_views
from slotwise.services.views import Time, View
from slotwise.store.db.database import Connection
from slotwise.store.runs.outputs import outputs_of
from slotwise.store.runs.search import RunFilter, find_runs, search_floor
from slotwise.store.runs.storage import get_run, get_runs, steps_of

# How long a list of runs, and a single run, may wait for a new forecast.
LIST_FORECAST_TIMEOUT_S = 0.2
WHY_FORECAST_TIMEOUT_S = 2.0

MAX_SEARCHED = 50_000


class RunPage(View):
    runs: list[RunView]
    next_before: int | None
    searched_back_to: Time | None  # if the search stopped short of a full page


class AttemptView(View):
    number: int
    node: str | None
    job_id: str | None
    link: str | None
    sent_at: Time
    began_at: Time | None
    ended_at: Time | None
    stop_asked_at: Time | None
    reason: Reason | None
    detail: str


class TimeSpent(View):
    """How a run's time was spent, from being queued until it ended, or until now."""

    waited_s: float  # in Slotwise's queue, between attempts too
    remote_wait_s: float  # in the environment's own queue
    ran_s: float


class RunDetail(RunView):
    ad_hoc: bool  # it runs content that has no task
    time_spent: TimeSpent
    attempts: list[AttemptView]
    steps: list[RunView]  # of a chain
    work: RunView | None  # the run that does a coalesced run's work


class Result(View):
    """The outcome of a run. If it was coalesced, `work` is the run that does its work."""

    run_id: int
    ended: bool
    succeeded: bool
    work: RunView


class Output(View):
    run_id: int
    name: str
    attempt: int
    text: str


class Logs(View):
    ended: bool
    outputs: list[Output]


class DurationView(View):
    run_id: int
    status: Status
    ended_at: Time
    duration_s: float


def list_runs(backend: Backend, caller: Caller, wanted: RunFilter, limit: int) -> list[RunView]:
    with backend.database.read() as connection:
        runs = find_runs(connection, wanted, access.run_visibility(caller), limit)
    return run_views(backend, caller, runs, LIST_FORECAST_TIMEOUT_S)


def run_filter_for(backend: Backend, name: str) -> RunFilter:
    """Return a filter for a task's or chain's runs, without those of a deleted one of that name."""
    first_run_id = backend.snapshots.latest().board.task_state(name).first_run_id
    return RunFilter(name=name, from_id=first_run_id)


def page_of_runs(
    backend: Backend,
    caller: Caller,
    wanted: RunFilter,
    limit: int,
    max_searched: int = MAX_SEARCHED,
) -> RunPage:
    """Return one page of runs. The search stops after `max_searched`, and says how far it got."""
    visibility = access.run_visibility(caller)
    by_status_alone = visibility is None and wanted == RunFilter(
        statuses=wanted.statuses, since=wanted.since, before_id=wanted.before_id
    )
    with backend.database.read() as connection:
        floor = (
            None if by_status_alone else search_floor(connection, wanted, visibility, max_searched)
        )
        bounded = replace(wanted, from_id=floor.id if floor else None)
        runs = find_runs(connection, bounded, visibility, limit + 1)
    is_full = len(runs) > limit
    last = runs[limit - 1] if is_full else floor
    return RunPage(
        runs=run_views(backend, caller, runs[:limit]),
        next_before=last.id if last else None,
        searched_back_to=floor.queued_at if floor and not is_full else None,
    )


def describe_run(backend: Backend, caller: Caller, run_id: int) -> RunDetail:
    with backend.database.read() as connection:
        run = get_visible_run(connection, caller, run_id)
        work = _follow_coalesced(connection, run)
        steps = [step for step in steps_of(connection, work.id) if access.sees(caller, step)]
    own, work_view, *step_views = run_views(
        backend, caller, [run, work, *steps], WHY_FORECAST_TIMEOUT_S
    )
    return RunDetail(
        **dict(own),
        ad_hoc=run.ad_hoc is not None,
        time_spent=_time_spent(run, backend.database.now()),
        attempts=[_attempt_view(number, each) for number, each in enumerate(run.attempts, 1)],
        steps=step_views,
        work=None if work is run else work_view,
    )


def has_ended(backend: Backend, caller: Caller, run_id: int) -> bool:
    """Whether `get_result` is final. This needs no snapshot, so it is cheap to poll."""
    with backend.database.read() as connection:
        return _get_work(connection, caller, run_id).status in ENDED


def get_result(backend: Backend, caller: Caller, run_id: int) -> Result:
    with backend.database.read() as connection:
        work = _get_work(connection, caller, run_id)
    [view] = run_views(backend, caller, [work])
    return Result(run_id=run_id, ended=work.status in ENDED, succeeded=work.did_work, work=view)


def get_logs(backend: Backend, caller: Caller, run_id: int) -> Logs:
    """Return the output of each attempt of a run or, for a chain, of each of its steps."""
    with backend.database.read() as connection:
        work = _get_work(connection, caller, run_id)
        steps = [_follow_coalesced(connection, step) for step in steps_of(connection, work.id)]
        outputs = [
            output
            for run in (work, *steps)
            if access.sees(caller, run)
            for output in _outputs(connection, run)
        ]
    return Logs(ended=work.status in ENDED, outputs=outputs)


def past_durations(backend: Backend, caller: Caller, name: str, limit: int) -> list[DurationView]:
    """Return the durations of the latest runs that succeeded or failed, oldest first."""
    work = backend.setup().find(name)
    access.require_visible(caller, work, f"task or chain {quoted(name)}")
    wanted = replace(run_filter_for(backend, name), statuses=(Status.SUCCEEDED, Status.FAILED))
    with backend.database.read() as connection:
        runs = find_runs(connection, wanted, access.run_visibility(caller), limit)
    return [
        DurationView(run_id=run.id, status=run.status, ended_at=run.ended_at, duration_s=duration_s)
        for run in reversed(runs)
        if (duration_s := run.duration_s) is not None and run.ended_at is not None
    ]


def get_run_views(backend: Backend, caller: Caller, run_ids: Sequence[int]) -> list[RunView]:
    """Describe runs that the caller has just started or changed. This checks no access."""
    with backend.database.read() as connection:
        runs = get_runs(connection, run_ids)
    return run_views(backend, caller, runs)


def get_visible_run(connection: Connection, caller: Caller, run_id: int) -> Run:
    return access.require_visible(caller, get_run(connection, run_id), f"run {run_id}")


def _get_work(connection: Connection, caller: Caller, run_id: int) -> Run:
    return _follow_coalesced(connection, get_visible_run(connection, caller, run_id))


def _follow_coalesced(connection: Connection, run: Run) -> Run:
    """Return the run that does this run's work. Runs coalesce only into live ones, so this ends."""
    while run.coalesced_into and (target := get_run(connection, run.coalesced_into)):
        run = target
    return run


def _outputs(connection: Connection, run: Run) -> list[Output]:
    texts = outputs_of(connection, run.id)
    return [
        Output(run_id=run.id, name=run.name, attempt=number, text=texts[attempt.id])
        for number, attempt in enumerate(run.attempts, 1)
        if texts.get(attempt.id)
    ]


def _time_spent(run: Run, now: float) -> TimeSpent:
    """Split a run's time into its duration and its waits. Work in progress counts until now."""
    end, ran_s = run.ended_at or now, run.ran_s(now) or 0.0
    remote_wait_s = sum(
        max((it.began_at or it.ended_at or end) - it.sent_at, 0.0) for it in run.attempts
    )
    waited_s = max(end - run.queued_at - remote_wait_s - ran_s, 0.0)
    return TimeSpent(waited_s=waited_s, remote_wait_s=remote_wait_s, ran_s=ran_s)


def _attempt_view(number: int, attempt: AttemptRecord) -> AttemptView:
    return AttemptView(
        number=number,
        node=attempt.node,
        job_id=None if attempt.node else attempt.job_id,
        link=attempt.handle.get("link"),
        sent_at=attempt.sent_at,
        began_at=attempt.began_at,
        ended_at=attempt.ended_at,
        stop_asked_at=attempt.stop_asked_at,
        reason=attempt.reason,
        detail=attempt.detail,
    )
