"""The admin's pages for taking work over from Tableau."""

import shlex

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.fields.model import validate_as
from slotwise.handover.report import ImportOptions, Level, describe_firing
from slotwise.plurals import pluralize
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover import cutover, errands, importing, syncing
from slotwise.services.handover.overview import handover_state
from slotwise.web.forms.bound import BoundForm, FormValuesDep, bind_new, render_form
from slotwise.web.forms.fields import first_value
from slotwise.web.forms.handover import IMPORT_FORM
from slotwise.web.forms.labels import describe_field_change
from slotwise.web.rendering import redirect, render

router = APIRouter(prefix="/admin/handover")

_MAX_SHOWN = 100  # changes, or notes of one kind; the file has them all


@router.get("")
def overview(request: Request, backend: BackendDep, caller: CallerDep) -> Response:
    return _overview(request, backend, caller, bind_new(IMPORT_FORM, {"history_days": 7}))


@router.post("/imports")
def start_import(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    bound = BoundForm(IMPORT_FORM, typed)
    with bound.collect_errors():
        options = validate_as(ImportOptions, IMPORT_FORM.read(typed, {})[0])
        errand = importing.start_import(backend, caller, bound.text("environment").strip(), options)
        return redirect(request, f"/admin/handover/imports/{errand.id}")
    return _overview(request, backend, caller, bound)


@router.get("/imports/{id}")
def show_import(request: Request, backend: BackendDep, caller: CallerDep, id: str) -> Response:
    errand = errands.get_errand(backend, caller, id)
    report = importing.import_report(backend, caller, id) if _has_result(errand) else None
    return render(
        request,
        "handover/import.html",
        errand=errand,
        report=report,
        notes={it: [n for n in report.notes if n.level is it] for it in Level} if report else {},
        max_shown=_MAX_SHOWN,
        describe_field_change=describe_field_change,
        firing=report and describe_firing(len(report.starts_firing)),
        review=report and importing.review_import(backend, caller, id),
    )


@router.get("/imports/{id}/imported.yaml")
def download_file(backend: BackendDep, caller: CallerDep, id: str) -> Response:
    file = importing.import_report(backend, caller, id).file
    return _download(file, "application/yaml", "imported.yaml")


@router.get("/imports/{id}/history.csv")
def download_history(backend: BackendDep, caller: CallerDep, id: str) -> Response:
    history = importing.import_report(backend, caller, id).history
    return _download(history, "text/csv", "history.csv")


@router.post("/imports/{id}/apply")
def apply_import(request: Request, backend: BackendDep, caller: CallerDep, id: str) -> Response:
    applied = pluralize(len(importing.apply_import(backend, caller, id)), "change")
    return redirect(request, "/admin/handover", flash=f"Applied {applied}.")


@router.post("/syncs")
def start_sync(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    sides = {side: first_value(typed, side).splitlines() for side in ("keep", "take")}
    options = validate_as(syncing.SyncOptions, {**sides, "dry_run": "dry_run" in typed})
    errand = syncing.start_sync(backend, caller, first_value(typed, "environment"), options)
    return redirect(request, f"/admin/handover/syncs/{errand.id}")


@router.get("/syncs/{id}")
def show_sync(request: Request, backend: BackendDep, caller: CallerDep, id: str) -> Response:
    errand = errands.get_errand(backend, caller, id)
    return render(
        request,
        "handover/sync.html",
        errand=errand,
        report=syncing.sync_report(backend, caller, id) if _has_result(errand) else None,
        max_shown=_MAX_SHOWN,
        describe_field_change=describe_field_change,
    )


@router.post("/previews")
def start_preview(
    request: Request, backend: BackendDep, caller: CallerDep, typed: FormValuesDep
) -> Response:
    environment, schedules = first_value(typed, "environment"), typed.get("schedule", [])
    errand = cutover.start_preview(backend, caller, environment, schedules)
    return redirect(request, f"/admin/handover/previews/{errand.id}")


@router.get("/previews/{id}")
def show_preview(request: Request, backend: BackendDep, caller: CallerDep, id: str) -> Response:
    errand = errands.get_errand(backend, caller, id)
    preview = cutover.preview_result(backend, caller, id) if _has_result(errand) else None
    return render(request, "handover/preview.html", errand=errand, preview=preview, sh=shlex.quote)


def _overview(request: Request, backend: Backend, caller: Caller, bound: BoundForm) -> Response:
    every = errands.list_errands(backend, caller)
    return render_form(
        request,
        "handover/overview.html",
        bound,
        state=handover_state(backend, caller),
        max_shown=_MAX_SHOWN,
        imports=[each for each in every if each.kind == importing.IMPORT],
    )


def _has_result(errand: errands.ErrandView) -> bool:
    return errand.ended and not errand.error


def _download(text: str, media_type: str, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(text, media_type=media_type, headers=headers)
