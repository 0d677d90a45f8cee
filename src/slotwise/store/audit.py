"""The log of who changed what."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from slotwise.core.clock import Instant
from slotwise.store.bulk import Bulk
from slotwise.store.database import Transaction
from slotwise.store.names import folded, is_one_of
from slotwise.store.tables.work import audit

_AUDIT = Bulk(audit)


@dataclass(frozen=True)
class Deed:
    actor: str
    action: str
    subject: str
    site: str | None = None
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Entry(Deed):
    id: int
    at: Instant


@dataclass(frozen=True, slots=True)
class EntryFilter:
    actor: str | None = None
    action: str | None = None
    site: str | None = None
    subject: str | None = None  # any part of it
    before_id: int | None = None


def record(transaction: Transaction, deeds: Sequence[Deed], now: Instant) -> None:
    _AUDIT.write(transaction.connection, ({**vars(deed), "at": now} for deed in deeds))


def find_entries(connection: Connection, wanted: EntryFilter, limit: int) -> list[Entry]:
    """Newest first."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if wanted.actor is not None:
        query = query.where(is_one_of(audit.c.actor, [folded(wanted.actor)]))
    if wanted.action is not None:
        query = query.where(audit.c.action.istartswith(wanted.action, autoescape=True))
    if wanted.site is not None:
        query = query.where(audit.c.site == wanted.site)
    if wanted.subject is not None:
        query = query.where(audit.c.subject.icontains(wanted.subject, autoescape=True))
    if wanted.before_id is not None:
        query = query.where(audit.c.id < wanted.before_id)
    return [Entry(**row._asdict()) for row in connection.execute(query)]
