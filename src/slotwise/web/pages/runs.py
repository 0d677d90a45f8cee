"""The lists of runs and of external jobs, what can be done with them, and the page of one run."""

from collections import Counter
from dataclasses import replace
from datetime import date, datetime, time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import Field, model_validator

from slotwise.asgi.inputs import BackendDep, CallerDep, Name, RunId, RunInPath
from slotwise.config.fields.bounded import BoundedModel
from slotwise.config.fields.values import whole_number
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import ENDED, Reason, Status
from slotwise.core.model.terminal import without_overwritten
from slotwise.plurals import pluralize
from slotwise.services import access, offers
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs import actions, bulk, csv_export, external_jobs, history
from slotwise.services.runs.external_jobs import ExternalFilter, ExternalStatus
from slotwise.services.runs.search import Criteria, known_sources
from slotwise.services.search import MAX_SEARCH_CHARS
from slotwise.services.tableau.sites import tableau_environment_names
from slotwise.store.runs.search import MAX_RUN_ID, RunFilter
from slotwise.web.forms.bound import FormValuesDep
from slotwise.web.forms.fields import first_value
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import choose_site, redirect, render, viewer_zone

_PAGE_ROWS = 50
_PREVIEW_ROWS = 500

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
    reason: Reason | None = None
    source: Name | None = None
    before: RunId | None = None

    def criteria(self, request: Request, site: str | None) -> Criteria:
        since, reasons = self.since_at(request), [self.reason] if self.reason else []
        wanted = RunFilter(
            site, self.task, self.status, self.kind, self.environment, since, self.before
        )
        return Criteria(replace(wanted, reasons=reasons), self.name, self.source)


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


@router.get("/runs")
def list_runs(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, filters: FiltersDep
) -> Response:
    criteria = filters.criteria(request, site)
    return render(
        request,
        "runs.html",
        page=history.page_of_runs(backend, caller, criteria.to_filter(backend, caller), _PAGE_ROWS),
        verbs=bulk.verbs_for(backend, caller, criteria),
        sees_all=access.sees_all_of(caller, site or ""),
        has_tableau=bool(tableau_environment_names(backend.setup())),
        sees_every_site=access.sees_everything(caller),
        filters=filters,
        statuses=list(Status),
        reasons=sorted(Reason),
        sources=known_sources(backend, caller),
        kinds=list(Kind),
        environments=sorted(backend.setup().environments),
        now=backend.database.now(),
    )


@router.get("/runs.csv")
def export_runs(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, filters: FiltersDep
) -> Response:
    wanted = filters.criteria(request, site).to_filter(backend, caller)
    lines = csv_export.export_runs(backend, caller, wanted)
    return StreamingResponse(lines, headers=csv_export.HEADERS, media_type="text/csv")


@router.get("/runs/cancel")
@router.get("/runs/retry")
def preview_many(
    request: Request, backend: BackendDep, caller: CallerDep, site: SiteDep, filters: FiltersDep
) -> Response:
    verb = _verb(request)
    selection = bulk.preview(backend, caller, verb, filters.criteria(request, site))
    return render(
        request,
        "runs_preview.html",
        verb=verb,
        selection=selection,
        most_rows=_PREVIEW_ROWS,
        filters=filters,
        now=backend.database.now(),
    )


@router.post("/runs/cancel")
@router.post("/runs/retry")
def act_on_many(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    filters: FiltersDep,
    typed: FormValuesDep,
) -> Response:
    verb = _verb(request)
    run_ids = [whole_number(it, 0, MAX_RUN_ID) for it in first_value(typed, "run_ids").split()]
    outcome = bulk.carry_out(backend, caller, verb, run_ids)
    causes = Counter(it.cause for it in outcome.left_out)
    done = "Cancelled" if verb == "cancel" else "Retried"
    said = [f"{done} {pluralize(len(outcome.runs), 'run')}."]
    said += (f"Left out {count:,}: {cause}" for cause, count in causes.most_common())
    return redirect(request, "/runs", " ".join(said), **filters.model_dump())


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


def _verb(request: Request) -> bulk.Verb:
    return "cancel" if request.url.path.endswith("/cancel") else "retry"


def _outputs(backend: Backend, caller: Caller, run_id: int) -> list[history.Output]:
    outputs = history.get_logs(backend, caller, run_id).outputs
    return [it.model_copy(update={"text": without_overwritten(it.text)}) for it in outputs]
