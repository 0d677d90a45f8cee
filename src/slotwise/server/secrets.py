"""Every secret that this node can know of, to be masked in what commands and drivers print."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import quote

from slotwise.config.documents import secrets_in
from slotwise.config.fields.secrets import SOURCE_PREFIX, MissingSecret, SecretRef
from slotwise.config.keys import Body, Key
from slotwise.config.localhost import expand_home
from slotwise.store.db.database import Database, DatabaseDown
from slotwise.store.definitions import documents_with, setup_revision

# The delay grows with their number: a few are reread for nearly every job, and thousands seldom.
REREAD_DELAY_PER_SECRET_S = 0.0005
CHECK_EDITS_EVERY_S = 1.0  # in case the notification of another node's edit is lost
# A task's shorter secret, such as `prod`, is not masked for other tasks: it would garble output.
SHORTEST_SHARED_CHARS = 6

log = logging.getLogger(__name__)


class KnownSecrets:
    """Call this to get the values to mask. It follows edits and rotations, and is thread-safe."""

    def __init__(self, database: Database, token: str) -> None:
        self._database = database
        self._own = frozenset({token, *_passwords_of(database)})
        self._lock = threading.RLock()
        self._revision: int | None = None
        self._by_document: dict[Key, tuple[Body, set[SecretRef]]] = {}
        # The previous value is kept too, since it may still work and still be printed.
        self._values: dict[SecretRef, tuple[str, ...]] = {}
        self._always_masked: set[SecretRef] = set()  # named by something other than a task
        self._all = self._own
        self._read_again_at_s = self._check_edits_at_s = 0.0

    def note_edit(self) -> None:
        """Call this when the set-up changes, so that starts need not each query for edits."""
        self._check_edits_at_s = 0.0

    def __call__(self) -> frozenset[str]:
        with self._lock:  # so that a start waits while another thread loads an edit
            if time.monotonic() >= self._check_edits_at_s:
                self._check_edits_at_s = time.monotonic() + CHECK_EDITS_EVERY_S
                try:
                    self.reload_setup()
                except DatabaseDown as error:
                    self.note_edit()
                    log.debug("Masking the secrets of the set-up as it was last read: %s", error)
            if time.monotonic() >= self._read_again_at_s:
                self._read(list(self._values))
                delay_s = REREAD_DELAY_PER_SECRET_S * len(self._values)
                self._read_again_at_s = time.monotonic() + delay_s
            return self._all

    def reload_setup(self) -> None:
        with self._database.read() as connection:
            revision = setup_revision(connection)
            if revision == self._revision:
                return
            documents = documents_with(connection, SOURCE_PREFIX)
        with self._lock:
            if self._revision is not None and revision <= self._revision:
                return  # another thread has loaded it meanwhile
            found = {key: self._find_secrets(key, body) for key, body in documents.items()}
            if found != self._by_document:
                shared = (secrets for key, (_, secrets) in found.items() if key.section != "task")
                self._always_masked = set().union(*shared)
                self._keep_only(set().union(*(secrets for _, secrets in found.values())))
            self._by_document, self._revision = found, revision

    def _keep_only(self, secrets: set[SecretRef]) -> None:
        for gone in set(self._values) - secrets:
            del self._values[gone]
        added = secrets.difference(self._values)
        self._values |= dict.fromkeys(added, ())
        self._read(added)

    def _find_secrets(self, key: Key, body: Body) -> tuple[Body, set[SecretRef]]:
        known = self._by_document.get(key)
        return known if known and known[0] == body else (body, secrets_in(key, body))

    def _read(self, secrets: Iterable[SecretRef]) -> None:
        for secret in secrets:
            if (value := _value_of(secret)) and (value,) != self._values[secret][:1]:
                self._values[secret] = (value, *self._values[secret][:1])
        self._all = self._own.union(
            value
            for secret, values in self._values.items()
            for value in values
            if len(value) >= SHORTEST_SHARED_CHARS or secret in self._always_masked
        )


def _value_of(secret: SecretRef) -> str | None:
    """Read a secret, or return None if it is not on this node.

    A pipe is not read, since that would block, or take data that is meant for another reader.
    """
    with suppress(MissingSecret, OSError):
        if secret.secret_file is None or expand_home(secret.secret_file).is_file():
            return secret.read()
    return None


def _passwords_of(database: Database) -> Iterator[str]:
    """Yield each password that PostgreSQL's client might use, both plain and URL-encoded."""
    query = database.url.normalized_query
    in_query = (value for name in query if name.endswith("password") for value in query[name])
    for password in filter(None, (database.url.password, os.environ.get("PGPASSWORD"), *in_query)):
        yield from (password, quote(password, safe=""))
