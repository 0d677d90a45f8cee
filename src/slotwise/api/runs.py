"""Routes for runs."""

import asyncio
import time
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import AfterValidator, Field, model_validator
from starlette.concurrency import run_in_threadpool

from slotwise.api.inputs import MAX_NAMES, Input, Names, to_instant
from slotwise.asgi.inputs import BackendDep, CallerDep, Name, RunId, RunInPath
from slotwise.config.fields.values import verbatim
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason, Status
from slotwise.services.runs import actions, ad_hoc, bulk, csv_export, external_jobs, history
from slotwise.services.runs.external_jobs import ExternalFilter, ExternalStatus
from slotwise.services.runs.search import Criteria
from slotwise.services.runs.views import RunView
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.store.runs.search import RunFilter
from slotwise.tableau.content import Target

MAX_PAGE = 1000
MAX_WAIT_S = 300
_FIRST_POLL_S = 0.02
_MAX_POLL_S = 1.0

router = APIRouter(tags=["runs"])

_Content = Annotated[str, Field(max_length=ad_hoc.MAX_NAME_CHARS), AfterValidator(verbatim)]


class RunsFilter(Input):
    site: Name | None = None
    name: Name | None = Field(default=None, description="site/task; may hold * and ?")
    search: str = Field(
        default="",
        max_length=MAX_SEARCH_CHARS,
        description="Words in the name or the content, or a number",
    )
    status: list[Status] = Field(default=[])
    reason: list[Reason] = Field(default=[])
    source: Name | None = Field(default=None, description="Runs of the tasks that use it now")
    kind: Kind | None = None
    environment: Name | None = None
    since: datetime | None = Field(default=None, description="Queued then or later")
    before: RunId | None = Field(default=None, description="The last id of the page before")

    def criteria(self) -> Criteria:
        since = to_instant(self.since)
        wanted = RunFilter(
            self.site, self.name, self.status, self.kind, self.environment, since, self.before
        )
        return Criteria(replace(wanted, reasons=self.reason), self.search, self.source)


class RunsQuery(RunsFilter):
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)


class BulkQuery(RunsFilter):
    names: list[Name] = Field(
        default=[], max_length=MAX_NAMES, description="Tasks or chains; may hold * and ?"
    )

    def criteria(self) -> Criteria:
        return replace(super().criteria(), patterns=self.names)


class ChosenRuns(Input):
    run_ids: list[RunId] = Field(max_length=bulk.MAX_RUNS)


class ExternalJobsFilter(Input):
    site: Name | None = None
    search: str = Field(
        default="", max_length=MAX_SEARCH_CHARS, description="Words in the title, or a job's id"
    )
    status: list[ExternalStatus] = Field(default=[])
    kind: Literal["extract", "flow", "subscription"] | None = None
    environment: Name | None = None
    since: datetime | None = Field(default=None, description="Queued then or later")
    before: str | None = Field(
        default=None,
        max_length=external_jobs.MAX_CURSOR_CHARS,
        description="The `next_before` of the page before",
    )

    def to_filter(self) -> ExternalFilter:
        kind, since = self.kind and Kind(self.kind), to_instant(self.since)
        before = external_jobs.read_cursor(self.before)
        return ExternalFilter(
            self.site, self.search, self.status, kind, self.environment, since, before
        )


class ExternalJobsQuery(ExternalJobsFilter):
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)


class RunNow(Input):
    names: Names


class Triggering(Input):
    names: Names
    key: Name | None = None


class Cancelling(Input):
    release: bool = False


class WaitQuery(Input):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT_S, description="Seconds to wait for the end")


class SkippedQuery(Input):
    since: datetime | None = Field(default=None, description="Skipped then or later")
    site: Name | None = None
    environment: Name | None = None


class CatchingUp(Input):
    run_ids: list[RunId]


class ContentRun(Input):
    site: Name
    environment: Name | None = Field(default=None, description="Needed with several Tableaus")
    datasource: _Content | None = None
    workbook: _Content | None = None
    flow: _Content | None = None
    mode: Literal["full", "incremental"] | None = Field(default=None, description="Flows need it")

    def targets(self) -> list[Target]:
        given = self.model_dump(include={"datasource", "workbook", "flow"}, exclude_none=True)
        return [Target(type, text) for type, text in given.items()]

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if len(self.targets()) != 1:
            raise ValueError("give exactly one of datasource, workbook and flow")
        return self


@router.get("/runs")
def list_runs(
    backend: BackendDep, caller: CallerDep, query: Annotated[RunsQuery, Query()]
) -> list[RunView]:
    """Runs, newest first."""
    wanted = query.criteria().to_filter(backend, caller)
    return history.list_runs(backend, caller, wanted, query.limit)


@router.get("/runs.csv", response_class=StreamingResponse)
def export_runs(
    backend: BackendDep, caller: CallerDep, query: Annotated[RunsFilter, Query()]
) -> StreamingResponse:
    """Every run that matches, newest first."""
    lines = csv_export.export_runs(backend, caller, query.criteria().to_filter(backend, caller))
    return StreamingResponse(lines, headers=csv_export.HEADERS, media_type="text/csv")


