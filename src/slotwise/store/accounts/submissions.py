"""The forms that were posted, each with its answer while that is kept."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, func, select, update

from slotwise.core.model.clock import Instant
from slotwise.store.db.database import Transaction, upsert
from slotwise.store.tables.access import submissions

NO_ANSWER = b""


@dataclass(frozen=True, slots=True)
class StoredSubmission:
    posted_at: Instant
    answer: bytes | None  # None until the first request ends


def add(transaction: Transaction, key: str, now: Instant) -> bool:
    """Add a submission, unless it is there. Returns whether this call added it."""
    connection = transaction.connection
    insert = upsert(connection, submissions).on_conflict_do_nothing().returning(submissions.c.key)
    return connection.scalar(insert, {"key": key, "posted_at": now}) is not None


def find(connection: Connection, key: str) -> StoredSubmission | None:
    query = select(submissions.c.posted_at, submissions.c.answer).where(submissions.c.key == key)
    row = connection.execute(query).first()
    return StoredSubmission(*row) if row else None


def set_answer(transaction: Transaction, key: str, answer: bytes) -> None:
    transaction.connection.execute(update(submissions).filter_by(key=key).values(answer=answer))


def remove(transaction: Transaction, key: str) -> None:
    transaction.connection.execute(delete(submissions).filter_by(key=key))


def purge(transaction: Transaction, now: Instant, answer_s: float, row_s: float) -> None:
    """Erase old answers, and delete older rows. Call it before each `add`."""
    posted_at, connection = submissions.c.posted_at, transaction.connection
    purged_at = connection.scalar(select(func.max(posted_at))) or now
    newly_old = posted_at.between(purged_at - answer_s, now - answer_s)
    connection.execute(update(submissions).where(newly_old).values(answer=NO_ANSWER))
    connection.execute(delete(submissions).where(posted_at < now - row_s))
