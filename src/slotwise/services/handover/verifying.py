"""Trying Slotwise's assumptions on a real Tableau.

The whole verification is an errand. So it puts its changes back even if the command that asked
for it is killed.
"""

import time
from concurrent.futures import Future

from pydantic import BaseModel

from slotwise.core.model.refusals import Conflict, NotFound, Unavailable
from slotwise.handover.survey import Progress
from slotwise.handover.verify.plan import VerifyOptions, VerifyPlan, plan_verification
from slotwise.handover.verify.procedure import Verification, verify
from slotwise.handover.verify.report import CALL_ERRORS
from slotwise.handover.verify.scratch import Scratch, Stopped
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover import errands
from slotwise.services.handover.errands import ErrandView
from slotwise.services.handover.importing import deployment_of, load_imported_work
from slotwise.services.operations.controls import server_state
from slotwise.services.tableau.sites import tableau_environment, tableau_site
from slotwise.store import audit
from slotwise.store import errands as stored_errands
from slotwise.store.audit import AuditEvent

PLAN, VERIFICATION = "plan", "verification"
_ASKED_TO_STOP = "It was asked to stop."  # as the errand's error, which any node can set


class PlanView(VerifyPlan):
    id: str


class _Result(BaseModel):
    verification: Verification | None = None
    refusal: str | None = None  # why nothing was changed


def start_plan(
    backend: Backend, caller: Caller, environment: str, options: VerifyOptions
) -> ErrandView:
    deployment_of(backend, caller, environment)
    return errands.start(
        backend,
        caller,
        PLAN,
        environment,
        lambda progress: _plan(backend, caller, environment, options, progress),
    )


def get_plan(backend: Backend, caller: Caller, id: str) -> PlanView:
    return PlanView(id=id, **errands.result_of(backend, caller, PLAN, id))


def start_verification(backend: Backend, caller: Caller, plan_id: str) -> ErrandView:
    """Carry out a plan, if Tableau is still as the plan found it."""
    plan = VerifyPlan.model_validate(errands.result_of(backend, caller, PLAN, plan_id))
    for each in errands.list_errands(backend, caller):
        if (each.kind, each.environment, each.ended) == (VERIFICATION, plan.environment, False):
            raise Conflict(f"{each.actor} is verifying this Tableau. Wait for that to end.")
    own_id: Future[str] = Future()

    def work(progress: Progress) -> _Result:
        try:
            if _plan(backend, caller, plan.environment, plan.options, progress) != plan:
                raise Conflict("Something has changed since the plan was made. Start again.")
        except CALL_ERRORS as error:
            return _Result(refusal=f"{error} Nothing was changed.")
        return _Result(verification=_verify(backend, caller, plan, own_id.result(), progress))

    errand = errands.start(backend, caller, VERIFICATION, plan.environment, work)
    own_id.set_result(errand.id)
    return errand


def stop_verification(backend: Backend, caller: Caller, id: str) -> None:
    """Have it put everything back, and end with what it has found so far."""
    if not _errand(backend, caller, id).ended:
        with backend.database.write() as transaction:
            stored_errands.change(transaction, id, error=_ASKED_TO_STOP)


def get_verification(backend: Backend, caller: Caller, id: str) -> Verification:
    """Raises `Conflict` if it changed nothing, and `Unavailable` if it was cut off."""
    errand = _errand(backend, caller, id)
    if not errand.ended:
        raise Conflict("The verification is still under way.")
    with backend.database.read() as connection:
        result = _Result.model_validate(stored_errands.result(connection, id) or {})
    if result.verification:
        return result.verification
    raise Conflict(result.refusal) if result.refusal else Unavailable(errand.error)


def _errand(backend: Backend, caller: Caller, id: str) -> ErrandView:
    if (errand := errands.get_errand(backend, caller, id)).kind != VERIFICATION:
        raise NotFound("There is no such verification.")
    return errand


def _plan(
    backend: Backend, caller: Caller, environment: str, options: VerifyOptions, progress: Progress
) -> VerifyPlan:
    spec = tableau_environment(backend, environment)
    if not spec.watch_only and (not spec.enabled or server_state(backend, caller).switched_off):
        raise Conflict("Slotwise, or this environment, is switched off, so it starts no refresh.")
    return plan_verification(
        deployment_of(backend, caller, environment, *filter(None, [options.site])),
        environment,
        options,
        lambda id: load_imported_work(backend, environment).is_cut_over(id),
        progress,
    )


def _verify(
    backend: Backend, caller: Caller, plan: VerifyPlan, id: str, progress: Progress
) -> Verification:
    def checkpoint(doing: str) -> None:
        progress(doing)
        if errands.get_errand(backend, caller, id).error:
            raise Stopped

    def is_watch_only() -> bool:
        return tableau_environment(backend, plan.environment).watch_only

    def record(action: str, lines: list[str]) -> None:
        audit_event = AuditEvent(caller.name, action, plan.path, plan.site, " ".join(lines))
        with backend.database.write() as transaction:
            audit.record(transaction, [audit_event], backend.database.now())

    deployment = deployment_of(backend, caller, plan.environment, plan.site)
    session_info = tableau_site(backend, caller, plan.environment, plan.site).session_info
    site = deployment.site(plan.site)
    scratch = Scratch(plan, site, backend.database.now, time.sleep, checkpoint, is_watch_only)
    record("verify_tableau", plan.steps)
    verification = verify(deployment, session_info, scratch)
    record("verify_tableau_ended", verification.left or ["Nothing is left to put back."])
    return verification
