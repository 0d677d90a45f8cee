from contextlib import closing

import pytest

from slotwise.config.documents import secrets_in
from slotwise.config.fields.secrets import SecretRef
from slotwise.config.keys import Key
from slotwise.server.secrets import KnownSecrets
from slotwise.store.db.database import Database, DatabaseDown
from slotwise.store.definitions import SETUP, save_documents
from tests.support.server import command_task


def define(database, revision, **variables):
    """Stores a task for each keyword, with a secret in the variable that the keyword names."""
    edits = {
        Key("task", f"fin/{task}"): name and command_task(env={"KEY": {"secret_env": name}})
        for task, name in variables.items()
    }
    with database.write() as transaction:
        save_documents(transaction, edits, revision)


@pytest.fixture
def known(database, monkeypatch):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    monkeypatch.setenv("ONE", "the first")
    monkeypatch.setenv("TWO", "second")
    known = KnownSecrets(database, "token")
    with database.notifier.listening(SETUP, known.note_edit):
        yield known


def test_a_node_follows_edits_that_another_node_stored(database, known):
    define(database, 1, a="ONE")
    assert known() == {"token", "the first"}
    define(database, 2, a=None, b="TWO")
    assert known() == {"token", "second"}


def test_without_the_database_the_last_known_secrets_are_masked(database, known, monkeypatch):
    def down():
        raise DatabaseDown("It is down.")

    define(database, 1, a="ONE")
    known()
    monkeypatch.setattr(database, "read", down)
    known.note_edit()
    assert known() == {"token", "the first"}


def test_many_secrets_are_not_read_again_for_each_start(database, known, monkeypatch):
    define(database, 1, **{f"t{number}": f"V{number}" for number in range(200)})
    reads = []
    monkeypatch.setattr("slotwise.server.secrets.REREAD_DELAY_PER_SECRET_S", 60.0)
    known()
    monkeypatch.setattr(SecretRef, "read", lambda secret: reads.append(secret.secret_env))
    known()
    define(database, 2, new="TWO")
    known()
    assert reads == ["TWO"]


def test_a_members_parameter_is_not_taken_for_a_secret():
    flow = {"environment": "prod", "flow": "A/B", "parameters": {"secret_file": "/etc/hostname"}}
    assert secrets_in(Key("task", "fin/flow"), flow) == set()


def test_the_databases_password_is_known_however_it_is_given(monkeypatch):
    def down():
        raise DatabaseDown("It is down.")

    monkeypatch.setenv("PGPASSWORD", "in-variable")
    with closing(Database("postgresql://me:a%40b@127.0.0.1/x?sslpassword=in-query")) as database:
        monkeypatch.setattr(database, "read", down)
        assert KnownSecrets(database, "t")() == {"t", "a@b", "a%40b", "in-query", "in-variable"}


def test_a_short_secret_is_masked_for_every_task_only_if_the_settings_name_it(
    database, known, monkeypatch
):
    monkeypatch.setenv("ONE", "prod")
    monkeypatch.setenv("TWO", "1234")
    define(database, 1, a="ONE")
    heartbeat = {"nodes": {"heartbeat": {"secret_env": "TWO"}}}
    with database.write() as transaction:
        save_documents(transaction, {Key("settings", ""): heartbeat}, 2)
    assert known() == {"token", "1234"}
