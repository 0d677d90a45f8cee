"""A run as a caller sees it, with its explanation."""

from collections.abc import Sequence

from slotwise.core.model.runs import ENDED, WAITING, Reason, Run, Status, Trigger
from slotwise.core.model.setup import Kind, Setup
from slotwise.replay.forecast import UNTIL_SOMEONE_ACTS, Forecast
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
    ready_by: Time | None
    due_at: Time | None
    firings: int
    queued_at: Time
    started_at: Time | None
    ended_at: Time | None
    duration_s: float | None  # that its attempts ran, without the waits between
    owner: str | None
    actor: str | None
    parent_id: int | None
    coalesced_into: int | None
    retry_of: int | None


_EXPLAINED = ("reason", "explanation", "ahead", "expected_start")
_COPIED = [name for name in RunView.model_fields if name not in _EXPLAINED]


def run_views(
    backend: Backend, caller: Caller, runs: Sequence[Run], timeout_s: float = 0.0
) -> list[RunView]:
    """The picture gives only the reason. The rest is the run's own row, so it is never old.

    With no patience for a new forecast, expected starts come from the last one, if any.
    """
    all_ended = all(run.status in ENDED for run in runs)
    explainer = (backend.snapshots.cached() if all_ended else backend.snapshots.latest()).explainer
    wants_new = timeout_s > 0 and any(run.status in WAITING for run in runs)
    forecast = backend.forecasts.latest(timeout_s) if wants_new else backend.forecasts.cached()
    now, views = backend.database.now(), []
    setup = backend.snapshots.definitions().setup
    for run in runs:
        why = explainer.explain(run)
        copied = {name: getattr(run, name) for name in _COPIED}
        if not access.sees(caller, run):  # their own run was coalesced into it
            copied |= {"owner": None, "actor": None}
        start = None if why.reason in UNTIL_SOMEONE_ACTS else _expected_start(forecast, run, now)
        explanation = _discreet(setup, caller, run, why.sentence)
        if access.sees_outage_causes(caller) and (cause := explainer.outage_cause(run)):
            explanation += f" {cause}"
        views.append(
            RunView(
                reason=why.reason,
                explanation=explanation,
                ahead=why.ahead,
                expected_start=start,
                **copied,
            )
        )
    return views


def _discreet(setup: Setup, caller: Caller, run: Run, sentence: str) -> str:
    """A chain and its steps tell of each other, and may have different owners."""
    if access.sees_all_of(caller, run.site):
        return sentence
    if run.reason is Reason.UPSTREAM_FAILED and not sees_chain(setup, caller, run.chain):
        return "An earlier step of its chain failed."
    steps = run.progress.steps if run.progress else ()
    for name in (name for step in steps for name in step.tasks if f"{name} (run " in sentence):
        task = setup.tasks.get(name)  # a step with no owner is the chain's owner's
        if task is None or not access.is_owner(caller, task.owner or run.owner):
            return f"It rests on {name}, whose runs you may not see. A manager can tell you more."
    return sentence


def sees_chain(setup: Setup, caller: Caller, name: str | None) -> bool:
    chain = setup.chains.get(name or "")
    return chain is not None and access.sees(caller, chain)


def _expected_start(forecast: Forecast | None, run: Run, now: float) -> float | None:
    expected = forecast.by_id.get(run.id) if forecast and run.status in WAITING else None
    return max(expected.next_start, now) if expected and expected.next_start else None
