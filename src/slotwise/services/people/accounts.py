"""The parts that users and API clients share: unique names, tokens, and audited changes."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from slotwise.config.errors import config_error, quoted, suggestion
from slotwise.config.fields import values
from slotwise.core.model.clock import Instant
from slotwise.core.model.refusals import NotFound
from slotwise.services.backend import Backend
from slotwise.store.accounts.clients import find_client_by_name
from slotwise.store.accounts.names import fold_case
from slotwise.store.accounts.users import (
    User,
    find_user,
    find_users_by_name_or_email,
    lock_accounts,
)
from slotwise.store.audit import SYSTEM_ACTOR, AuditEvent, record
from slotwise.store.db.database import Connection, Transaction
from slotwise.store.definitions import site_names, source_names

FOLDER_CLIENT = "command line"  # the API client that every state folder's token stands for
ANONYMOUS_ACTOR = "a stranger"  # the actor of failed sign-ins


@dataclass(frozen=True, slots=True)
class AccountTransaction:
    """A transaction in which the accounts are locked, with its time for the audit log."""

    transaction: Transaction
    now: Instant

    @property
    def connection(self) -> Connection:
        return self.transaction.connection

    def audit(
        self, actor: str, action: str, subject: str, detail: str = "", sites: Iterable[str] = ()
    ) -> None:
        event = AuditEvent.of_sites(actor, action, subject, sites, detail)
        record(self.transaction, [event], self.now)

    def user(self, name: str) -> User:
        return require_user(self.connection, name)


@contextmanager
def account_transaction(backend: Backend) -> Iterator[AccountTransaction]:
    """Lock the accounts for a change. This needs no leader, so access can be fixed in an outage."""
    now = backend.database.now()
    with backend.database.write() as transaction:
        lock_accounts(transaction)
        yield AccountTransaction(transaction, now)


def require_user(connection: Connection, name: str) -> User:
    if user := find_user(connection, name):
        return user
    raise NotFound(f"There is no user {quoted(name)}.")


def validate_name(typed: str) -> str:
    """Return a valid account name. Names that Slotwise itself uses in the audit log are refused."""
    name = values.read_at("name", values.name, typed)
    if not name.isprintable():
        raise config_error("the name holds an invisible character", "Type it again.", at=("name",))
    folded = fold_case(name)
    if folded in (FOLDER_CLIENT, SYSTEM_ACTOR, ANONYMOUS_ACTOR) or folded.startswith("node "):
        raise config_error("Slotwise uses this name itself", "Choose another.", at=("name",))
    return name


def require_unused(connection: Connection, name: str, field: str, except_user: str = "") -> None:
    """Refuse a name or address that another account has, since both would own the same tasks."""
    others = [
        user for user in find_users_by_name_or_email(connection, name) if user.name != except_user
    ]
    if others:
        raise config_error(
            f"the user {quoted(others[0].name)} already has this {field}", at=(field,)
        )
    if client := find_client_by_name(connection, name):
        raise config_error(f"an API client is already called {quoted(client.name)}", at=(field,))


def require_sites(change: AccountTransaction, sites: Iterable[str], field: str) -> None:
    """Refuse an unknown site. Deleting one locks the accounts too, so no role can slip past it."""
    _require_known("site", sites, site_names(change.connection), field)


def require_sources(change: AccountTransaction, sources: Iterable[str], field: str) -> None:
    """Refuse an unknown source. Deleting one locks the accounts too."""
    _require_known("source", sources, source_names(change.connection), field)


def _require_known(what: str, names: Iterable[str], known: set[str], field: str) -> None:
    for name in names:
        if name not in known:
            hint = suggestion(name, sorted(known))
            raise config_error(f"there is no {what} {quoted(name)}", hint, at=(field,))


def new_token() -> str:
    return f"slotwise_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """Hash a token for storage. It is too random to guess, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
