import io
import json
import zipfile

import pytest
from sqlalchemy import delete, inspect, update

from slotwise.core.model.clock import DAY
from slotwise.core.model.notices import Cause, Notice
from slotwise.store import audit
from slotwise.store.backups import dumping, restoring
from slotwise.store.backups.archive import Archive, BadBackup, open_archive
from slotwise.store.backups.folder import BackupFolder
from slotwise.store.cluster import lease
from slotwise.store.notifications import outbox
from slotwise.store.tables import outbox as outbox_tables
from slotwise.store.tables.coordination import lease as lease_table
from tests.support.installations import back_up, contents, populate, preserved_contents, restore
from tests.support.rig import Rig, extract

MANIFEST = "slotwise-backup.json"


def rewritten(data, member, change):
    """A sound ZIP archive, with one member changed."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(new := io.BytesIO(), "w") as to:
        for name in old.namelist():
            to.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return new.getvalue()


def with_manifest(data, **changes):
    return rewritten(data, MANIFEST, lambda text: json.dumps({**json.loads(text), **changes}))


def zip_of_notes():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("notes.txt", "notes")
    return file.getvalue()


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_backup_of_either_database_restores_into_either(database, new_database, tmp_path, kind):
    rig = populate(database)
    restore(copy := new_database(kind, rig.now), back_up(database, tmp_path))
    assert preserved_contents(copy) == preserved_contents(database)
    restored = contents(copy)
    assert [it for it in restored["audit"] if it["action"] != "restore"] == contents(database)[
        "audit"
    ]
    assert [name for name in dumping.TRANSIENT if restored[name]] == []
    assert restored["installation"][0]["switched_off"] is True
    with copy.read() as connection:
        assert lease.leader(copy, connection) is None


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_no_id_is_given_out_twice_even_if_its_row_is_gone(database, new_database, tmp_path, kind):
    notice = Notice(Cause.FAILED, 0.0, "")
    with database.write() as transaction:
        outbox.add_notices(transaction, [notice] * 5)
        transaction.connection.execute(delete(outbox_tables.notices))
        audit.record(transaction, [audit.AuditEvent("ann", "run", "a/one")] * 3, 0.0)
    restore(copy := new_database(kind), back_up(database, tmp_path))
    with copy.write() as transaction:
        outbox.add_notices(transaction, [notice])
    restored = contents(copy)
    assert [row["id"] for row in restored["notices"]] == [6]
    assert sorted(row["id"] for row in restored["audit"]) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is not a file that `slotwise backup` wrote"),
        (lambda data: b"timezone: UTC\n", "is not a file that"),
        (lambda data: zip_of_notes(), "is not a file that"),
        (lambda data: data[:-1], "is cut short or damaged"),
        (lambda data: data[: len(data) // 2], "is cut short or damaged"),
        (lambda data: with_manifest(data, format=2), "format 2, from a newer Slotwise"),
        (lambda data: with_manifest(data, revision="9999"), "schema 9999.*Upgrade Slotwise"),
        (lambda data: with_manifest(data, tables={}), "does not hold the tables"),
        (
            lambda data: rewritten(data, "tables/runs.jsonl", lambda it: it.replace(b"a", b"b", 1)),
            "the checksum of its runs is wrong",
        ),
    ],
)
def test_a_file_that_cannot_be_restored_whole_is_refused(backup_bytes, damage, cause):
    with pytest.raises(BadBackup, match=cause):
        restoring.check(Archive(io.BytesIO(damage(backup_bytes)), "The file"))


def test_a_changed_byte_is_noticed_unless_it_changes_nothing(backup_bytes):
    whole, refusals = Archive(io.BytesIO(backup_bytes), "").manifest, 0
    places = range(0, len(backup_bytes), 13)
    for at in places:
        data = bytearray(backup_bytes)
        data[at] ^= 1 << at % 8
        try:
            archive = Archive(io.BytesIO(data), "")
            archive.verify()
        except BadBackup:
            refusals += 1
        else:
            assert archive.manifest == whole
    assert refusals > len(places) / 2


def test_data_is_replaced_only_when_asked_and_is_backed_up_first(
    database, original, backup, new_database, tmp_path
):
    rig = Rig(database, original.now())
    rig.apply({"other/task": extract()})
    with database.write() as transaction:
        transaction.connection.execute(update(lease_table).values(last_run_id=5000))
    before, lasting = contents(database), preserved_contents(database)
    with pytest.raises(restoring.NotEmpty, match="already holds a set-up"):
        restore(database, backup)
    assert contents(database) == before

    replaced = restore(database, backup, replace=True).replaced
    assert preserved_contents(database) == preserved_contents(original)
    assert contents(database)["lease"][0]["last_run_id"] == 5000
    with pytest.raises(lease.Deposed):
        lease.renew(database, rig.term)
    restore(undone := new_database(now=rig.now), tmp_path / replaced.path)
    assert preserved_contents(undone) == lasting


def test_a_restore_that_fails_midway_changes_nothing(database, backup_bytes, backup, tmp_path):
    restore(database, backup)
    before = contents(database)
    twice = rewritten(backup_bytes, "tables/usage.jsonl", lambda lines: lines * 2)
    with pytest.raises(BadBackup, match="refused the usage"):
        archive = Archive(io.BytesIO(twice), "The file")
        restoring.restore(database, archive, BackupFolder(tmp_path), "tester", replace=True)
    assert contents(database) == before


def test_a_restore_that_fails_leaves_a_new_database_without_tables(new_database, backup_bytes):
    cut = rewritten(backup_bytes, "tables/usage.jsonl", lambda lines: b"")
    database = new_database()
    with pytest.raises(BadBackup, match="checksum"):
        restoring.restore(
            database, Archive(io.BytesIO(cut), ""), BackupFolder(database.file.parent), ""
        )
    assert inspect(database.engine).get_table_names() == []


def test_unsent_mail_is_dropped_from_a_backup_that_is_over_a_day_old(new_database, backup):
    with open_archive(backup) as archive:
        made_at, tables = archive.manifest.made_at, archive.manifest.tables
    soon, late = new_database(now=made_at + DAY - 1), new_database(now=made_at + DAY + 1)
    assert restore(soon, backup).dropped_messages == 0
    unsent = tables["notices"].rows + tables["messages"].rows
    assert restore(late, backup).dropped_messages == unsent
    for name in ("notices", "addressed_notices", "messages", "digests", "attachments"):
        assert contents(soon)[name] and not contents(late)[name]
