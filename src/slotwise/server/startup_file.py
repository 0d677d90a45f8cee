"""The files that `serve` is given."""

import hashlib
import logging
import threading
from collections.abc import Sequence

from slotwise.config.file.reader import read_files
from slotwise.config.file.source import NamedFile
from slotwise.config.planning import plan
from slotwise.core.model.refusals import Conflict, Unavailable
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup.definitions import apply_at_start
from slotwise.store.db.database import DatabaseDown
from slotwise.store.definitions import last_applied, record_applied

_RETRY_EVERY_S = 0.1

log = logging.getLogger(__name__)


class StartupFile:
    """Applies the file at a node's start, if it has changed since the node last applied it.

    Applying it at every restart would undo the edits made since.
    """

    def __init__(self, files: Sequence[NamedFile], node: str) -> None:
        self._source = read_files(files)
        self._digest = _digest(files)
        self._node = node
        self._is_new = True

    def check(self, backend: Backend) -> None:
        """Check the file against the stored set-up, so that an invalid one starts no work."""
        with backend.database.read() as connection:
            self._is_new = last_applied(connection, self._node) != self._digest
        if self._is_new:
            plan(backend.snapshots.definitions().documents, self._source, prune=False)
        else:
            log.info("The file is unchanged since this node applied it, so it is left alone.")

    def apply(self, backend: Backend, stopping: threading.Event) -> None:
        """Apply the file. This waits for a leader, which may be this node or another."""
        caller = Caller(f"node {self._node}", is_admin=True)
        while self._is_new and not stopping.is_set():
            try:
                changes = apply_at_start(backend, caller, self._source)
                with backend.database.write() as transaction:
                    record_applied(transaction, self._node, self._digest)
            except (Unavailable, Conflict, DatabaseDown) as error:
                log.debug("The file is not applied yet: %s", error)
                stopping.wait(_RETRY_EVERY_S)
            else:
                log.info("Applied the file. Definitions changed: %d.", len(changes))
                return


def _digest(files: Sequence[NamedFile]) -> str:
    """The SHA-256 of one file, or of the digests of several. Moving a file does not change it."""
    digests = sorted(hashlib.sha256(file.data).hexdigest() for file in files)
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )
