"""Routes for trying Slotwise's assumptions on a real Tableau."""

from fastapi import APIRouter

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.handover.verify.plan import VerifyOptions
from slotwise.handover.verify.procedure import Verification
from slotwise.services.handover import verifying
from slotwise.services.handover.errands import ErrandView

router = APIRouter(prefix="/tableau", tags=["tableau"])


class PlanningVerification(VerifyOptions):
    environment: Name


class Verifying(Input):
    plan: Name


@router.post("/verify-plans")
def start_verify_plan(
    backend: BackendDep, caller: CallerDep, body: PlanningVerification
) -> ErrandView:
    """Start working out what a verification would do. Nothing is changed."""
    options = VerifyOptions.model_validate(body.model_dump(exclude={"environment"}))
    return verifying.start_plan(backend, caller, body.environment, options)


@router.get("/verify-plans/{id}")
def get_verify_plan(backend: BackendDep, caller: CallerDep, id: str) -> verifying.PlanView:
    """The steps of a plan that has been made."""
    return verifying.get_plan(backend, caller, id)


@router.post("/verifications")
def start_verification(backend: BackendDep, caller: CallerDep, body: Verifying) -> ErrandView:
    """Start carrying out a plan, which refreshes its data source and suspends its schedule."""
    return verifying.start_verification(backend, caller, body.plan)


@router.post("/verifications/{id}/stop")
def stop_verification(backend: BackendDep, caller: CallerDep, id: str) -> None:
    """Have a verification put everything back, and end early."""
    verifying.stop_verification(backend, caller, id)


@router.get("/verifications/{id}")
def get_verification(backend: BackendDep, caller: CallerDep, id: str) -> Verification:
    """The report of a verification that has ended, and anything that it could not put back."""
    return verifying.get_verification(backend, caller, id)
