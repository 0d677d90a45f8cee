"""Rename in the pages and the API, on a server that runs real commands."""

import re

import pytest

from slotwise.config.keys import Key
from slotwise.core.model.refusals import NotFound
from slotwise.services.access import Caller, Role
from slotwise.services.setup import editing, renaming
from tests.support.editing import ADMIN, EditorForm, add, editable_server, stored, submit
from tests.support.server import Latch, command_task

ANN = Caller("ann", roles={"fin": Role.MEMBER})
BOB = Caller("bob", roles={"fin": Role.MEMBER})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("renaming")) as server:
        yield server


@pytest.fixture(scope="module")
def root(server):
    return server.as_user("root", admin=True)


def rename(server, key, name, caller=ADMIN):
    return renaming.rename(server.backend, caller, key, name)


def test_a_running_command_ends_under_its_new_name_and_both_names_are_audited(server, tmp_path):
    latch = Latch(tmp_path)
    add(server, "task", "fin/load", **command_task(latch.command))
    [run] = server.post("/runs", names=["fin/load"])
    [change] = server.post("/tasks/fin/load/rename", name=" ledger ")
    assert (change["action"], change["name"], change["renamed_from"], change["fields"]) == (
        "change",
        "fin/ledger",
        "fin/load",
        [],
    )
    latch.open()
    ended = server.result(run)["work"]
    assert (ended["name"], ended["status"]) == ("fin/ledger", "succeeded")
    for name in ("fin/load", "fin/ledger"):
        assert server.get("/audit", subject=name)[0]["action"] == "rename_task"


def test_every_chain_follows_and_a_member_learns_only_of_their_own(server):
    task = add(server, "task", "fin/t", **command_task(owner="ann"))
    add(server, "task", "fin/t2", **command_task())
    add(server, "task", "hr/t", **command_task())
    steps = ["t", ["t2", "t"], {"task": "t", "stop_on_failure": False}]
    own = add(server, "chain", "fin/anns", steps=["t"], owner="ann")
    hidden = add(server, "chain", "fin/bobs", steps=steps, owner="bob", description="t")
    elsewhere = add(server, "chain", "hr/c", steps=["t"])
    assert [change.name for change in rename(server, task, "u", ANN)] == ["fin/u", own.name]
    assert stored(server, hidden) == {
        "owner": "bob",
        "description": "t",
        "steps": ["u", ["t2", "u"], {"task": "u", "stop_on_failure": False}],
    }
    assert stored(server, elsewhere) == {"steps": ["t"]}
    with pytest.raises(NotFound, match="There is no task"):
        rename(server, task, "v", BOB)


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [("", 422, "empty"), ("a*", 422, "cannot hold"), ("taken", 409, "is taken")],
)
def test_a_name_that_cannot_be_had_is_refused_beside_its_field(server, root, name, status, message):
    add(server, "task", f"fin/keeps-{status}-{len(name)}", **command_task())
    if name == "taken":
        add(server, "chain", "fin/taken", steps=[f"keeps-{status}-{len(name)}"])
    page = submit(root, f"/tasks/fin/keeps-{status}-{len(name)}/rename", {"name": name})
    form = EditorForm(page.text)
    assert (page.status_code, form.invalid, form.values["name"]) == (status, {"name"}, [name])
    assert message in page.text


def test_pages_that_were_open_during_a_rename_say_so_or_follow(server, root):
    add(server, "task", "fin/old", **command_task())
    editor = EditorForm(root.get("/tasks/fin/old/edit").text).values
    second = EditorForm(root.get("/tasks/fin/old/rename").text).values
    done = submit(root, "/tasks/fin/old/rename", {"name": "new"})
    assert done.headers["location"] == "/tasks/fin/new"
    for verb, typed in (("rename", second | {"name": "other"}), ("delete", {})):
        refused = root.post(f"/tasks/fin/old/{verb}", data=typed)
        assert (refused.status_code, "fin/old was renamed to fin/new" in refused.text) == (
            404,
            True,
        )

    conflict = root.post("/tasks/fin/old/edit", data=editor | {"description": "typed"})
    assert (conflict.status_code, "Edit fin/new" in conflict.text) == (409, True)
    assert re.search(r">Name</th>.*>fin/old<.*>fin/new<", conflict.text)
    root.post("/tasks/fin/old/edit", data=EditorForm(conflict.text).values)
    assert stored(server, Key("task", "fin/new"))["description"] == "typed"


def test_a_former_name_leads_on_until_it_or_its_task_has_another_bearer(server):
    def leads_to(name):
        return renaming.renamed_to(server.backend, ADMIN, name)

    rename(server, add(server, "task", "fin/one", **command_task()), "two")
    rename(server, Key("task", "fin/two"), "three")
    assert (leads_to("fin/one"), leads_to("fin/two")) == ("fin/three", "fin/three")
    editing.delete_document(server.backend, ADMIN, add(server, "task", "fin/one", **command_task()))
    assert (leads_to("fin/one"), leads_to("fin/two")) == (None, "fin/three")
    editing.delete_document(server.backend, ADMIN, Key("task", "fin/three"))
    add(server, "task", "fin/three", **command_task())
    assert leads_to("fin/two") is None
