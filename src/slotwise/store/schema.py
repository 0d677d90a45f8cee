"""Brings a database to the schema that this program knows."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, select

from slotwise.store.database import Database, DatabaseError

_MIGRATING_LOCK = 0x510771


def migrate(database: Database) -> None:
    """Create or upgrade the schema, in one transaction. One from a newer Slotwise is refused."""
    config = Config()
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    with database.write() as transaction:
        connection = transaction.connection
        if not database.is_sqlite:  # nodes may start together
            connection.execute(select(func.pg_advisory_xact_lock(_MIGRATING_LOCK)))
        found = schema_version(connection)
        if found is not None and found not in known:
            raise DatabaseError(
                f"The database has schema {found}, from a newer Slotwise; this one knows up to "
                f"{known[0]}. Upgrade Slotwise. Nothing was changed."
            )
        if found != known[0]:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def schema_version(connection: Connection) -> str | None:
    return MigrationContext.configure(connection).get_current_revision()
