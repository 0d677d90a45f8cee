"""Signing in with a local account, and changing its password."""

import unicodedata

from slotwise.config.errors import config_error
from slotwise.services.access import Caller, Unauthenticated
from slotwise.services.backend import Backend
from slotwise.services.people import passwords, sessions, users
from slotwise.services.people.accounts import AccountTransaction, account_transaction
from slotwise.services.people.sessions import Visitor
from slotwise.services.people.throttle import throttled_sign_in
from slotwise.store.accounts.users import User, find_user

_METHOD = "with a password"
_WRONG_CREDENTIALS = "The name or the password is wrong."


def printable_name(name: str) -> str:
    """Turn whatever was typed into text that is safe to look up."""
    printable = "".join(char if char.isprintable() else "\ufffd" for char in name.strip())
    return unicodedata.normalize("NFC", printable)


def sign_in(backend: Backend, name: str, password: str, visitor: Visitor) -> str:
    """Check the password, and return a session's token."""
    authenticated = _authenticate(backend, printable_name(name), password, visitor)
    with account_transaction(backend) as change:
        return sessions.start_session(
            change.transaction, _reload_user(change, authenticated), visitor, _METHOD, change.now
        )


def change_password(backend: Backend, caller: Caller, old: str, new: str, visitor: Visitor) -> str:
    """Change the caller's password, end all their sessions, and return a new session's token."""
    try:
        authenticated = _authenticate(backend, caller.name, old, visitor)
    except Unauthenticated:
        raise config_error("this is not your present password", at=("current",)) from None
    stored = passwords.hash_password(new, caller.name)
    with account_transaction(backend) as change:
        user = users.store_password(
            change, caller.name, _reload_user(change, authenticated), stored
        )
        return sessions.start_session(change.transaction, user, visitor, _METHOD, change.now)


def _authenticate(backend: Backend, name: str, password: str, visitor: Visitor) -> User:
    with throttled_sign_in(backend, visitor, name, _METHOD):
        with backend.database.read() as connection:
            user = find_user(connection, name)
        if (
            not passwords.verify_password(password, user.password_hash if user else None)
            or user is None
        ):
            raise Unauthenticated(_WRONG_CREDENTIALS)
        return user


def _reload_user(change: AccountTransaction, authenticated: User) -> User:
    """Read the user again, and refuse if the password changed while it was being checked."""
    user = find_user(change.connection, authenticated.name)
    if user is None or user.password_hash != authenticated.password_hash:
        raise Unauthenticated(_WRONG_CREDENTIALS)
    return user
