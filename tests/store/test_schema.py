import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from slotwise.store import revisions
from slotwise.store.db.database import Database, DatabaseDown, DatabaseError
from slotwise.store.schema import migrate
from slotwise.store.tables import metadata
from tests.support.postgres import free_port


def test_the_migrations_build_the_declared_tables(database):
    migrate(database)
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_schema_newer_than_the_program_is_refused(database):
    with database.write() as transaction:
        transaction.connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(DatabaseError, match="schema 9999, from a newer Slotwise"):
        migrate(database)


@pytest.mark.parametrize("url", ["nonsense", "mysql://u:hunter2@db/x", "sqlite://"])
def test_an_unusable_url_is_refused_without_being_repeated(url):
    with pytest.raises(DatabaseError, match="must look like") as refusal:
        Database(url)
    assert "hunter2" not in str(refusal.value)


def test_an_unreachable_database_is_reported_without_its_password():
    database = Database(f"postgresql://slotwise:hunter2@127.0.0.1:{free_port()}/slotwise")
    with pytest.raises(DatabaseDown, match="refused") as raised:
        migrate(database)
    assert "hunter2" not in str(raised.value)


def test_a_file_that_is_no_database_is_refused_and_left_alone(tmp_path):
    file = tmp_path / "notes.txt"
    file.write_text("not a database " * 100)
    with pytest.raises(DatabaseError, match="not a database"):
        migrate(Database(f"sqlite:///{file}"))
    assert file.read_text() == "not a database " * 100


def test_the_migrations_file_names_give_the_order_that_alembic_follows():
    scripts = ScriptDirectory(revisions.MIGRATIONS).walk_revisions()
    assert revisions.known_revisions() == tuple(script.revision for script in scripts)
