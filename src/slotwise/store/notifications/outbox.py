"""The outbox: notices are written with the change that causes them, and sent afterwards."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from slotwise.core.model.clock import Instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.store.db.database import Database, Transaction
from slotwise.store.tables.outbox import (
    addressed_notices,
    attachments,
    messages,
    notices,
    stuck_routes,
)

OUTBOX = "outbox"
MAIL_SERVER = "@"  # neither an address nor a channel's name
_SENDER_LOCK = 0x510772
_NOTICE_FIELDS = [field.name for field in fields(Notice)]


class TakenNotice(NamedTuple):
    """A notice to address. The `tried_` fields are set if an earlier message was given up."""

    id: int
    notice: Notice
    tried_level: int | None
    tried_address: str | None


@dataclass(frozen=True, slots=True)
class QueuedMessage:
    id: int
    recipient: str


@dataclass(frozen=True, slots=True)
class UnsentMessage(QueuedMessage):
    content: Mapping[str, Any]


class StuckRouteRecord(NamedTuple):
    route: str  # the mail server, one address or a channel
    since: Instant
    cause: str


def add_notices(transaction: Transaction, new: Sequence[Notice]) -> None:
    if new:
        write_notices(transaction.connection, new)
        transaction.notify(OUTBOX)


def write_notices(connection: Connection, new: Sequence[Notice]) -> None:
    connection.execute(insert(notices), [{"notice": dump_notice(notice)} for notice in new])


def dump_notice(notice: Notice) -> dict[str, Any]:
    return {name: getattr(notice, name) for name in _NOTICE_FIELDS}


def load_notice(stored: Mapping[str, Any]) -> Notice:
    return Notice(**{**stored, "cause": Cause(stored["cause"])})


@contextmanager
def sender_transaction(database: Database) -> Iterator[Connection]:
    """A transaction for the message sender. It locks none of the engine's rows.

    During a change of leader there may be two senders, and this lets one in at a time.
    """
    with database.write() as transaction:
        exclude_sender(transaction.connection)
        yield transaction.connection


def exclude_sender(connection: Connection) -> None:
    """Keep any other sender out until this transaction ends. SQLite has one writer anyway."""
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_SENDER_LOCK)))


def has_notices(connection: Connection) -> bool:
    return connection.execute(select(notices.c.id).limit(1)).first() is not None


def take_notices(connection: Connection, most: int) -> list[TakenNotice]:
    """Remove the oldest notices, and return them in order."""
    rows = connection.execute(select(notices).order_by(notices.c.id).limit(most)).all()
    connection.execute(delete(notices).where(notices.c.id.in_([row.id for row in rows])))
    return [
        TakenNotice(
            row.first_id or row.id, load_notice(row.notice), row.tried_level, row.tried_address
        )
        for row in rows
    ]


def add_message(connection: Connection, recipient: str, content: Mapping[str, Any]) -> int:
    added = insert(messages).values(recipient=recipient, content=content).returning(messages.c.id)
    return int(connection.execute(added).scalar_one())


def queued_messages(connection: Connection) -> list[QueuedMessage]:
    rows = connection.execute(select(messages.c.id, messages.c.recipient))
    return [QueuedMessage(*row) for row in rows]


def count_messages(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(messages)).scalar_one()


def unsent_messages(connection: Connection, recipients: Collection[str]) -> Iterable[UnsentMessage]:
    rows = connection.execute(
        select(messages).where(messages.c.recipient.in_(recipients)).order_by(messages.c.id)
    )
    return [UnsentMessage(row.id, row.recipient, row.content) for row in rows]


def remove_message(connection: Connection, message_id: int) -> None:
    connection.execute(delete(addressed_notices).filter_by(message_id=message_id))
    connection.execute(delete(attachments).filter_by(message_id=message_id))
    connection.execute(delete(messages).filter_by(id=message_id))


def escalate(connection: Connection, message_id: int) -> None:
    """Give a message up, and put its notices back to be addressed to the next level."""
    addressed = addressed_notices.c
    connection.execute(
        insert(notices).from_select(
            ["notice", "first_id", "tried_level", "tried_address"],
            select(addressed.notice, addressed.notice_id, addressed.level, addressed.recipient)
            .filter_by(message_id=message_id)
            .order_by(addressed.notice_id),
        )
    )
    remove_message(connection, message_id)


def list_stuck_routes(connection: Connection) -> list[StuckRouteRecord]:
    """The stuck routes, oldest first."""
    rows = connection.execute(select(stuck_routes).order_by("since", "route"))
    return [StuckRouteRecord(*row) for row in rows]


def mark_stuck(connection: Connection, found: StuckRouteRecord) -> bool:
    """Record a stuck route, and return whether it is new. A known one only gets the new cause."""
    known = update(stuck_routes).filter_by(route=found.route).values(cause=found.cause)
    if connection.execute(known).rowcount:
        return False
    connection.execute(insert(stuck_routes).values(found._asdict()))
    return True


def clear_stuck(connection: Connection, routes: Collection[str]) -> list[StuckRouteRecord]:
    """Mark the routes as working, and return those that were stuck."""
    gone = delete(stuck_routes).where(stuck_routes.c.route.in_(routes)).returning(stuck_routes)
    return sorted(StuckRouteRecord(*row) for row in connection.execute(gone))
