"""A run as a caller sees it, with its explanation."""

from collections.abc import Sequence
from functools import partial

from slotwise.core.board import Board
from slotwise.core.constraints.base import Reader
from slotwise.core.explain import explain_end
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind, Setup
from slotwise.core.model.status import ENDED, UNTIL_SOMEONE_ACTS, WAITING, Reason, Status, Trigger
from slotwise.core.model.terminal import without_escapes
from slotwise.replay.forecast import Forecast
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import Time, View


class RunView(View):
    id: int
    name: str
    site: str
    kind: Kind
    environment: str | None
    trigger: Trigger
    priority: int | None  # its task's or chain's own
    incremental: bool
    status: Status
    reason: Reason | None
    explanation: str
    ahead: int | None
    expected_start: Time | None  # while it waits
    start_is_guess: bool = False  # that time rests on a load that is only expected
    ready_by: Time | None
    due_at: Time | None
    firings: int
    queued_at: Time
    started_at: Time | None
    ended_at: Time | None
    duration_s: float | None  # how long it ran, without any waits
    data_wait_s: float  # how long it waited for data before it started
    wait_s: float  # how long it then waited to start
    owner: str | None
    actor: str | None
    parent_id: int | None
    coalesced_into: int | None
    retry_of: int | None


_WORKED_OUT = (
    *("reason", "explanation", "ahead", "expected_start", "start_is_guess"),
    *("data_wait_s", "wait_s"),
)
_UNFORESEEN = UNTIL_SOMEONE_ACTS - {Reason.PAUSED}  # a pause may have an end
_COPIED = [name for name in RunView.model_fields if name not in _WORKED_OUT]


def run_views(
    backend: Backend, caller: Caller, runs: Sequence[Run], timeout_s: float = 0.0
) -> list[RunView]:
    """Each run as the caller may see it.

    Only the reason for a wait comes from the snapshot, so the rest is never out of date. Expected
    starts come from a new forecast if one is ready within `timeout_s`, and else from the last.
    """
    is_any_live = any(run.status not in ENDED for run in runs)
    snapshot = backend.snapshots.latest() if is_any_live else None
    wants_new = timeout_s > 0 and any(run.status in WAITING for run in runs)
    forecast = backend.forecasts.latest(timeout_s) if wants_new else backend.forecasts.cached()
    now, views = backend.database.now(), []
    setup = backend.snapshots.definitions().setup
    reader = Reader(partial(access.sees, caller), access.sees_outage_causes(caller))
    for run in runs:
        start = None
        if snapshot and run.status not in ENDED:
            why = snapshot.explainer.explain(run, reader)
            if forecast and run.status in WAITING and why.reason not in _UNFORESEEN:
                start = _expected_start(forecast, snapshot.board, run, now)
        else:
            why = explain_end(run, setup, reader)
        copied = {name: getattr(run, name) for name in _COPIED}
        if not access.sees(caller, run):  # their own run was coalesced into it
            copied |= {"owner": None, "actor": None}
        data_wait_s = run.data_wait_s(now)
        wait_s = (run.started_at or run.ended_at or now) - run.queued_at - data_wait_s
        views.append(
            RunView(
                reason=why.reason,
                explanation=without_escapes(why.sentence),
                ahead=why.ahead,
                expected_start=start,
                data_wait_s=round(data_wait_s, 6),
                wait_s=round(max(wait_s, 0.0), 6),
                start_is_guess=bool(start and forecast and forecast.by_id[run.id].is_guess),
                **copied,
            )
        )
    return views


def sees_chain(setup: Setup, caller: Caller, name: str | None) -> bool:
    chain = setup.chains.get(name or "")
    return chain is not None and access.sees(caller, chain)


def _expected_start(forecast: Forecast, board: Board, run: Run, now: Instant) -> Instant | None:
    """The forecast may be older than a pause, so the start is never put before a pause's end."""
    expected = forecast.by_id.get(run.id)
    if not (expected and expected.next_start):
        return None
    free_at = min((_paused_until(board, it) for it in board.task_runs_of(run)), default=now)
    return None if free_at == NEVER else max(expected.next_start, free_at, now)


def _paused_until(board: Board, run: Run) -> Instant:
    return max((board.pauses[pause].ends_at for pause in board.pauses_of(run)), default=board.now)
