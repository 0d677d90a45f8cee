"""Makes the tests' many short-lived databases cheap to create and to use."""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from sqlalchemy import Engine, Pool, event
from sqlalchemy.util import LRUCache

from slotwise.store.db.database import Database
from slotwise.store.schema import migrate


def create_migrated_sqlite(file):
    """Create a database with its tables, and return its URL. Copying is quicker than migrating."""
    file.touch(mode=0o600)
    file.write_bytes(_migrated_sqlite())
    return f"sqlite:///{file}"


@cache
def _migrated_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "slotwise.db")
        with closing(Database(f"sqlite:///{file}")) as database:
            migrate(database)
        return file.read_bytes()


def turn_off_sqlite_fsync():
    """Stop this process's commits from waiting for the disk. Only a power cut could tell."""

    @event.listens_for(Pool, "checkout")  # since the store turns it on at "connect"
    def turn_off(connection, record, _proxy):
        if isinstance(connection, sqlite3.Connection) and "no_fsync" not in record.info:
            record.info["no_fsync"] = True
            connection.execute("PRAGMA synchronous = OFF")


def share_compiled_statements():
    """Compile each statement once for this process, rather than once for each test's engine."""
    statements = _StatementCache(capacity=2000)

    @event.listens_for(Engine, "engine_connect")
    def share(connection):
        connection.execution_options(compiled_cache=statements)


class _StatementCache(LRUCache):
    """SQLAlchemy's keys begin with the engine's own dialect object. These use its name instead."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, statement):
        super().__setitem__((key[0].name, *key[1:]), statement)
