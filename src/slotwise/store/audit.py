"""The log of who changed what."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from slotwise.core.model.clock import Instant
from slotwise.store.accounts.names import fold_case, is_one_of
from slotwise.store.db.bulk import BulkWriter
from slotwise.store.db.database import Transaction
from slotwise.store.tables.work import audit

_AUDIT = BulkWriter(audit)


@dataclass(frozen=True)
class AuditEvent:
    actor: str
    action: str
    subject: str
    site: str | None = None
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class AuditEntry(AuditEvent):
    id: int
    at: Instant


@dataclass(frozen=True, slots=True)
class AuditFilter:
    actor: str | None = None
    action: str | None = None
    site: str | None = None
    subject: str | None = None  # any part of it
    before_id: int | None = None


def record(transaction: Transaction, audit_events: Sequence[AuditEvent], now: Instant) -> None:
    _AUDIT.write(transaction.connection, ({**vars(event), "at": now} for event in audit_events))


def find_entries(connection: Connection, wanted: AuditFilter, limit: int) -> list[AuditEntry]:
    """The entries that match, newest first."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if wanted.actor is not None:
        query = query.where(is_one_of(audit.c.actor, [fold_case(wanted.actor)]))
    if wanted.action is not None:
        query = query.where(audit.c.action.istartswith(wanted.action, autoescape=True))
    if wanted.site is not None:
        query = query.where(audit.c.site == wanted.site)
    if wanted.subject is not None:
        query = query.where(audit.c.subject.icontains(wanted.subject, autoescape=True))
    if wanted.before_id is not None:
        query = query.where(audit.c.id < wanted.before_id)
    return [AuditEntry(**row._asdict()) for row in connection.execute(query)]
