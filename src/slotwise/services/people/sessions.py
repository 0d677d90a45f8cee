"""A signed-in browser: from its cookie to the caller that it stands for."""

from dataclasses import dataclass, replace

from slotwise.core.clock import DAY, Instant
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people.tokens import new_token, token_hash
from slotwise.services.views import Time, View
from slotwise.store import passes
from slotwise.store.audit import Deed, record
from slotwise.store.database import Transaction
from slotwise.store.names import folded
from slotwise.store.passes import Pass, Purpose
from slotwise.store.users import User, find_user, save_user

SESSION_S = 7 * DAY
KNOWN_BROWSER_S = 180 * DAY


@dataclass(frozen=True, slots=True)
class Visitor:
    address: str
    browser: str  # a random value that the browser keeps, signed in or not

    def mark(self, name: str) -> str:
        return token_hash(f"{self.browser} {folded(name)}")


class SessionView(View):
    made_at: Time
    expires_at: Time
    address: str
    is_this_one: bool


def caller_of(backend: Backend, token: str) -> Caller | None:
    """Roles are read anew for each request, so a change holds at once on every node."""
    now = backend.database.now()
    with backend.database.read() as connection:
        session = passes.find_pass(connection, token_hash(token), [Purpose.SESSION], now)
        user = find_user(connection, session.user_key) if session and session.user_key else None
    return backend.trust().caller(user, now) if user else None


def begin(transaction: Transaction, user: User, visitor: Visitor, how: str, now: Instant) -> str:
    """Saves a user who has just proved who they are, and gives their session's token."""
    token, key = new_token(), folded(user.name)
    save_user(transaction, replace(user, signed_in_at=now))
    for proof, purpose, lasts_s in (
        (token_hash(token), Purpose.SESSION, SESSION_S),
        (visitor.mark(user.name), Purpose.KNOWN_BROWSER, KNOWN_BROWSER_S),
    ):
        new = Pass(proof, purpose, key, now, now + lasts_s, visitor.address)
        passes.save_pass(transaction, new)
    detail = f"{how}, from {visitor.address}"
    record(transaction, [Deed(user.name, "sign_in", user.name, detail=detail)], now)
    return token


def sign_out(backend: Backend, caller: Caller, token: str) -> None:
    now = backend.database.now()
    with backend.database.write() as transaction:
        passes.delete_pass(transaction, token_hash(token))
        record(transaction, [Deed(caller.name, "sign_out", caller.name)], now)


def own_sessions(backend: Backend, caller: Caller, token: str) -> list[SessionView]:
    now = backend.database.now()
    with backend.database.read() as connection:
        sessions = passes.live_sessions(connection, now, caller.name)
    return [
        SessionView(
            made_at=it.made_at,
            expires_at=it.expires_at,
            address=it.address,
            is_this_one=it.token_hash == token_hash(token),
        )
        for it in sessions
    ]
