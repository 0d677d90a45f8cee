"""Routes for runs."""

import asyncio
import time
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from slotwise.api.inputs import Input, Name, Names, RunId, RunInPath, TheBackend, TheCaller, instant
from slotwise.core.runs import Status
from slotwise.core.setup import Kind
from slotwise.services import catching_up, history, run_export, runs
from slotwise.services.views import RunView
from slotwise.store.history import RunFilter

MAX_PAGE = 1000
MAX_WAIT_S = 300
_FIRST_LOOK_S = 0.02
_SLOWEST_LOOK_S = 1.0

router = APIRouter(tags=["runs"])


class RunsFilter(Input):
    site: Name | None = None
    name: Name | None = Field(default=None, description="site/task; may hold * and ?")
    status: list[Status] = Field(default=[])
    kind: Kind | None = None
    environment: Name | None = None
    since: datetime | None = Field(default=None, description="Queued then or later")
    before: RunId | None = Field(default=None, description="The last id of the page before")

    def wanted(self) -> RunFilter:
        since = instant(self.since)
        return RunFilter(
            self.site, self.name, self.status, self.kind, self.environment, since, self.before
        )


class RunsQuery(RunsFilter):
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)


class RunNow(Input):
    names: Names


class Triggering(Input):
    names: Names
    key: Name | None = None


class Cancelling(Input):
    release: bool = False


class Waiting(Input):
    wait: float = Field(default=0, ge=0, le=MAX_WAIT_S, description="Seconds to wait for the end")


class SkippedQuery(Input):
    since: datetime | None = Field(default=None, description="Skipped then or later")
    site: Name | None = None
    environment: Name | None = None


class CatchingUp(Input):
    run_ids: list[RunId]


@router.get("/runs")
def list_runs(
    backend: TheBackend, caller: TheCaller, query: Annotated[RunsQuery, Query()]
) -> list[RunView]:
    """Runs, newest first."""
    return history.list_runs(backend, caller, query.wanted(), query.limit)


@router.get("/runs.csv", response_class=StreamingResponse)
def export_runs(
    backend: TheBackend, caller: TheCaller, query: Annotated[RunsFilter, Query()]
) -> StreamingResponse:
    """Every run that matches, newest first."""
    lines = run_export.export_runs(backend, caller, query.wanted())
    return StreamingResponse(lines, headers=run_export.HEADERS, media_type="text/csv")


@router.post("/runs")
def run_now(backend: TheBackend, caller: TheCaller, body: RunNow) -> list[RunView]:
    """Queue tasks or chains ahead of all other work. Limits still bind them."""
    return runs.run_now(backend, caller, body.names)


@router.post("/triggers")
def trigger(backend: TheBackend, caller: TheCaller, body: Triggering) -> list[RunView]:
    """Queue at the ordinary priority. A key gives the same run while it is live or succeeded."""
    return runs.trigger(backend, caller, body.names, body.key)


@router.get("/runs/{run_id}")
def describe_run(backend: TheBackend, caller: TheCaller, run_id: RunInPath) -> history.RunDetail:
    """One run, with its attempts, its steps, and the run that it was coalesced into."""
    return history.describe_run(backend, caller, run_id)


@router.get("/runs/{run_id}/result")
async def result(
    request: Request,
    backend: TheBackend,
    caller: TheCaller,
    run_id: RunInPath,
    query: Annotated[Waiting, Query()],
) -> history.Result:
    """What came of the work, even if another run did it. Ask again until `ended`."""
    deadline, pause_s = time.monotonic() + query.wait, _FIRST_LOOK_S
    while (left_s := deadline - time.monotonic()) > 0:
        if request.app.state.stopping.is_set() or await request.is_disconnected():
            break
        if await run_in_threadpool(history.has_ended, backend, caller, run_id):
            break
        await asyncio.sleep(min(pause_s, left_s))  # holds no thread and no connection
        pause_s = min(pause_s * 1.3, _SLOWEST_LOOK_S)
    return await run_in_threadpool(history.result, backend, caller, run_id)


@router.get("/runs/{run_id}/logs")
def logs(backend: TheBackend, caller: TheCaller, run_id: RunInPath) -> history.Logs:
    """The output so far of each attempt, masked and capped."""
    return history.logs(backend, caller, run_id)


@router.post("/runs/{run_id}/cancel")
def cancel(
    backend: TheBackend, caller: TheCaller, run_id: RunInPath, body: Cancelling | None = None
) -> RunView:
    """Ask a run to stop. `release` frees its slot without waiting for the stop."""
    return runs.cancel(backend, caller, run_id, release=body is not None and body.release)


@router.post("/runs/{run_id}/retry")
def retry(backend: TheBackend, caller: TheCaller, run_id: RunInPath) -> RunView:
    """Make a new, linked run. A chain goes on from the step that failed."""
    return runs.retry(backend, caller, run_id)


@router.get("/catch-up")
def preview_catch_up(
    backend: TheBackend, caller: TheCaller, query: Annotated[SkippedQuery, Query()]
) -> list[RunView]:
    """The runs that an outage skipped, and that nothing has made up for."""
    return catching_up.preview(backend, caller, instant(query.since), query.site, query.environment)


@router.post("/catch-up")
def catch_up(backend: TheBackend, caller: TheCaller, body: CatchingUp) -> list[RunView]:
    """Run previewed runs again, leaving out those made up for meanwhile."""
    return catching_up.catch_up(backend, caller, body.run_ids)
