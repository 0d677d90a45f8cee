"""The outbox: notices are written with the change that causes them, and sent afterwards."""

from collections.abc import Sequence

from pydantic import TypeAdapter
from sqlalchemy import insert

from slotwise.core.notices import Notice
from slotwise.store.database import Transaction
from slotwise.store.tables.outbox import notices

OUTBOX = "outbox"
_NOTICE = TypeAdapter(Notice)


def add_notices(transaction: Transaction, new: Sequence[Notice]) -> None:
    if new:
        rows = [{"notice": _NOTICE.dump_python(notice, mode="json")} for notice in new]
        transaction.connection.execute(insert(notices), rows)
        transaction.ring(OUTBOX)
