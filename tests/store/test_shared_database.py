"""A database that another program uses too."""

from contextlib import closing

import pytest
from sqlalchemy import inspect

from slotwise.store.db.database import Database, DatabaseError
from slotwise.store.schema import migrate
from tests.store.syncs import skip_disk_syncs
from tests.support.installations import (
    add_migration,
    back_up,
    populate,
    preserved_contents,
    restore,
)


@pytest.fixture
def empty(database_url):
    with closing(Database(database_url)) as database:
        yield skip_disk_syncs(database)


def execute(database, *statements):
    with database.write() as transaction:
        for statement in statements:
            transaction.connection.exec_driver_sql(statement)


def add_foreign_versions(database, versions):
    rows = [f"INSERT INTO alembic_version VALUES ('{it}')" for it in versions]
    execute(database, "CREATE TABLE alembic_version (version_num TEXT PRIMARY KEY)", *rows)


def versions_in(database):
    with database.read() as connection:
        return sorted(connection.exec_driver_sql("SELECT * FROM alembic_version").scalars())


@pytest.mark.parametrize("theirs", [["ae1027a6acf"], ["0001", "9999"], []], ids=str)
def test_another_programs_version_table_is_left_alone(empty, theirs):
    add_foreign_versions(empty, theirs)
    migrate(empty)
    migrate(empty)
    assert ("runs" in inspect(empty.engine).get_table_names(), versions_in(empty)) == (True, theirs)


def test_another_programs_version_table_survives_an_upgrade_and_a_restore_with_a_revision_of_ours(
    empty, monkeypatch, tmp_path
):
    add_foreign_versions(empty, ["0001"])
    migrate(empty)
    rig = populate(empty)
    empty.now = lambda: rig.now
    before, file = preserved_contents(empty), back_up(empty, tmp_path)
    add_migration(monkeypatch, tmp_path, " op.add_column('runs', sa.Column('x', sa.Text()))")
    migrate(empty)
    assert restore(empty, file, replace=True).replaced
    assert (preserved_contents(empty), versions_in(empty)) == (before, ["0001"])


def test_another_programs_table_with_a_name_of_ours_is_named_and_nothing_is_made(empty):
    execute(empty, "CREATE TABLE users (id INTEGER)")
    with pytest.raises(DatabaseError, match="names that Slotwise needs: users"):
        migrate(empty)
    assert inspect(empty.engine).get_table_names() == ["users"]


def test_another_programs_revision_in_our_table_is_not_a_newer_slotwise(database):
    execute(database, "UPDATE alembic_version SET version_num = 'ae1027a6acf'")
    with pytest.raises(DatabaseError, match="Another program has written"):
        migrate(database)
    assert versions_in(database) == ["ae1027a6acf"]