@router.get("/external-jobs")
def list_external_jobs(
    backend: BackendDep, caller: CallerDep, query: Annotated[ExternalJobsQuery, Query()]
) -> external_jobs.ExternalJobPage:
    """The jobs that others have started in Tableau, newest first. Follow `next_before` for more."""
    return external_jobs.page_of_jobs(backend, caller, query.to_filter(), query.limit)


@router.get("/external-jobs.csv", response_class=StreamingResponse)
def export_external_jobs(
    backend: BackendDep, caller: CallerDep, query: Annotated[ExternalJobsFilter, Query()]
) -> StreamingResponse:
    """Every external job that matches, newest first."""
    lines = csv_export.export_external_jobs(backend, caller, query.to_filter())
    return StreamingResponse(lines, headers=csv_export.EXTERNAL_HEADERS, media_type="text/csv")


@router.post("/runs")
def run_now(backend: BackendDep, caller: CallerDep, body: RunNow) -> list[RunView]:
    """Queue tasks or chains ahead of all other work. Limits still apply."""
    return actions.run_now(backend, caller, body.names)


@router.post("/triggers")
def trigger(backend: BackendDep, caller: CallerDep, body: Triggering) -> list[RunView]:
    """Queue tasks or chains at their ordinary priority.

    Repeating a key returns the same run, as long as that run is live or has succeeded.
    """
    return actions.trigger(backend, caller, body.names, body.key)


@router.get("/runs/{run_id}")
def describe_run(backend: BackendDep, caller: CallerDep, run_id: RunInPath) -> history.RunDetail:
    """One run, with its attempts, retries and steps, and the run that it was coalesced into."""
    return history.describe_run(backend, caller, run_id)


@router.get("/runs/{run_id}/result")
async def result(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    run_id: RunInPath,
    query: Annotated[WaitQuery, Query()],
) -> history.Result:
    """The outcome of the work, even if another run did it. Ask again until `ended` is true."""
    deadline, pause_s = time.monotonic() + query.wait, _FIRST_POLL_S
    while (left_s := deadline - time.monotonic()) > 0:
        if request.app.state.stopping.is_set() or await request.is_disconnected():
            break
        if await run_in_threadpool(history.has_ended, backend, caller, run_id):
            break
        await asyncio.sleep(min(pause_s, left_s))  # holds no thread and no connection
        pause_s = min(pause_s * 1.3, _MAX_POLL_S)
    return await run_in_threadpool(history.get_result, backend, caller, run_id)


@router.get("/runs/{run_id}/logs")
def logs(backend: BackendDep, caller: CallerDep, run_id: RunInPath) -> history.Logs:
    """The output so far of each attempt, masked and capped."""
    return history.get_logs(backend, caller, run_id)


@router.post("/runs/{run_id}/cancel")
def cancel(
    backend: BackendDep, caller: CallerDep, run_id: RunInPath, body: Cancelling | None = None
) -> RunView:
    """Ask a run to stop. `release` frees its slot without waiting for the stop."""
    return actions.cancel(backend, caller, run_id, release=body is not None and body.release)


@router.post("/runs/{run_id}/retry")
def retry(backend: BackendDep, caller: CallerDep, run_id: RunInPath) -> RunView:
    """Retry a run as a new, linked run. A chain continues from the step that failed."""
    return actions.retry(backend, caller, run_id)


@router.get("/cancel")
def preview_cancel(
    backend: BackendDep, caller: CallerDep, query: Annotated[BulkQuery, Query()]
) -> bulk.Selection:
    """The waiting and running runs that match. It needs a name or a filter."""
    return bulk.preview(backend, caller, "cancel", query.criteria())


@router.post("/cancel")
def cancel_many(backend: BackendDep, caller: CallerDep, body: ChosenRuns) -> bulk.Selection:
    """Cancel the previewed runs. Any that cannot be cancelled is left out."""
    return bulk.carry_out(backend, caller, "cancel", body.run_ids)


@router.get("/retry")
def preview_retry(
    backend: BackendDep, caller: CallerDep, query: Annotated[BulkQuery, Query()]
) -> bulk.Selection:
    """The latest match of each task or chain whose work is still to do."""
    return bulk.preview(backend, caller, "retry", query.criteria())


@router.post("/retry")
def retry_many(backend: BackendDep, caller: CallerDep, body: ChosenRuns) -> bulk.Selection:
    """Retry the previewed runs at their ordinary priority. Gives the new runs."""
    return bulk.carry_out(backend, caller, "retry", body.run_ids)


@router.get("/catch-up")
def preview_catch_up(
    backend: BackendDep, caller: CallerDep, query: Annotated[SkippedQuery, Query()]
) -> list[RunView]:
    """The runs that were skipped in an outage, and whose work has not been done since."""
    return actions.preview_catch_up(
        backend, caller, to_instant(query.since), query.site, query.environment
    )


@router.post("/catch-up")
def catch_up(backend: BackendDep, caller: CallerDep, body: CatchingUp) -> list[RunView]:
    """Run the previewed runs again, except those whose work has been done meanwhile."""
    return actions.catch_up(backend, caller, body.run_ids)


@router.post("/content-runs")
def run_content(backend: BackendDep, caller: CallerDep, body: ContentRun) -> RunView:
    """Run Tableau content now, by its path or id, without a task. Limits still apply."""
    [target] = body.targets()
    return ad_hoc.run_content(backend, caller, body.site, body.environment, target, body.mode)
