"""Holds a SQLite database's files open, to notice if they are deleted and to save their data.

SQLite goes on writing to a file that has been deleted or replaced, and says nothing.
"""

import sqlite3
import threading
from contextlib import closing, suppress
from pathlib import Path

_COMPANIONS = ("-wal", "-shm")
_Identity = tuple[int, int, bool]  # the device, the inode, and False if it has been emptied


class HeldFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._identities: dict[Path, _Identity | None] = {}

    @property
    def uri(self) -> str:
        """A URI that opens the file, but never creates it."""
        return f"{self.path.absolute().as_uri()}?mode=rw"

    @property
    def companions(self) -> list[Path]:
        """The files that SQLite keeps beside the database: its write-ahead log and its index."""
        return [Path(f"{self.path.resolve()}{suffix}") for suffix in _COMPANIONS]

    def hold(self) -> None:
        """Open a lasting connection. While it is open, SQLite removes none of the files itself."""
        with self._lock:
            if self._connection:
                return
            connection = sqlite3.connect(
                self.uri, 30, isolation_level=None, check_same_thread=False, uri=True
            )
            try:
                connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
            except sqlite3.Error:
                connection.close()
                raise
            self._connection = connection
            self._identities = {it: _identity(it) for it in (self.path, *self.companions)}

    def is_gone(self) -> bool:
        return any(_identity(path) != held for path, held in self._identities.items())

    def copy_to(self, path: Path) -> None:
        """Copy everything that was committed, even if the files have been deleted or moved."""
        with self._lock, closing(sqlite3.connect(path)) as copy:
            if self._connection is None:
                raise sqlite3.OperationalError("the database is closed")
            self._connection.backup(copy)

    def checkpoint(self) -> None:
        """Write SQLite's log into the database file.

        A file that was moved is then complete, and one put in its place does not get the old log.
        """
        with self._lock, suppress(sqlite3.Error):
            if self._connection:
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close(self) -> None:
        with self._lock:
            self._identities = {}
            if self._connection:
                self._connection.close()
            self._connection = None


def _identity(path: Path) -> _Identity | None:
    try:
        found = path.stat()
    except OSError:
        return None
    # SQLite empties the log now and then, but never the database.
    return found.st_dev, found.st_ino, found.st_size > 0 or path.name.endswith(_COMPANIONS)
