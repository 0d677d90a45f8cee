import errno
import os
import stat
import tracemalloc

import pytest
from sqlalchemy import insert, inspect

from slotwise.core.model.refusals import Conflict
from slotwise.store.backups import dumping
from slotwise.store.backups.archive import open_archive
from slotwise.store.backups.folder import BackupFolder, Occasion, atomic_file
from slotwise.store.schema import migrate
from slotwise.store.tables import metadata, work
from tests.support.installations import back_up, contents, populate, preserved_contents, restore


def test_every_table_is_backed_up_or_listed_as_transient(original, backup):
    with open_archive(backup) as archive:
        saved = {name for name, table in archive.manifest.tables.items() if table.rows}
    real = set(inspect(original.engine).get_table_names()) - {"alembic_version"}
    assert real == set(metadata.tables)
    assert real - saved == dumping.TRANSIENT


def test_a_backup_is_of_one_moment_and_holds_no_writer_up(database, new_database, tmp_path):
    rig = populate(database)
    before, last_run_id = preserved_contents(database), rig.runs()[-1].id

    def work_meanwhile():
        rig.trigger("sales/paused")
        return False

    with database.read() as connection:
        made = dumping.back_up(
            connection,
            BackupFolder(tmp_path),
            Occasion.MANUAL,
            rig.now,
            is_stopping=work_meanwhile,
        )
    assert rig.runs()[-1].id > last_run_id + 10
    restore(copy := new_database(now=rig.now), tmp_path / made.path)
    assert preserved_contents(copy) == before
    assert contents(copy)["lease"][0]["last_run_id"] == last_run_id


def test_tables_of_others_in_the_same_database_are_neither_saved_nor_replaced(
    database, backup, tmp_path
):
    restore(database, backup)
    with database.write() as transaction:
        transaction.connection.exec_driver_sql("CREATE TABLE payroll AS SELECT 1 AS salary")
    with open_archive(back_up(database, tmp_path)) as archive:
        assert "payroll" not in archive.manifest.tables
    restore(database, backup, replace=True)
    with database.read() as connection:
        assert connection.exec_driver_sql("SELECT salary FROM payroll").scalar() == 1


def test_memory_does_not_grow_with_the_history(new_database, tmp_path):
    migrate(database := new_database())
    migrate(copy := new_database())  # beforehand, as it is slow while memory is traced
    output = {"site": "a", "attempt_id": "a", "text": "x" * 10_000, "complete": True}
    with database.write() as transaction:
        rows = [{**output, "run_id": n} for n in range(4000)]
        transaction.connection.execute(insert(work.outputs), rows)
    tracemalloc.start()
    try:
        restore(copy, back_up(database, tmp_path))
        _, most_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert most_bytes < 10_000 * len(rows) / 3


def test_the_file_and_its_folder_are_for_their_owner_only(original, tmp_path):
    file = back_up(original, tmp_path / "backups")
    assert [stat.S_IMODE(it.stat().st_mode) for it in (file, file.parent)] == [0o600, 0o700]


def test_a_backup_that_is_given_up_leaves_nothing(original, tmp_path):
    with original.read() as connection, pytest.raises(dumping.Interrupted):
        dumping.back_up(
            connection, BackupFolder(tmp_path), Occasion.MANUAL, 0, is_stopping=lambda: True
        )
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_leaves_the_former_file_as_it_was(tmp_path):
    (path := tmp_path / "backup.zip").write_text("former")
    with pytest.raises(Conflict, match="No space left"), atomic_file(path, overwrite=True) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [it.read_text() for it in tmp_path.iterdir()] == ["former"]


def test_a_file_that_takes_the_name_meanwhile_is_not_overwritten(tmp_path):
    path = tmp_path / "backup.zip"
    with pytest.raises(Conflict, match="exists"), atomic_file(path):
        path.write_text("another's")
    assert [it.read_text() for it in tmp_path.iterdir()] == ["another's"]
