"""One-time links: to become the first admin, to choose a password, or simply to sign in."""

from dataclasses import dataclass

from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.refusals import NotFound
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.people import passwords, sessions, users
from slotwise.services.people.accounts import (
    AccountTransaction,
    account_transaction,
    new_token,
    require_user,
    token_hash,
)
from slotwise.services.people.sessions import Visitor
from slotwise.services.sign_in_rules import SignInRules
from slotwise.services.views import Time, View
from slotwise.store.accounts.auth_tokens import (
    AuthToken,
    TokenPurpose,
    delete_token,
    delete_tokens,
    find_token,
    save_token,
)
from slotwise.store.accounts.names import fold_case
from slotwise.store.accounts.users import all_users
from slotwise.store.db.database import Connection

LINK_S = DAY
PATH = "/sign-in/link"
_PURPOSES = (TokenPurpose.FIRST_ADMIN, TokenPurpose.PASSWORD, TokenPurpose.SIGN_IN)


class LinkView(View):
    name: str
    path: str  # below Slotwise's address
    expires_at: Time


@dataclass(frozen=True, slots=True)
class Invitation:
    """What a link is for, and for whom."""

    purpose: TokenPurpose
    name: str  # empty in a link for the first admin


def issue_first_admin_link(backend: Backend) -> str | None:
    """Return a new link that creates the first admin, or None if there is an admin already."""
    rules = backend.sign_in_rules()
    with account_transaction(backend) as change:
        if _has_admin(change.connection, rules):
            return None
        return _issue(change, TokenPurpose.FIRST_ADMIN, None)


def issue_sign_in_link(backend: Backend, name: str) -> str:
    """Return a link that signs in whoever opens it. Show it only on the server's own console."""
    with account_transaction(backend) as change:
        return _issue(change, TokenPurpose.SIGN_IN, change.user(name).name)


def issue_password_link(backend: Backend, caller: Caller, name: str) -> LinkView:
    """Replace the user's link for choosing a password. The old password works until it is used."""
    access.require_admin(caller, "manage users")
    with account_transaction(backend) as change:
        user = change.user(name)
        users.require_local(user)
        delete_tokens(change.transaction, name, TokenPurpose.PASSWORD)
        change.audit(caller.name, "make_link", user.name)
        path = _issue(change, TokenPurpose.PASSWORD, user.name)
        return LinkView(name=user.name, path=path, expires_at=change.now + LINK_S)


def get_invitation(backend: Backend, token: str) -> Invitation:
    """Check a link without using it up, since mail scanners open links too."""
    rules, now = backend.sign_in_rules(), backend.database.now()
    with backend.database.read() as connection:
        return _invitation(connection, rules, token, now)


def sign_in_with_link(backend: Backend, token: str, visitor: Visitor) -> str:
    """Use up a sign-in link, and return a session's token."""
    rules = backend.sign_in_rules()
    with account_transaction(backend) as change:
        user = change.user(_consume(change, rules, token, TokenPurpose.SIGN_IN))
        return sessions.start_session(change.transaction, user, visitor, "with a link", change.now)


def choose_password(backend: Backend, token: str, password: str, visitor: Visitor) -> str:
    """Use up a password link, set the password, and return a session's token."""
    stored = passwords.hash_password(password, get_invitation(backend, token).name)
    rules = backend.sign_in_rules()
    with account_transaction(backend) as change:
        user = change.user(_consume(change, rules, token, TokenPurpose.PASSWORD))
        user = users.store_password(change, user.name, user, stored)
        return sessions.start_session(change.transaction, user, visitor, "with a link", change.now)


def become_first_admin(
    backend: Backend, token: str, name: str, email: str, password: str, visitor: Visitor
) -> str:
    """Use up a first admin's link, create that admin, and return a session's token."""
    get_invitation(backend, token)  # refuse a bad link before the slow hashing
    user = users.build_user(backend, users.NewUser(name, email, admin=True, password=password))
    rules = backend.sign_in_rules()
    with account_transaction(backend) as change:
        _consume(change, rules, token, TokenPurpose.FIRST_ADMIN)
        users.store_new_user(change, user.name, user)
        return sessions.start_session(change.transaction, user, visitor, "with a link", change.now)


def _issue(change: AccountTransaction, purpose: TokenPurpose, name: str | None) -> str:
    token, key = new_token(), name and fold_case(name)
    link = AuthToken(token_hash(token), purpose, key, change.now, change.now + LINK_S)
    save_token(change.transaction, link)
    return f"{PATH}/{token}"


def _invitation(connection: Connection, rules: SignInRules, token: str, now: Instant) -> Invitation:
    link = find_token(connection, token_hash(token), _PURPOSES, now)
    if link is None or (link.purpose == TokenPurpose.FIRST_ADMIN and _has_admin(connection, rules)):
        raise _invalid_link()
    name = require_user(connection, link.user_key).name if link.user_key else ""
    return Invitation(TokenPurpose(link.purpose), name)


def _consume(
    change: AccountTransaction, rules: SignInRules, token: str, purpose: TokenPurpose
) -> str:
    found = _invitation(change.connection, rules, token, change.now)
    if found.purpose is not purpose:
        raise _invalid_link()
    delete_token(change.transaction, token_hash(token))
    return found.name


def _has_admin(connection: Connection, rules: SignInRules) -> bool:
    return any(map(rules.is_admin_user, all_users(connection)))


def _invalid_link() -> NotFound:
    return NotFound(
        "This link has been used, or has expired. Sign in, or ask an admin for another."
    )
