"""Turns the OpenLineage events of a run into loads.

The events add up to a state, and the loads are what changes between two states. So a repeat gives
none, and a run that ends comes to the same outcome in whatever order its events arrive.
"""

from dataclasses import replace

from slotwise.core.model.loads import Load, Outcome
from slotwise.core.model.openlineage import EventType, PipelineRun, RunEvent
from slotwise.core.model.tables import table_key

MAX_OUTPUTS = 10_000

_OUTCOMES = {
    EventType.START: Outcome.UNDER_WAY,
    EventType.RUNNING: Outcome.UNDER_WAY,
    EventType.COMPLETE: Outcome.LOADED,
    EventType.FAIL: Outcome.FAILED,
    EventType.ABORT: Outcome.FAILED,
}
# A run only moves forward in this list. A failure is last because Spark's listener sends COMPLETE
# for a query whose job has failed.
_PROGRESS = (None, Outcome.UNDER_WAY, Outcome.LOADED, Outcome.FAILED)


def add_event(run: PipelineRun, event: RunEvent) -> PipelineRun:
    named = {table_key(table): table for table in event.outputs}
    if new := [it for it in named.items() if it[0] not in run.outputs]:
        run = replace(run, outputs=run.outputs | dict(new[: MAX_OUTPUTS - len(run.outputs)]))
    if event.is_stream:
        run = replace(run, is_stream=True)
    if _is_checkpoint(run, event):
        return replace(run, outcome=Outcome.UNDER_WAY, at=event.at, checkpoints=run.checkpoints + 1)
    outcome = _OUTCOMES.get(event.type)
    if _PROGRESS.index(outcome) > _PROGRESS.index(run.outcome):
        return replace(run, outcome=outcome, at=event.at)
    return run


def loads_between(before: PipelineRun, after: PipelineRun) -> list[Load]:
    if (outcome := _outcome_of_outputs(after)) is None:
        return []
    is_news = (after.outcome, after.checkpoints) != (before.outcome, before.checkpoints)
    return [
        Load(table, outcome, after.at)
        for key, table in after.outputs.items()
        if is_news or key not in before.outputs
    ]


def _is_checkpoint(run: PipelineRun, event: RunEvent) -> bool:
    """Whether a stream says that it has written more. After an end, it must have been restarted."""
    if not (run.is_stream and event.type is EventType.RUNNING):
        return False
    if run.outcome in (Outcome.LOADED, Outcome.FAILED):
        return (event.at or 0.0) > (run.at or 0.0)
    return not run.checkpoints or event.at != run.at


def _outcome_of_outputs(run: PipelineRun) -> Outcome | None:
    """A stream's outputs are never under way, or their readers would wait for ever."""
    if run.is_stream and run.outcome is Outcome.UNDER_WAY:
        return Outcome.LOADED if run.checkpoints else None
    return run.outcome
