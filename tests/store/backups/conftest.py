import pytest

from slotwise.store.db.database import Database
from slotwise.store.schema import migrate
from tests.store.syncs import skip_disk_syncs
from tests.support.installations import back_up, populate


@pytest.fixture
def new_database(tmp_path, request):
    """Makes databases that Slotwise has never used."""
    made = []

    def make(kind="sqlite", now=None):
        if kind == "sqlite":
            made.append(skip_disk_syncs(Database(f"sqlite:///{tmp_path}/new-{len(made)}.db")))
        else:
            made.append(Database(request.getfixturevalue("postgres").new_database()))
        if now:
            made[-1].now = lambda: now
        return made[-1]

    yield make
    for database in made:
        database.close()


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A full SQLite database, which tests only read."""
    database = Database(f"sqlite:///{tmp_path_factory.mktemp('original')}/slotwise.db")
    migrate(skip_disk_syncs(database))
    populate(database)
    yield database
    database.close()


@pytest.fixture(scope="session")
def backup_bytes(original):
    return back_up(original, original.file.parent).read_bytes()


@pytest.fixture
def backup(backup_bytes, tmp_path):
    (tmp_path / "backup.zip").write_bytes(backup_bytes)
    return tmp_path / "backup.zip"
