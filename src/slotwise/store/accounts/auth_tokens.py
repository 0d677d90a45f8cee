"""The tokens of browsers: sessions and one-time links. Only the hash of each is stored."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import Connection, delete, insert, select

from slotwise.core.model.clock import Instant
from slotwise.store.accounts.names import fold_case
from slotwise.store.db.database import Transaction
from slotwise.store.tables.access import auth_tokens

MAX_PER_PURPOSE = 50  # for one user; the oldest are deleted


class TokenPurpose(StrEnum):
    SESSION = "session"
    KNOWN_BROWSER = "known_browser"  # it has signed in as this user before
    FIRST_ADMIN = "first_admin"  # a one-time link that makes the first admin
    PASSWORD = "password"  # a one-time link to choose a password
    SIGN_IN = "entry"  # a one-time link that signs a user in


@dataclass(frozen=True, slots=True)
class AuthToken:
    token_hash: str
    purpose: str
    user_key: str | None
    made_at: Instant
    expires_at: Instant
    address: str = ""


def save_token(transaction: Transaction, new: AuthToken) -> None:
    surplus = (
        select(auth_tokens.c.token_hash)
        .where(auth_tokens.c.user_key == new.user_key, auth_tokens.c.purpose == new.purpose)
        .order_by(auth_tokens.c.made_at.desc())
        .offset(MAX_PER_PURPOSE - 1)
    )
    ended = (auth_tokens.c.expires_at <= new.made_at) | (auth_tokens.c.token_hash == new.token_hash)
    transaction.connection.execute(
        delete(auth_tokens).where(ended | auth_tokens.c.token_hash.in_(surplus))
    )
    transaction.connection.execute(insert(auth_tokens), asdict(new))


def find_token(
    connection: Connection, token_hash: str, purposes: Collection[TokenPurpose], now: Instant
) -> AuthToken | None:
    query = select(auth_tokens).where(
        auth_tokens.c.token_hash == token_hash,
        auth_tokens.c.purpose.in_(purposes),
        auth_tokens.c.expires_at > now,
    )
    row = connection.execute(query).first()
    return AuthToken(**row._asdict()) if row else None


def live_sessions(connection: Connection, now: Instant, name: str | None = None) -> list[AuthToken]:
    """The sessions of one user or of all, newest first."""
    query = select(auth_tokens).where(
        auth_tokens.c.purpose == TokenPurpose.SESSION, auth_tokens.c.expires_at > now
    )
    if name is not None:
        query = query.where(auth_tokens.c.user_key == fold_case(name))
    rows = connection.execute(query.order_by(auth_tokens.c.made_at.desc()))
    return [AuthToken(**row._asdict()) for row in rows]


def delete_token(transaction: Transaction, token_hash: str) -> None:
    transaction.connection.execute(delete(auth_tokens).filter_by(token_hash=token_hash))


def delete_tokens(transaction: Transaction, name: str | None, *purposes: TokenPurpose) -> None:
    """Delete a user's tokens, or those for some purposes. A first admin's link has no user."""
    query = delete(auth_tokens).where(auth_tokens.c.user_key == (name and fold_case(name)))
    if purposes:
        query = query.where(auth_tokens.c.purpose.in_(purposes))
    transaction.connection.execute(query)
