"""Migrations with rows present, tested with a migration that exists only here."""

import pytest
from sqlalchemy import inspect

from slotwise.store import revisions
from slotwise.store.backups.archive import open_archive
from slotwise.store.backups.folder import BackupFolder
from slotwise.store.cluster.presence import lock_file
from slotwise.store.db.database import DatabaseError
from slotwise.store.schema import migrate
from tests.support.installations import add_migration, contents, preserved_contents, restore

# SQLite alters these by copying them, and other tables' rows refer to those of `users`.
ALTER = """
    for name in ("users", "runs"):
        with op.batch_alter_table(name) as table:
            table.add_column(sa.Column("colour", sa.Text()))
        op.execute(f"UPDATE {name} SET colour = 'green'")
        with op.batch_alter_table(name) as table:
            table.alter_column("colour", nullable=False)
"""


@pytest.fixture
def full(database, original, backup):
    database.now = original.now
    restore(database, backup)
    return database


@pytest.fixture
def full_sqlite(new_database, original, backup):
    restore(database := new_database(now=original.now()), backup)
    return database


def colours(database):
    with database.read() as connection:
        return set(connection.exec_driver_sql("SELECT colour FROM runs").scalars())


def revision(database):
    with database.read() as connection:
        return revisions.revision_of(connection)


def test_an_upgrade_keeps_every_row_and_index(full, monkeypatch, tmp_path):
    def indexes():
        found = inspect(full.engine).get_indexes("runs")
        return {it["name"]: list(map(str, it.get("dialect_options", {}).values())) for it in found}

    before = contents(full, {"backups"}), indexes()
    add_migration(monkeypatch, tmp_path, ALTER)
    migrate(full)
    assert (contents(full, {"backups"}), indexes()) == before
    assert colours(full) == {"green"}


def test_an_upgrade_that_fails_changes_nothing(full, monkeypatch, tmp_path):
    before = contents(full), revision(full)
    add_migration(monkeypatch, tmp_path, f"{ALTER}    raise ZeroDivisionError")
    with pytest.raises(ZeroDivisionError):
        migrate(full)
    assert (contents(full), revision(full)) == before
    assert "colour" not in [it["name"] for it in inspect(full.engine).get_columns("runs")]


def test_sqlite_is_backed_up_first_in_a_form_that_the_former_version_restores(
    full_sqlite, new_database, original, monkeypatch, tmp_path
):
    backup_folder, former = BackupFolder(tmp_path / "backups"), revision(full_sqlite)
    with monkeypatch.context() as later:
        add_migration(later, tmp_path, ALTER)
        migrate(full_sqlite, backup_folder)
        migrate(full_sqlite, backup_folder)
    [file] = backup_folder.folder.iterdir()
    with open_archive(file) as archive:
        assert (archive.manifest.revision, "before-upgrade" in file.name) == (former, True)
    restore(copy := new_database(now=original.now()), file)
    assert preserved_contents(copy) == preserved_contents(original)


def test_sqlite_is_not_upgraded_without_a_backup_nor_under_a_server(
    full_sqlite, monkeypatch, tmp_path
):
    former = revision(full_sqlite)
    add_migration(monkeypatch, tmp_path, ALTER)
    (tmp_path / "taken").touch()
    with pytest.raises(DatabaseError, match="must be backed up before it is upgraded"):
        migrate(full_sqlite, BackupFolder(tmp_path / "taken"))
    with lock_file(full_sqlite), pytest.raises(DatabaseError, match="Another Slotwise server"):
        migrate(full_sqlite)
    assert revision(full_sqlite) == former


def test_an_older_backup_goes_through_the_migrations_also_over_an_older_database(
    full, original, backup, monkeypatch, tmp_path
):
    add_migration(monkeypatch, tmp_path, ALTER)
    assert restore(full, backup, replace=True).replaced
    assert (revision(full), colours(full)) == ("later", {"green"})
    assert preserved_contents(full) == preserved_contents(original)
