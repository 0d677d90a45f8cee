"""A node that starts before its database waits for it."""

import logging
import threading
from collections.abc import Callable

from slotwise.store.database import Database, DatabaseDown, DatabaseFull

_TRY_EVERY_S = 1.0

log = logging.getLogger(__name__)


class StoppedEarly(Exception):
    """The node was told to stop before it had started."""


class Patience:
    def __init__(self, database: Database, stopping: threading.Event) -> None:
        self._database = database
        self._stopping = stopping
        self.cause: str | None = None  # of the present wait

    def until_done(self, step: Callable[[], object]) -> None:
        while True:
            try:
                step()
            except DatabaseDown as error:
                if self._database.is_sqlite and not isinstance(error, DatabaseFull):
                    raise  # a file that cannot be read does not mend by itself
                if self.cause != str(error):
                    log.warning("Waiting to start. %s", error)
                self.cause = str(error)
            else:
                self.cause = None
                return
            if self._stopping.wait(_TRY_EVERY_S):
                raise StoppedEarly
