"""The log of who changed what."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import insert

from slotwise.core.clock import Instant
from slotwise.store.database import Transaction
from slotwise.store.tables.work import audit


@dataclass(frozen=True)
class Deed:
    actor: str
    action: str
    subject: str
    site: str | None = None
    detail: str = ""


def record(transaction: Transaction, deeds: Sequence[Deed], now: Instant) -> None:
    if deeds:
        transaction.connection.execute(insert(audit), [{**vars(deed), "at": now} for deed in deeds])
