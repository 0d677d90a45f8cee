"""Finds which revision of the schema a database has, and runs the migrations."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, MetaData, create_engine, func, inspect, select, text

from slotwise.store.db import privileges
from slotwise.store.db.database import Database, DatabaseError, Transaction
from slotwise.store.tables import metadata

MIGRATIONS = Path(__file__).with_name("migrations")
_SCHEMA_LOCK = 0x510771
_VERSION_TABLE = "alembic_version"
_SPARE_VERSION_TABLE = "slotwise_version"  # where another program has the usual name
_ALWAYS_PRESENT = ("lease", "installation")  # tables that every revision has


def known_revisions() -> tuple[str, ...]:
    """The revisions, newest first. Each migration's file name begins with its revision."""
    files = (MIGRATIONS / "versions").glob("[!_]*.py")
    return tuple(sorted((file.stem.partition("_")[0] for file in files), reverse=True))


def revision_of(connection: Connection) -> str | None:
    """The database's revision, or None if Slotwise has never used it. Refuses an unknown one."""
    table, known = _version_table(connection), known_revisions()
    if not inspect(connection).has_table(table):
        return None
    found = ", ".join(connection.scalars(text(f"SELECT version_num FROM {table}")))
    if found in known:
        return found
    if re.fullmatch("[0-9]{4}", found):
        raise DatabaseError(
            f"The database has schema {found}, from a newer Slotwise; this one knows up to "
            f"{known[0]}. Upgrade Slotwise. Nothing was changed."
        )
    raise DatabaseError(
        f"Another program has written to Slotwise's table {table}, which holds "
        f"{found or 'nothing'}. Restore a backup into a database of Slotwise's own, or put back "
        f"the one row that it had, such as {known[0]}. Nothing was changed."
    )


def usable_revision_of(connection: Connection) -> str | None:
    """Like `revision_of`, but also refuses a wrong encoding or missing rights, naming the fix."""
    privileges.require_utf8(connection)
    table = _version_table(connection)
    is_used = inspect(connection).has_table(table)
    privileges.require_table_access(connection, [table, *metadata.tables] if is_used else [])
    return revision_of(connection)


def upgrade(connection: Connection, revision: str | None = None) -> None:
    """Migrate to a revision, by default the newest."""
    revision, found = revision or known_revisions()[0], revision_of(connection)
    if found == revision:
        return
    table = _version_table(connection)
    own = {table, *tables_at(found).tables} if found else set()
    privileges.require_schema_changes(connection, own)
    _require_free_names(connection, set(metadata.tables) - own)
    _run_migrations(connection, revision, table)


def tables_at(revision: str) -> MetaData:
    """The tables that Slotwise has at a revision. Other programs' tables are never included."""
    return metadata if revision == known_revisions()[0] else _former_tables(revision)


def drop_tables(connection: Connection, revision: str) -> None:
    table, own = _version_table(connection), tables_at(revision)
    privileges.require_schema_changes(connection, [table, *own.tables])
    own.drop_all(connection)
    connection.exec_driver_sql(f"DROP TABLE {table}")


@contextmanager
def schema_transaction(database: Database) -> Iterator[Transaction]:
    """A transaction that may alter tables and take long. Only one node at a time has one."""
    with database.reachable(), database.engine.connect() as connection:
        try:
            if database.is_sqlite:
                # SQLite alters a table by copying it, and dropping the old one would cascade.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                extend_idle_timeout(connection)
                connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            yield Transaction(connection)
            connection.commit()
        finally:
            connection.invalidate()  # which rolls back, and keeps it out of the pool


def extend_idle_timeout(connection: Connection) -> None:
    """Let this transaction wait on a disk. PostgreSQL would otherwise soon end it as idle."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1h'")


@cache  # one restore asks several times
def _former_tables(revision: str) -> MetaData:
    former, scratch = MetaData(), create_engine("sqlite://")
    with scratch.begin() as connection:
        _run_migrations(connection, revision, _VERSION_TABLE)
        former.reflect(connection, only=lambda name, _: name != _VERSION_TABLE)
    scratch.dispose()
    return former


def _version_table(connection: Connection) -> str:
    """The name of the table that holds Slotwise's revision.

    If Alembic's usual table exists without Slotwise's tables, it is another program's.
    """
    has = inspect(connection).has_table
    is_taken = has(_VERSION_TABLE) and not all(map(has, _ALWAYS_PRESENT))
    return _SPARE_VERSION_TABLE if is_taken or has(_SPARE_VERSION_TABLE) else _VERSION_TABLE


def _require_free_names(connection: Connection, wanted: set[str]) -> None:
    inspector = inspect(connection)
    schema = inspector.default_schema_name
    names = {*inspector.get_table_names(schema), *inspector.get_view_names(schema)}
    if taken := ", ".join(sorted(names & wanted)):
        raise DatabaseError(
            f"Another program's tables have names that Slotwise needs: {taken}. Set SLOTWISE_DB "
            "to a database of Slotwise's own. Nothing was changed."
        )


def _run_migrations(connection: Connection, revision: str, version_table: str) -> None:
    from alembic import command  # large, and most starts have nothing to upgrade
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    config.attributes.update(connection=connection, version_table=version_table)
    command.upgrade(config, revision)
