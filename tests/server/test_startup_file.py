"""A real server whose set-up is edited both in its start-up file and through the API."""

from collections import Counter
from contextlib import ExitStack, closing

import pytest

from slotwise.config.keys import SETTINGS, Key
from slotwise.store.db.database import Database
from slotwise.store.definitions import load_documents
from tests.support.installations import contents, go_back_to
from tests.support.server import in_process
from tests.support.two_editors import TwoEditors
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

FILE = """\
environments:
  etl: {type: local, slots: 4}
sites:
  fin:
    tasks:
      load: {environment: etl, command: load, timeout: 10m, env: {PIN: "1234"}}
      spare: {environment: etl, command: spare}
"""


class Installation:
    def __init__(self, folder):
        self.file, self.home, self._stack = folder / "setup.yaml", folder / "home", ExitStack()

    def restart(self, text, node="a", overwrite=False):
        self.close()
        self.file.write_text(text)
        node = in_process(self.home, node=node, file=self.file, overwrite=overwrite)
        self.server = self._stack.enter_context(node)
        return bool(self.conflicts())

    def apply(self, text, overwrite=False):
        self.file.write_text(text)
        reply = self.server.request("POST", "/setup", content=text, params={"overwrite": overwrite})
        assert reply.status_code in (200, 409), reply.text
        return reply.status_code == 409

    def save(self, key, body):
        path = "/settings" if key == SETTINGS else f"/{key.section}s/{key.name}"
        version = self.server.request("GET", path).headers.get("ETag")
        headers = {"Authorization": f"Bearer {self.server.folder.read('token')}"}
        headers |= {"If-Match": version} if version else {}
        reply = self.server.request("PUT" if body else "DELETE", path, headers, json=body)
        assert reply.status_code == 200, reply.text

    def change(self, path, **values):
        section, _, name = path.partition("s/")
        self.save(Key(section, name), self.server.get(f"/{path}") | values)

    def rename(self, old, new):
        self.server.post(f"/tasks/{old.name}/rename", name=new.name.partition("/")[2])

    def documents(self):
        with self.server.backend.database.read() as connection:
            return load_documents(connection)

    def conflicts(self):
        return self.server.get("/setup/differences")["conflicts"]

    def close(self):
        self._stack.close()


@pytest.fixture
def installation(tmp_path):
    installation = Installation(tmp_path)
    yield installation
    installation.close()


@pytest.mark.parametrize("seed", [1, 2])
def test_each_edit_is_in_force_or_reported_as_a_conflict(installation, seed):
    editors = TwoEditors(installation, seed)
    editors.run(60)
    assert editors.seen >= Counter(merge=1, conflict=1)


@pytest.mark.parametrize(("text", "node"), [(f"{FILE}# a comment", "a"), (FILE, "b")])
def test_a_restart_undoes_no_edit(installation, text, node):
    installation.restart(FILE)
    installation.change("tasks/fin/load", enabled=False)
    installation.change("environments/etl", slots=2)
    installation.server.request("DELETE", "/tasks/fin/spare")
    edited = installation.documents()
    assert not installation.restart(text, node)
    assert installation.documents() == edited
    found = installation.server.get("/setup/differences")["differences"]
    assert [(it["kind"], it["name"], it["field"], it["edited_by"]) for it in found] == [
        ("changed", "etl", "slots", "command line"),
        ("changed", "fin/load", "enabled", "command line"),
        ("deleted", "fin/spare", "", "command line"),
    ]


def test_a_stale_file_does_not_undo_one_that_was_applied_from_elsewhere(installation):
    installation.restart(FILE)
    installation.server.apply(FILE.replace("10m", "20m"))
    installation.restart(f"{FILE}# a comment", "b")
    assert installation.server.get("/tasks/fin/load")["timeout"] == "20m"


def test_a_file_that_was_applied_and_then_put_back_counts_as_changed(installation):
    installation.restart(FILE)
    installation.apply(FILE.replace("10m", "20m"))
    installation.restart(FILE)
    assert installation.server.get("/tasks/fin/load")["timeout"] == "10m"


def test_the_conflicts_follow_the_edits_that_settle_them(installation):
    installation.restart(FILE)
    installation.change("tasks/fin/load", timeout="90m")
    installation.restart(FILE.replace("10m", "20m"))
    installation.change("tasks/fin/load", timeout="30m")
    assert [(it["in_file"], it["stored"]) for it in installation.conflicts()] == [("20m", "30m")]

    installation.change("tasks/fin/load", timeout="20m")
    page = installation.server.as_user("ann", admin=True).get("/admin/file").text
    assert installation.conflicts() == []
    assert "The start-up file of node a no longer has a conflict, but it is not applied" in page


def test_a_conflict_starts_on_what_is_stored_and_tells_the_admins_once(installation, caplog):
    installation.restart(FILE)
    installation.change("tasks/fin/load", env={"PIN": "5678"})
    edited, text = installation.documents(), FILE.replace("1234", "9012").replace("10m", "20m")
    assert installation.restart(text)
    assert installation.documents() == edited
    [conflict] = installation.conflicts()
    assert (conflict["stored"], conflict["in_file"]) == ("5678", "9012")

    admin = installation.server.as_user("ann", admin=True)
    member = installation.server.as_user("bob", fin="member")
    assert "The set-up file was not applied" in admin.get("/").text
    assert "The set-up file was not applied" not in member.get("/").text
    assert all(it in admin.get("/admin/file").text for it in ("5678", "9012", "Variables: PIN"))

    def messages():
        return [it for it in caplog.messages if "The set-up file was not applied" in it]

    [message] = eventually(messages)
    assert "fin/load env.PIN (by command line)" in message
    assert "5678" not in caplog.text and "9012" not in caplog.text
    assert installation.restart(text)
    tables = contents(installation.server.backend.database)
    assert (tables["notices"], tables["addressed_notices"], messages()) == ([], [], [message])

    assert not installation.restart(text, overwrite=True)
    assert installation.server.get("/tasks/fin/load")["env"] == {"PIN": "9012"}


