"""The versions of the schema, and the way from one to another."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, MetaData, create_engine, func, inspect, select, text

from slotwise.store.database import Database, DatabaseError, Transaction
from slotwise.store.tables import metadata

MIGRATIONS = Path(__file__).with_name("migrations")
_RESHAPING_LOCK = 0x510771
_VERSION_TABLE = "alembic_version"


def known_revisions() -> tuple[str, ...]:
    """Newest first. A migration's file name begins with its revision, and they sort in order."""
    files = (MIGRATIONS / "versions").glob("[!_]*.py")
    return tuple(sorted((file.stem.partition("_")[0] for file in files), reverse=True))


def revision_of(connection: Connection) -> str | None:
    """None if Slotwise has never used the database. One from a newer Slotwise is refused."""
    found, known = None, known_revisions()
    if inspect(connection).has_table(_VERSION_TABLE):
        found = connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}"))
    if found is not None and found not in known:
        raise DatabaseError(
            f"The database has schema {found}, from a newer Slotwise; this one knows up to "
            f"{known[0]}. Upgrade Slotwise. Nothing was changed."
        )
    return found


def upgrade(connection: Connection, revision: str = "head") -> None:
    from alembic import command  # 9 MB, which a start with nothing to upgrade does without
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def tables_at(revision: str) -> MetaData:
    """Slotwise's own tables, and none that merely share a database with them."""
    if revision == known_revisions()[0]:
        return metadata
    former, scratch = MetaData(), create_engine("sqlite://")
    with scratch.begin() as connection:
        upgrade(connection, revision)
        former.reflect(connection, only=lambda name, _: name != _VERSION_TABLE)
    scratch.dispose()
    return former


def drop_tables(connection: Connection, revision: str) -> None:
    tables_at(revision).drop_all(connection)
    connection.exec_driver_sql(f"DROP TABLE {_VERSION_TABLE}")


@contextmanager
def reshaping(database: Database) -> Iterator[Transaction]:
    """A transaction that may alter tables and take long. Nodes that start together take turns."""
    with database.reachable(), database.engine.connect() as connection:
        try:
            if database.is_sqlite:
                # It alters a table by copying it, and dropping the old one would cascade.
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                allow_pauses(connection)
                connection.execute(select(func.pg_advisory_xact_lock(_RESHAPING_LOCK)))
            yield Transaction(connection)
            connection.commit()
        finally:
            connection.invalidate()  # which rolls back, and keeps it out of the pool


def allow_pauses(connection: Connection) -> None:
    """PostgreSQL is told to end an idle transaction soon, but this one waits on a disk."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1h'")
