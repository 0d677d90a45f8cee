"""Routes for taking work over from Tableau."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import MAX_NAMES, Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.handover.preview import Preview
from slotwise.handover.report import ImportOptions, Report
from slotwise.handover.sides import Reading
from slotwise.services.handover import cutover, errands, importing, overview, syncing
from slotwise.services.handover.errands import ErrandView

router = APIRouter(prefix="/tableau", tags=["handover"])

_Instant = Annotated[float, Field(ge=0, le=2**35, description="Seconds since 1970")]


class Importing(ImportOptions):
    environment: Name


class Syncing(syncing.SyncOptions):
    environment: Name


class Previewing(Input):
    environment: Name
    schedules: list[Name] = Field(default=[], max_length=MAX_NAMES)


class OneSchedule(Input):
    environment: Name
    id: Name


class Activating(OneSchedule):
    active: bool
    before: _Instant | None = None


class CuttingOver(OneSchedule):
    cut_over: bool
    after: _Instant | None = None


@router.get("/handover")
def handover_state(backend: BackendDep, caller: CallerDep) -> overview.HandoverView:
    """The imported schedules, which side fires each of their tasks, and any drift."""
    return overview.handover_state(backend, caller)


@router.post("/imports")
def start_import(backend: BackendDep, caller: CallerDep, body: Importing) -> ErrandView:
    """Start reading Tableau's schedules and tasks. Nothing is changed."""
    return importing.start_import(backend, caller, body.environment, body)


@router.post("/previews")
def start_preview(backend: BackendDep, caller: CallerDep, body: Previewing) -> ErrandView:
    """Start working out what a cutover of these schedules, or of all, would touch."""
    return cutover.start_preview(backend, caller, body.environment, body.schedules)


@router.post("/syncs")
def start_sync(backend: BackendDep, caller: CallerDep, body: Syncing) -> ErrandView:
    """Start bringing over what has changed in Tableau, on the schedules that are cut over."""
    return syncing.start_sync(backend, caller, body.environment, body)


@router.get("/syncs/{id}")
def sync_report(backend: BackendDep, caller: CallerDep, id: str) -> syncing.SyncReport:
    """What a sync that has ended changed, and what it left."""
    return syncing.sync_report(backend, caller, id)


@router.get("/errands/{id}")
def get_errand(backend: BackendDep, caller: CallerDep, id: str) -> ErrandView:
    """The progress of a long reading of Tableau, such as an import."""
    return errands.get_errand(backend, caller, id)


@router.get("/imports/{id}")
def import_report(backend: BackendDep, caller: CallerDep, id: str) -> Report:
    """The file, the notes and the history of an import that has ended."""
    return importing.import_report(backend, caller, id)


@router.get("/previews/{id}")
def preview_result(backend: BackendDep, caller: CallerDep, id: str) -> Preview:
    """The result of a preview that has ended."""
    return cutover.preview_result(backend, caller, id)


@router.get("/schedule")
def read_tableau_schedule(
    backend: BackendDep, caller: CallerDep, query: Annotated[OneSchedule, Query()]
) -> Reading:
    """A schedule's state in Tableau."""
    return cutover.read_schedule(backend, caller, query.environment, query.id)


@router.post("/schedule")
def set_tableau_schedule(backend: BackendDep, caller: CallerDep, body: Activating) -> None:
    """Suspend or resume a schedule in Tableau, unless `before` has passed.

    This is one step of `cutover` or `rollback`.
    """
    cutover.set_schedule_active(
        backend, caller, body.environment, body.id, body.active, body.before
    )


@router.post("/cut-over")
def set_cut_over(backend: BackendDep, caller: CallerDep, body: CuttingOver) -> float:
    """Start or stop firing a schedule's work in Slotwise, and return the instant used.

    This is the other step of `cutover` or `rollback`.
    """
    return cutover.set_cut_over(
        backend, caller, body.environment, body.id, body.cut_over, body.after
    )
