"""Redates what a clock that was ahead wrote outside the core's memory."""

from sqlalchemy import update

from slotwise.core.model.clock import Instant
from slotwise.store.db.database import Transaction
from slotwise.store.tables.access import memberships, passes, sign_in_tries
from slotwise.store.tables.handover import drift_findings, errands
from slotwise.store.tables.housekeeping import backups, chores

# Each holds something back, such as the next backup or a sign-in, until a while after its time.
_PAST_TIMES = (
    chores.c.at,
    backups.c.made_at,
    sign_in_tries.c.at,
    memberships.c.checked_at,
    errands.c.heard_at,
    drift_findings.c.found_at,
)


def rewind_future_times(transaction: Transaction, now: Instant) -> None:
    connection = transaction.connection
    for column in _PAST_TIMES:
        connection.execute(update(column.table).where(column > now).values({column: now}))
    lasts_s = passes.c.expires_at - passes.c.made_at
    connection.execute(
        update(passes).where(passes.c.made_at > now).values(made_at=now, expires_at=now + lasts_s)
    )