def test_applying_the_mended_file_takes_the_warning_down(installation):
    installation.restart(FILE)
    installation.change("tasks/fin/load", timeout="30m")
    assert installation.restart(FILE.replace("10m", "20m"))
    installation.server.apply(FILE)
    assert installation.conflicts()
    assert not installation.apply(FILE.replace("10m", "30m"))
    assert installation.conflicts() == []


def upgrade(installation):
    """Stop, and forget all that only this version stores."""
    installation.close()
    with closing(Database(f"sqlite:///{installation.home / 'slotwise.db'}")) as database:
        go_back_to(database, "0003")


def test_after_an_upgrade_an_unchanged_file_is_taken_as_the_earlier_one(installation):
    installation.restart(FILE)
    installation.change("tasks/fin/load", enabled=False)
    installation.server.request("DELETE", "/tasks/fin/spare")
    upgrade(installation)
    assert not installation.restart(FILE)
    assert not installation.restart(FILE.replace("10m", "20m"), "b")
    load = installation.server.get("/tasks/fin/load")
    assert (load["enabled"], load["timeout"]) == (False, "20m")
    assert installation.server.request("GET", "/tasks/fin/spare").status_code == 404


def test_after_an_upgrade_a_changed_file_conflicts_only_where_others_edited(installation):
    installation.restart(FILE)
    installation.change("tasks/fin/load", timeout=None)
    installation.server.request("DELETE", "/tasks/fin/spare")
    upgrade(installation)
    assert installation.restart(FILE.replace("slots: 4", "slots: 8"))
    assert [(it["name"], it["field"], it["edited_by"]) for it in installation.conflicts()] == [
        ("fin/load", "timeout", "command line"),
        ("fin/spare", "", "command line"),
    ]


def test_a_form_says_when_its_thing_came_from_a_file_and_only_an_admin_learns_which(installation):
    installation.restart(FILE)
    installation.save(Key("task", "fin/own"), {"environment": "etl", "command": "own"})
    installation.rename(Key("task", "fin/load"), Key("task", "fin/fetch"))
    admin = installation.server.as_user("ann", admin=True)
    for path in ("/tasks/fin/fetch/edit", "/admin/environments/etl/edit"):
        assert f"comes from the file <code>{installation.file}" in admin.get(path).text
    assert "This comes from" not in admin.get("/tasks/fin/own/edit").text
    page = installation.server.as_user("bob", fin="manager").get("/tasks/fin/fetch/edit").text
    assert "This comes from a set-up file" in page and "setup.yaml" not in page


def test_after_an_upgrade_a_stale_start_up_file_is_not_the_base_of_another_file(installation):
    newer = FILE.replace("10m", "20m")
    installation.restart(FILE)
    installation.server.apply(newer)
    installation.change("tasks/fin/load", timeout="10m")
    upgrade(installation)
    installation.restart(FILE)
    assert installation.server.request("POST", "/setup", content=newer).status_code == 409


def test_a_conflict_names_who_deleted_what_the_file_needs_and_who_edited_before_a_rename(
    installation,
):
    installation.restart(f"{FILE}schedules: {{nightly: {{daily: 05:00}}}}")
    server, text = installation.server, installation.file.read_text()
    server.as_client("bob", "admin").request("DELETE", "/schedules/nightly")
    installation.change("tasks/fin/spare", retries=1)
    for old, new in (("spare", "b"), ("b", "c")):
        server.as_client(f"ann {new}", "admin").post(f"/tasks/fin/{old}/rename", name=new)
    reply = server.request("POST", "/setup", content=text.replace("10m", "10m, schedule: nightly"))
    assert 'unknown schedule "nightly". It was deleted by bob' in reply.json()["error"]["message"]
    found = server.get("/setup/differences", site="fin")["differences"]
    assert [(it["field"], it["edited_by"]) for it in found] == [
        ("name", "ann c"),
        ("retries", "command line"),
    ]


@pytest.mark.parametrize("prune", [False, True])
def test_applying_an_export_undoes_no_edit_that_was_made_since(installation, prune):
    installation.restart(FILE)
    for name in ("gone", "old", "own"):
        installation.save(Key("task", f"fin/{name}"), {"environment": "etl", "command": name})
    installation.change("tasks/fin/load", enabled=False)
    installation.rename(Key("task", "fin/spare"), Key("task", "fin/second"))
    exported = installation.server.request("GET", "/setup").text

    installation.change("tasks/fin/load", enabled=True)
    installation.change("tasks/fin/own", retries=1)
    installation.save(Key("task", "fin/gone"), None)
    installation.rename(Key("task", "fin/old"), Key("task", "fin/new"))
    installation.rename(Key("task", "fin/second"), Key("task", "fin/third"))
    installation.server.request("GET", "/setup")
    expected = installation.documents()
    expected[Key("task", "fin/own")]["command"] = "edited in git"
    installation.server.apply(
        exported.replace("command: own", "command: edited in git"), prune=prune
    )
    assert installation.documents() == expected
