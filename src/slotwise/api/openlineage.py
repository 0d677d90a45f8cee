"""Routes for OpenLineage's events, with models of the few fields that are read."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Body
from pydantic import BeforeValidator, Field, model_validator

from slotwise.api.inputs import to_instant
from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.errors import config_error
from slotwise.config.fields import values
from slotwise.config.fields.bounded import BoundedModel
from slotwise.core.lifecycle.pipeline_runs import MAX_OUTPUTS
from slotwise.core.model.openlineage import EventType, RunEvent
from slotwise.services.loads import namespaces, openlineage
from slotwise.services.loads.openlineage import Dataset, EventsReceipt

MAX_EVENTS = 1000

router = APIRouter(tags=["loads"])

_ENDLESS = ("STREAMING", "SERVICE")


class LineageRun(BoundedModel):
    run_id: Annotated[str, BeforeValidator(values.label)] = Field(alias="runId")


class LineageJob(BoundedModel):
    facets: Any = None

    @property
    def is_stream(self) -> bool:
        return _field_of_facet(self.facets, "jobType", "processingType") in _ENDLESS


class LineageOutput(BoundedModel):
    namespace: str
    name: str
    facets: Any = None

    def names(self) -> list[Dataset]:
        """Its own name, and those of its symlinks, such as the table that a folder holds."""
        links = _field_of_facet(self.facets, "symlinks", "identifiers")
        found = [Dataset(self.namespace, self.name)]
        for link in links if isinstance(links, list) else ():
            match link:
                case {"namespace": str(namespace), "name": str(name)}:
                    found.append(Dataset(namespace, name))
        return found


class LineageEvent(BoundedModel):
    """An event of a run, a job or a dataset. Unknown fields are ignored."""

    event_time: datetime = Field(alias="eventTime")
    event_type: str | None = Field(default=None, alias="eventType")
    run: LineageRun | None = None
    job: LineageJob | None = None
    dataset: dict[str, Any] | None = None
    outputs: Annotated[list[LineageOutput], Field(max_length=MAX_OUTPUTS)] | None = None

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if self.job is None and (self.run or self.dataset is None):
            raise ValueError("an event needs `job`, unless it is a dataset's")
        if self.run is None and self.event_type in EventType.__members__:
            raise ValueError(f"a {self.event_type} event needs `run`")
        return self

    def of_run(self) -> tuple[RunEvent, list[Dataset]] | None:
        if not (self.run and self.job):
            return None
        kind = EventType.__members__.get((self.event_type or "").upper(), EventType.OTHER)
        at = max(to_instant(self.event_time) or 0.0, 0.0)
        event = RunEvent(self.run.run_id.lower(), kind, at, is_stream=self.job.is_stream)
        return event, [name for output in self.outputs or () for name in output.names()]


@router.post("/lineage")
def report_event(backend: BackendDep, caller: CallerDep, event: LineageEvent) -> EventsReceipt:
    """Take an OpenLineage event. It is stored by the time of the reply."""
    return openlineage.report_events(backend, caller, _of_runs([event]))


@router.post("/lineage/batch")
def report_events(
    backend: BackendDep,
    caller: CallerDep,
    events: Annotated[list[LineageEvent], Body(), Field(max_length=MAX_EVENTS, fail_fast=True)],
) -> EventsReceipt:
    """Take several OpenLineage events, all or none."""
    return openlineage.report_events(backend, caller, _of_runs(events))


@router.get("/skipped-outputs")
def list_skipped_outputs(backend: BackendDep, caller: CallerDep) -> list[namespaces.SkippedOutputs]:
    """The outputs of OpenLineage's events that gave no loads, by namespace, client and cause."""
    return namespaces.list_skipped_outputs(backend, caller)


def _of_runs(events: Sequence[LineageEvent]) -> list[tuple[RunEvent, list[Dataset]]]:
    found = [of_run for it in events if (of_run := it.of_run())]
    if sum(len(outputs) for _, outputs in found) > MAX_OUTPUTS:
        cause = f"the request names more than {MAX_OUTPUTS:,} outputs, with their symlinks"
        raise config_error(cause)
    return found


def _field_of_facet(facets: Any, facet: str, field: str) -> Any:
    """Facets are optional and change between versions, so one of another shape is ignored."""
    body = facets.get(facet) if isinstance(facets, dict) else None
    return body.get(field) if isinstance(body, dict) else None
