"""What a browser can show to prove who it is. Only the hash of each is stored."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import Connection, delete, insert, select

from slotwise.core.clock import Instant
from slotwise.store.database import Transaction
from slotwise.store.names import folded
from slotwise.store.tables.access import passes

MOST_PER_PURPOSE = 50  # for one user; the oldest give way


class Purpose(StrEnum):
    SESSION = "session"
    KNOWN_BROWSER = "known_browser"  # it has signed in as this user before
    FIRST_ADMIN = "first_admin"  # the three one-time links
    PASSWORD = "password"
    ENTRY = "entry"


@dataclass(frozen=True, slots=True)
class Pass:
    token_hash: str
    purpose: str
    user_key: str | None
    made_at: Instant
    expires_at: Instant
    address: str = ""


def save_pass(transaction: Transaction, new: Pass) -> None:
    surplus = (
        select(passes.c.token_hash)
        .where(passes.c.user_key == new.user_key, passes.c.purpose == new.purpose)
        .order_by(passes.c.made_at.desc())
        .offset(MOST_PER_PURPOSE - 1)
    )
    ended = (passes.c.expires_at <= new.made_at) | (passes.c.token_hash == new.token_hash)
    transaction.connection.execute(delete(passes).where(ended | passes.c.token_hash.in_(surplus)))
    transaction.connection.execute(insert(passes), asdict(new))


def find_pass(
    connection: Connection, token_hash: str, purposes: Collection[Purpose], now: Instant
) -> Pass | None:
    query = select(passes).where(
        passes.c.token_hash == token_hash, passes.c.purpose.in_(purposes), passes.c.expires_at > now
    )
    row = connection.execute(query).first()
    return Pass(**row._asdict()) if row else None


def live_sessions(connection: Connection, now: Instant, name: str | None = None) -> list[Pass]:
    """Newest first."""
    query = select(passes).where(passes.c.purpose == Purpose.SESSION, passes.c.expires_at > now)
    if name is not None:
        query = query.where(passes.c.user_key == folded(name))
    rows = connection.execute(query.order_by(passes.c.made_at.desc()))
    return [Pass(**row._asdict()) for row in rows]


def delete_pass(transaction: Transaction, token_hash: str) -> None:
    transaction.connection.execute(delete(passes).where(passes.c.token_hash == token_hash))


def delete_passes(transaction: Transaction, name: str | None, *purposes: Purpose) -> None:
    """All of a user's, or those for some purposes. A first admin's link has no user."""
    query = delete(passes).where(passes.c.user_key == (name and folded(name)))
    if purposes:
        query = query.where(passes.c.purpose.in_(purposes))
    transaction.connection.execute(query)
