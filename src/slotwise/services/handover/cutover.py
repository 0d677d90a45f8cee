"""The server's steps in a cutover or a rollback.

The command line calls them in the right order, and keeps the journal.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slotwise.config.tasks import origin
from slotwise.core.model.clock import Instant
from slotwise.core.model.refusals import Unavailable
from slotwise.handover.drift import keys_of_schedule
from slotwise.handover.preview import Preview, preview_cutover
from slotwise.handover.sides import DirectTableauSide, Reading
from slotwise.handover.survey import Progress, survey_tableau
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover import errands
from slotwise.services.handover.importing import (
    deployment_of,
    load_imported_work,
    note_survey,
    seed_estimates,
)
from slotwise.services.operations.controls import server_state
from slotwise.services.tableau.sites import tableau_environment
from slotwise.store import audit, drift, seen_schedules
from slotwise.store.audit import AuditEvent
from slotwise.store.cluster.requests import SetCutOver
from slotwise.tableau.errors import TableauError

PREVIEW = "preview"


def start_preview(
    backend: Backend, caller: Caller, environment: str, schedules: Sequence[str]
) -> errands.ErrandView:
    deployment = deployment_of(backend, caller, environment)

    def work(progress: Progress) -> Preview:
        imported_work, now = load_imported_work(backend, environment), backend.database.now
        began_at = now()
        survey = survey_tableau(deployment, progress)
        found = preview_cutover(deployment, survey, imported_work, schedules, now, progress)
        note_survey(backend, environment, survey, began_at)
        for plan in found.plans:
            if not deployment.spec.enabled or server_state(backend, caller).switched_off:
                plan.blockers.append("Slotwise, or this environment, is switched off.")
        return found

    return errands.start(backend, caller, PREVIEW, environment, work)


def preview_result(backend: Backend, caller: Caller, id: str) -> Preview:
    return Preview.model_validate(errands.result_of(backend, caller, PREVIEW, id))


def read_schedule(backend: Backend, caller: Caller, environment: str, id: str) -> Reading:
    with _tableau_side(backend, caller, environment) as tableau:
        reading = tableau.read(id)
    with backend.database.write() as transaction:
        seen_schedules.note_state(transaction, environment, id, reading.at, active=reading.active)
    return reading


def set_schedule_active(
    backend: Backend,
    caller: Caller,
    environment: str,
    id: str,
    active: bool,
    before: Instant | None,
) -> None:
    with _tableau_side(backend, caller, environment) as tableau:
        action = "resume_in_tableau" if active else "suspend_in_tableau"
        audit_event = _audit_event(backend, caller, action, environment, id)
        with backend.database.write() as transaction:
            audit.record(transaction, [audit_event], backend.database.now())
        tableau.set_active(id, active, before)


def set_cut_over(
    backend: Backend,
    caller: Caller,
    environment: str,
    id: str,
    cut_over: bool,
    after: Instant | None,
) -> Instant:
    access.require_admin(caller, errands.ADMIN_ACTION)
    tableau_environment(backend, environment)
    if cut_over:
        seed_estimates(backend, caller)
    action = "cut_over" if cut_over else "roll_back"
    audit_event = _audit_event(backend, caller, action, environment, id)
    at: Instant = backend.ask(
        caller, SetCutOver((origin(environment, id),), cut_over, after), [audit_event]
    )
    with backend.database.write() as transaction:
        drift.forget_drift(transaction, environment, keys_of_schedule(id))
    return at


def _audit_event(
    backend: Backend, caller: Caller, action: str, environment: str, id: str
) -> AuditEvent:
    imported_work = load_imported_work(backend, environment)
    sites = (key.site or "" for key in imported_work.by_schedule.get(id, ()))
    return AuditEvent.of_sites(caller.name, action, imported_work.schedule_name(id) or id, sites)


@contextmanager
def _tableau_side(
    backend: Backend, caller: Caller, environment: str
) -> Iterator[DirectTableauSide]:
    try:
        yield DirectTableauSide(
            deployment_of(backend, caller, environment).home, backend.database.now
        )
    except TableauError as error:
        raise Unavailable(str(error)) from None
