"""Reading the audit log."""

from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.views import Time, View
from slotwise.store.audit import AuditFilter, find_entries


class EntryView(View):
    id: int
    at: Time
    actor: str
    action: str
    subject: str
    site: str | None
    sites: list[str]  # all that it concerns
    detail: str


def list_entries(
    backend: Backend, caller: Caller, wanted: AuditFilter, limit: int
) -> list[EntryView]:
    """List audit entries. Even managers may not, since entries hold what only admins may set."""
    access.require_admin(caller, "read the audit log")
    with backend.database.read() as connection:
        entries = find_entries(connection, wanted, limit)
    return [EntryView(**vars(it) | {"sites": [it.site] if it.site else it.sites}) for it in entries]
