"""Routes for comparing Tableau's last days with what Slotwise would have done."""

from fastapi import APIRouter

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.replay.comparison.report import Comparison
from slotwise.services.handover import comparing
from slotwise.services.handover.errands import ErrandView

router = APIRouter(prefix="/tableau/comparisons", tags=["handover"])


@router.post("")
def start_comparison(
    backend: BackendDep, caller: CallerDep, body: comparing.CompareOptions
) -> ErrandView:
    """Start reading Tableau's jobs, and playing the same days here. Nothing is changed."""
    return comparing.start_comparison(backend, caller, body)


@router.get("/{id}")
def comparison_result(backend: BackendDep, caller: CallerDep, id: str) -> Comparison:
    """The result of a comparison that has ended."""
    return comparing.comparison_result(backend, caller, id)
