"""The admins' page for the audit log."""

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, RunId, normalize_name
from slotwise.services.operations import audit
from slotwise.store.audit import AuditFilter
from slotwise.web.rendering import render

_PAGE_ROWS = 100
_FILTERS = ("actor", "action", "site", "subject")

router = APIRouter()


@router.get("/admin/audit")
def audit_log(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    before: RunId | None = None,
) -> Response:
    typed = {name: request.query_params.get(name, "").strip() for name in _FILTERS}
    wanted = {name: normalize_name(text) for name, text in typed.items() if text}
    asked = dict(wanted)
    if "action" in asked:  # the page shows an action with spaces for its underscores
        asked["action"] = asked["action"].replace(" ", "_")
    found = audit.list_entries(
        backend, caller, AuditFilter(**asked, before_id=before), _PAGE_ROWS + 1
    )
    return render(
        request,
        "access/audit.html",
        entries=found[:_PAGE_ROWS],
        has_more=len(found) > _PAGE_ROWS,
        before=before,
        wanted=wanted,
    )
