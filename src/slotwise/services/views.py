"""The base of what the services return, and the view of a run that most of them share."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer, WithJsonSchema

from slotwise.core.runs import ENDED, WAITING, Reason, Run, Status, Trigger
from slotwise.core.setup import Kind
from slotwise.replay.forecast import UNTIL_SOMEONE_ACTS, Forecast
from slotwise.services.backend import Backend


def iso_time(instant: float) -> str:
    """Always the same length, so that times sort as text."""
    moment = datetime.fromtimestamp(instant, UTC)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


Time = Annotated[
    float,
    PlainSerializer(iso_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class View(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)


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
    owner: str | None
    actor: str | None
    parent_id: int | None
    coalesced_into: int | None
    retry_of: int | None


_EXPLAINED = ("reason", "explanation", "ahead", "expected_start")
_COPIED = [name for name in RunView.model_fields if name not in _EXPLAINED]


def run_views(backend: Backend, runs: Sequence[Run], patience_s: float = 0.0) -> list[RunView]:
    """The picture gives only the reason. The rest is the run's own row, so it is never old.

    With no patience for a new forecast, expected starts come from the last one, if any.
    """
    all_ended = all(run.status in ENDED for run in runs)
    explainer = (
        backend.pictures.of_any_age() if all_ended else backend.pictures.latest()
    ).explainer
    wants_new = patience_s > 0 and any(run.status in WAITING for run in runs)
    forecast = backend.forecasts.latest(patience_s) if wants_new else backend.forecasts.at_hand()
    now, views = backend.database.now(), []
    for run in runs:
        why = explainer.explain(run)
        copied = {name: getattr(run, name) for name in _COPIED}
        start = None if why.reason in UNTIL_SOMEONE_ACTS else _expected_start(forecast, run, now)
        views.append(
            RunView(
                reason=why.reason,
                explanation=why.sentence,
                ahead=why.ahead,
                expected_start=start,
                **copied,
            )
        )
    return views


def _expected_start(forecast: Forecast | None, run: Run, now: float) -> float | None:
    expected = forecast.by_id.get(run.id) if forecast and run.status in WAITING else None
    return max(expected.next_start, now) if expected and expected.next_start else None
