"""The lists of runs and of external jobs, their exports, and the page of one run."""

from datetime import date, datetime, time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import Field, model_validator

from slotwise.asgi.inputs import BackendDep, CallerDep, Name, RunId, RunInPath
from slotwise.config.fields.bounded import BoundedModel
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import ENDED, Status
from slotwise.core.model.terminal import without_overwritten
from slotwise.services import access, offers
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs import actions, csv_export, external_jobs, history
from slotwise.services.runs.external_jobs import ExternalFilter, ExternalStatus
from slotwise.services.runs.search import with_search
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.tableau.sites import tableau_environment_names
from slotwise.store.runs.search import RunFilter
from slotwise.web.forms.bound import FormValuesDep
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import choose_site, redirect, render, viewer_zone

_PAGE_ROWS = 50

router = APIRouter()


class _ListQuery(BoundedModel):
    """The filters above either list."""

    name: str = Field(default="", max_length=MAX_SEARCH_CHARS)  # what the search box holds
    kind: Kind | None = None
    environment: Name | None = None
    since: date | None = Field(default=None, ge=date(1970, 1, 2))

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, typed: dict[str, Any]) -> dict[str, Any]:
        """Drops empty values, since a browser sends a form's empty fields too."""
        statuses = list(filter(None, typed.get("status", ())))
        return {key: it for key, it in typed.items() if str(it).strip()} | {"status": statuses}

    def since_at(self, request: Request) -> float | None:
        zone = viewer_zone(request)
        return datetime.combine(self.since, time(), zone).timestamp() if self.since else None


class RunListQuery(_ListQuery):
    task: Name | None = None  # or a chain, by its exact name
    status: list[Status] = Field(default=[])
    before: RunId | None = None


class ExternalListQuery(_ListQuery):
    status: list[ExternalStatus] = Field(default=[])
    before: str | None = Field(default=None, max_length=external_jobs.MAX_CURSOR_CHARS)

    def to_filter(self, request: Request, site: str | None) -> ExternalFilter:
        since, before = self.since_at(request), external_jobs.read_cursor(self.before)
        return ExternalFilter(
            site, self.name, self.status, self.kind, self.environment, since, before
        )


FiltersDep = Annotated[RunListQuery, Query()]
ExternalFiltersDep = Annotated[ExternalListQuery, Query()]


def _run_filter(
    request: Request, backend: Backend, caller: Caller, site: str | None, typed: RunListQuery
) -> RunFilter:
    since = typed.since_at(request)
    wanted = RunFilter(
        site, typed.task, typed.status, typed.kind, typed.environment, since, typed.before
    )
    return with_search(backend, caller, wanted, typed.name)


@router.get("/runs")
def list_runs(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, filters: FiltersDep
) -> Response:
    wanted = _run_filter(request, backend, caller, site, filters)
    return render(
        request,
        "runs.html",
        page=history.page_of_runs(backend, caller, wanted, _PAGE_ROWS),
        sees_all=access.sees_all_of(caller, site or ""),
        has_tableau=bool(tableau_environment_names(backend.setup())),
        sees_every_site=access.sees_everything(caller),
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
    lines = csv_export.export_runs(
        backend, caller, _run_filter(request, backend, caller, site, filters)
    )
    return StreamingResponse(lines, headers=csv_export.HEADERS, media_type="text/csv")


@router.get("/runs/external")
def list_external_jobs(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    filters: ExternalFiltersDep,
) -> Response:
    wanted = filters.to_filter(request, site)
    return render(
        request,
        "external_jobs.html",
        page=external_jobs.page_of_jobs(backend, caller, wanted, _PAGE_ROWS),
        sees_all=access.sees_all_of(caller, site or ""),
        filters=filters,
        statuses=list(ExternalStatus),
        kinds=list(external_jobs.KINDS),
        environments=tableau_environment_names(backend.setup()),
    )


@router.get("/runs/external.csv")
def export_external_jobs(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    filters: ExternalFiltersDep,
) -> Response:
    lines = csv_export.export_external_jobs(backend, caller, filters.to_filter(request, site))
    return StreamingResponse(lines, headers=csv_export.EXTERNAL_HEADERS, media_type="text/csv")


@router.get("/runs/{run_id}")
def show_run(
    request: Request, backend: BackendDep, caller: CallerDep, run_id: RunInPath
) -> Response:
    run = history.describe_run(backend, caller, run_id)
    offered = offers.for_run(backend, caller, run)
    if offered.site and (to_its_site := choose_site(request, run.site)):
        return to_its_site
    environment = backend.setup().environments.get(run.environment or "")
    return render(
        request,
        "run.html",
        run=run,
        offers=offered,
        outputs=_outputs(backend, caller, run_id),
        is_final=(run.work or run).status in ENDED,
        has_live_relative=not ENDED.issuperset(offered.runs.values()),
        sees_all=access.sees_all_of(caller, run.site),
        is_tableau=environment is not None and environment.type == "tableau",
        now=backend.database.now(),
    )


@router.get("/runs/{run_id}/log")
def whole_log(backend: BackendDep, caller: CallerDep, run_id: RunInPath) -> Response:
    outputs = _outputs(backend, caller, run_id)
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


def _outputs(backend: Backend, caller: Caller, run_id: int) -> list[history.Output]:
    outputs = history.get_logs(backend, caller, run_id).outputs
    return [it.model_copy(update={"text": without_overwritten(it.text)}) for it in outputs]
