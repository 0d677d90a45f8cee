"""The admins' page of where the set-up differs from its files."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.services.setup import comparison
from slotwise.web.forms.labels import label_of, text_of
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import render

_PAGE_ROWS = 100

router = APIRouter()


@router.get("/admin/file")
def list_differences(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    after: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    found = comparison.list_differences(backend, caller, site, after, _PAGE_ROWS)
    next_after = after + _PAGE_ROWS if found.total > after + _PAGE_ROWS else None
    return render(
        request,
        "setup_file.html",
        found=found,
        after=after,
        next_after=next_after,
        documents=backend.documents(),
        label_of=label_of,
        text_of=text_of,
    )
