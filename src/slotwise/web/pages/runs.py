"""The list of runs, its export, and the page of one run."""

from datetime import date, datetime, time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import Field, model_validator

from slotwise.asgi.inputs import BackendDep, CallerDep, Name, RunId, RunInPath
from slotwise.config.fields.bounded import BoundedModel
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import ENDED, Status
from slotwise.services import access
from slotwise.services.runs import actions, csv_export, history
from slotwise.store.runs.search import RunFilter
from slotwise.web.forms.bound import FormValuesDep
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import redirect, render, viewer_zone

_PAGE_ROWS = 50

router = APIRouter()


class RunListQuery(BoundedModel):
    """The filters above the list of runs."""

    name: Name | None = None
    status: list[Status] = Field(default=[])
    kind: Kind | None = None
    environment: Name | None = None
    since: date | None = Field(default=None, ge=date(1970, 1, 2))
    before: RunId | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, typed: dict[str, Any]) -> dict[str, Any]:
        """Drops empty values, since a browser sends a form's empty fields too."""
        statuses = list(filter(None, typed.get("status", ())))
        return {key: it for key, it in typed.items() if str(it).strip()} | {"status": statuses}

    def to_filter(self, request: Request, site: str | None) -> RunFilter:
        """A name with no slash or wildcard matches any part of a run's name."""
        name, since = self.name, None
        if name and set(name).isdisjoint("/*?"):
            name = f"*{name}*"
        if self.since:
            since = datetime.combine(self.since, time(), viewer_zone(request)).timestamp()
        return RunFilter(site, name, self.status, self.kind, self.environment, since, self.before)


FiltersDep = Annotated[RunListQuery, Query()]


@router.get("/runs")
def list_runs(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, filters: FiltersDep
) -> Response:
    return render(
        request,
        "runs.html",
        page=history.page_of_runs(backend, caller, filters.to_filter(request, site), _PAGE_ROWS),
        filters=filters,
        statuses=list(Status),
        kinds=list(Kind),
        environments=sorted(backend.setup().environments),
        now=backend.database.now(),
    )


@router.get("/runs.csv")
def export_runs(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, filters: FiltersDep
) -> Response:
    lines = csv_export.export_runs(backend, caller, filters.to_filter(request, site))
    return StreamingResponse(lines, headers=csv_export.HEADERS, media_type="text/csv")


@router.get("/runs/{run_id}")
def show_run(
    request: Request, backend: BackendDep, caller: CallerDep, run_id: RunInPath
) -> Response:
    run = history.describe_run(backend, caller, run_id)
    setup = backend.setup()
    environment = setup.environments.get(run.environment or "")
    return render(
        request,
        "run.html",
        run=run,
        logs=history.get_logs(backend, caller, run_id),
        has_ended=run.status in ENDED,
        is_final=(run.work or run).status in ENDED,
        may_change=access.may_change(caller, run),
        is_defined=setup.find(run.name) is not None,
        is_tableau=environment is not None and environment.type == "tableau",
        now=backend.database.now(),
    )


@router.get("/runs/{run_id}/log")
def whole_log(backend: BackendDep, caller: CallerDep, run_id: RunInPath) -> Response:
    outputs = history.get_logs(backend, caller, run_id).outputs
    parts = (f"== {it.name}, run {it.run_id}, attempt {it.attempt}\n{it.text}" for it in outputs)
    return PlainTextResponse("\n".join(parts))


@router.post("/runs/{run_id}/cancel")
def cancel(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    run_id: RunInPath,
    typed: FormValuesDep,
) -> Response:
    run = actions.cancel(backend, caller, run_id, release="release" in typed)
    done = "is cancelled" if run.status is Status.CANCELLED else "has been asked to stop"
    return redirect(request, f"/runs/{run_id}", flash=f"Run {run_id} {done}.")


@router.post("/runs/{run_id}/retry")
def retry(request: Request, backend: BackendDep, caller: CallerDep, run_id: RunInPath) -> Response:
    run = actions.retry(backend, caller, run_id)
    return redirect(request, f"/runs/{run.id}", flash=f"Run {run.id} retries run {run_id}.")
