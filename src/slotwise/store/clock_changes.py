"""Moves stored times back after a clock that was ahead has been corrected.

The core does this for its own state. This module covers the other tables.
"""

from collections.abc import Iterable

from sqlalchemy import Column, Connection, update

from slotwise.core.model.clock import Instant
from slotwise.store.db.database import Transaction
from slotwise.store.tables.access import auth_tokens, memberships, sign_in_tries, submissions
from slotwise.store.tables.handover import drift_findings, errands
from slotwise.store.tables.housekeeping import backups, housekeeping_results
from slotwise.store.tables.outbox import digests, mentions

# Left in the future, each of these would delay something, such as the next backup or a sign-in.
_PAST_TIMES = (
    housekeeping_results.c.at,
    backups.c.made_at,
    sign_in_tries.c.at,
    submissions.c.posted_at,
    memberships.c.checked_at,
    errands.c.heard_at,
    drift_findings.c.found_at,
)
_DIGEST_TIMES = (mentions.c.at, *digests.c["first_at", "last_at", "sent_at", "news_sent_at"])


def rewind_future_times(transaction: Transaction, now: Instant) -> None:
    connection = transaction.connection
    _rewind(connection, _PAST_TIMES, now, beyond=now)
    lasts_s = auth_tokens.c.expires_at - auth_tokens.c.made_at
    connection.execute(
        update(auth_tokens)
        .where(auth_tokens.c.made_at > now)
        .values(made_at=now, expires_at=now + lasts_s)
    )


def rewind_digests(connection: Connection, now: Instant, beyond: Instant) -> None:
    """The message sender rewinds these itself, since the engine never locks its rows."""
    _rewind(connection, _DIGEST_TIMES, now, beyond)


def _rewind(
    connection: Connection, columns: Iterable[Column[Instant]], now: Instant, beyond: Instant
) -> None:
    for column in columns:
        connection.execute(update(column.table).where(column > beyond).values({column: now}))
