"""The route that checks the connection to Tableau."""

from typing import Annotated

from fastapi import APIRouter, Query

from slotwise.api.inputs import Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.services.tableau import doctor

router = APIRouter(tags=["tableau"])


class DoctorQuery(Input):
    environment: Name | None = None
    site: Name | None = None


@router.get("/tableau/doctor")
def examine_tableau(
    backend: BackendDep, caller: CallerDep, query: Annotated[DoctorQuery, Query()]
) -> list[doctor.SiteReport]:
    """For each Tableau site: what works, what does not, and how to fix it. Changes nothing."""
    return doctor.examine_sites(backend, caller, query.environment, query.site)
