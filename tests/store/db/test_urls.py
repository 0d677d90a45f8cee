from contextlib import closing

import pytest

from slotwise.server.saved_settings import backup_folder_of
from slotwise.server.settings import NodeSettings
from slotwise.server.state_folder import StateFolder
from slotwise.store.db.database import Database, DatabaseDown, DatabaseError
from slotwise.store.schema import migrate
from tests.support.postgres import free_port


def shown(url, tmp_path):
    with closing(Database(url)) as database:
        settings = NodeSettings(StateFolder(tmp_path), url, "127.0.0.1", 0, "test")
        return database.url.password, backup_folder_of(settings, database).settings["SLOTWISE_DB"]


@pytest.mark.parametrize(
    "hosts", ["h1", "h1:5432,h2:5433", "h1,h2", "h1,h2:5433", "[::1]:5432,[::2]", "%2Frun,h2"]
)
@pytest.mark.parametrize(("typed", "password"), [("a%40b", "a@b"), ("a,b/c:1", "a,b/c:1")])
def test_a_url_is_shown_with_its_hosts_and_without_its_password(hosts, typed, password, tmp_path):
    url = f"postgresql://u:{typed}@{hosts}/db?target_session_attrs=read-write"
    assert shown(url, tmp_path) == (password, f"postgresql://u@{hosts}/db")


def test_a_password_among_the_options_is_known_as_the_password(tmp_path):
    url = "postgresql://u@/db?host=h1,h2&port=5433,5433&password=hunter2"
    assert shown(url, tmp_path) == ("hunter2", "postgresql://u@h1:5433,h2:5433/db")


@pytest.mark.parametrize("hosts", ["h1:x,h2:1", "[::1,h2", "hunter2@h1,h2"])
def test_a_bad_list_of_hosts_is_refused_without_being_repeated(hosts):
    with pytest.raises(DatabaseError, match="must look like") as refusal:
        Database(f"postgresql://u:hunter2@{hosts}/db")
    assert "hunter2" not in str(refusal.value)


def test_of_several_hosts_one_that_answers_is_used(postgres):
    url = postgres.new_database().replace("@", f":hunter2@127.0.0.1:{free_port()},")
    with closing(Database(f"{url}?target_session_attrs=read-write")) as database:
        migrate(database)
        with database.read() as connection:
            assert connection.exec_driver_sql("SELECT inet_server_port()").scalar() == postgres.port


def test_several_hosts_that_are_all_down_are_reported_without_the_password():
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{free_port()}"
    with pytest.raises(DatabaseDown, match="refused") as raised:
        migrate(Database(f"postgresql://u:hunter2@{hosts}/db"))
    assert "hunter2" not in str(raised.value)


def test_an_unknown_option_is_named():
    with pytest.raises(DatabaseDown, match="ssl_mode"):
        migrate(Database(f"postgresql://u@127.0.0.1:{free_port()}/db?ssl_mode=require"))


def test_a_tilde_in_a_files_path_is_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Database("sqlite:///~/slotwise.db").file == tmp_path / "slotwise.db"


@pytest.mark.parametrize("rest", ["h1,h2/db?port=5433", "/db?host=h1,h2&port=5433"])
def test_one_port_among_the_options_holds_for_every_host(rest, tmp_path):
    assert shown(f"postgresql://u@{rest}", tmp_path)[1] == "postgresql://u@h1:5433,h2:5433/db"
