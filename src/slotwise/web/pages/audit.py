"""The admins' page for the audit log."""

from collections.abc import Container
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Request, Response

from slotwise.asgi.inputs import BackendDep, CallerDep, RunId, normalize_name
from slotwise.config.keys import SECTIONS
from slotwise.config.planning import FieldChange
from slotwise.core.model.state import Scope
from slotwise.services.operations import audit
from slotwise.store.audit import AuditFilter
from slotwise.web.forms.labels import describe_field_change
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
        detail_lines=_detail_lines,
        page_of=partial(_page_of, backend.setup().sources),
    )


def _page_of(sources: Container[str], entry: audit.EntryView) -> str | None:
    """Returns the page of an entry's subject, if that is a source that still exists."""
    action, _, section = entry.action.partition("_")
    is_paused = action in ("pause", "resume") and entry.detail.startswith(Scope.SOURCE)
    is_source = section == "source" or is_paused
    return f"/sources/{entry.subject}" if is_source and entry.subject in sources else None


def _detail_lines(entry: audit.EntryView) -> list[str]:
    """Returns an entry's detail, with an edit's keys and values as the forms have them."""
    action, _, section = entry.action.partition("_")
    lines = entry.detail.splitlines()
    if action in ("pause", "resume") and lines[:1] == [Scope.NAME]:
        return lines[1:]
    if section in SECTIONS:
        for index, line in enumerate(lines):
            with suppress(ValueError):  # such a line is shown as it was recorded
                lines[index] = describe_field_change(section, FieldChange.parse(line), action)
    return lines
