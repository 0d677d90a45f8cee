"""Starts and ends browser sessions, and finds the caller that a session's cookie stands for."""

from dataclasses import dataclass, replace

from slotwise.core.model.clock import DAY, Instant
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people.accounts import new_token, token_hash
from slotwise.services.views import Time, View
from slotwise.store.accounts import auth_tokens
from slotwise.store.accounts.auth_tokens import AuthToken, TokenPurpose
from slotwise.store.accounts.names import fold_case
from slotwise.store.accounts.users import User, find_user, save_user
from slotwise.store.audit import AuditEvent, record
from slotwise.store.db.database import Transaction

SESSION_S = 7 * DAY
KNOWN_BROWSER_S = 180 * DAY


@dataclass(frozen=True, slots=True)
class Visitor:
    """The network address and the browser that a request comes from."""

    address: str
    browser: str  # a random value that the browser keeps, signed in or not

    def browser_key(self, name: str) -> str:
        return token_hash(f"{self.browser} {fold_case(name)}")


class SessionView(View):
    made_at: Time
    expires_at: Time
    address: str
    is_this_one: bool


def caller_for_session(backend: Backend, token: str) -> Caller | None:
    """Return a session's caller. Roles are read each time, so a change applies at once."""
    now = backend.database.now()
    with backend.database.read() as connection:
        session = auth_tokens.find_token(connection, token_hash(token), [TokenPurpose.SESSION], now)
        user = find_user(connection, session.user_key) if session and session.user_key else None
    return backend.sign_in_rules().caller(user, now) if user else None


def start_session(
    transaction: Transaction, user: User, visitor: Visitor, method: str, now: Instant
) -> str:
    """Save a user who has just been authenticated, and return their new session's token."""
    token, key = new_token(), fold_case(user.name)
    save_user(transaction, replace(user, signed_in_at=now))
    for hashed, purpose, lasts_s in (
        (token_hash(token), TokenPurpose.SESSION, SESSION_S),
        (visitor.browser_key(user.name), TokenPurpose.KNOWN_BROWSER, KNOWN_BROWSER_S),
    ):
        new = AuthToken(hashed, purpose, key, now, now + lasts_s, visitor.address)
        auth_tokens.save_token(transaction, new)
    detail = f"{method}, from {visitor.address}"
    record(transaction, [AuditEvent(user.name, "sign_in", user.name, detail=detail)], now)
    return token


def sign_out(backend: Backend, caller: Caller, token: str) -> None:
    now = backend.database.now()
    with backend.database.write() as transaction:
        auth_tokens.delete_token(transaction, token_hash(token))
        record(transaction, [AuditEvent(caller.name, "sign_out", caller.name)], now)


def own_sessions(backend: Backend, caller: Caller, token: str) -> list[SessionView]:
    now = backend.database.now()
    with backend.database.read() as connection:
        sessions = auth_tokens.live_sessions(connection, now, caller.name)
    return [
        SessionView(
            made_at=it.made_at,
            expires_at=it.expires_at,
            address=it.address,
            is_this_one=it.token_hash == token_hash(token),
        )
        for it in sessions
    ]
