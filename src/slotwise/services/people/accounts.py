"""What changes to users and API clients have in common: one set of names, and the audit log."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from slotwise.config import values
from slotwise.config.errors import quoted, refusal, suggestion
from slotwise.core.clock import Instant
from slotwise.core.refusals import NotFound
from slotwise.services.backend import Backend
from slotwise.store.audit import Deed, record
from slotwise.store.clients import client_called
from slotwise.store.database import Connection, Transaction
from slotwise.store.names import folded
from slotwise.store.users import User, find_user, lock_accounts, users_called

FOLDER_CLIENT = "command line"
SLOTWISE = "slotwise itself"  # the actor of what nobody asked for
NOBODY = "a stranger"


@dataclass(frozen=True, slots=True)
class Changing:
    transaction: Transaction
    now: Instant

    @property
    def connection(self) -> Connection:
        return self.transaction.connection

    def audit(self, actor: str, action: str, subject: str, detail: str = "") -> None:
        record(self.transaction, [Deed(actor, action, subject, None, detail)], self.now)

    def user(self, name: str) -> User:
        return require_user(self.connection, name)


@contextmanager
def changing(backend: Backend) -> Iterator[Changing]:
    """It needs no leader, so access can be mended while nothing else works."""
    now = backend.database.now()
    with backend.database.write() as transaction:
        lock_accounts(transaction)
        yield Changing(transaction, now)


def require_user(connection: Connection, name: str) -> User:
    if user := find_user(connection, name):
        return user
    raise NotFound(f"There is no user {quoted(name)}.")


def checked_name(typed: str) -> str:
    """Nobody may pass in the audit log for one of Slotwise's own actors."""
    name = values.at("name", values.name, typed)
    if not name.isprintable():
        raise refusal("the name holds an invisible character", "Type it again.", at=("name",))
    if folded(name) in (FOLDER_CLIENT, SLOTWISE, NOBODY) or folded(name).startswith("node "):
        raise refusal("Slotwise uses this name itself", "Choose another.", at=("name",))
    return name


def require_free(connection: Connection, name: str, field: str, but_for: str = "") -> None:
    """Tasks are owned by name or address, so whoever shared one would share the tasks."""
    others = [user for user in users_called(connection, name) if user.name != but_for]
    if others:
        raise refusal(f"the user {quoted(others[0].name)} already has this {field}", at=(field,))
    if client := client_called(connection, name):
        raise refusal(f"an API client is already called {quoted(client.name)}", at=(field,))


def require_sites(backend: Backend, sites: Iterable[str], field: str) -> None:
    known = backend.pictures.definitions().setup.sites
    for site in sites:
        if site not in known:
            mend = suggestion(site, sorted(known))
            raise refusal(f"there is no site {quoted(site)}", mend, at=(field,))
