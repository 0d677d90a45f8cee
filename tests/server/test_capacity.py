import json

import pytest

from slotwise.config.keys import Key
from slotwise.services.access import Caller, Forbidden, Role
from tests.support.editing import add, change, editable_server, stored, submit
from tests.support.server import ServerProcess, site_file

pytestmark = pytest.mark.slow

AZURE = {"type": "local", "platform": "azure", "slots": 500}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("capacity")) as server:
        yield server


def test_the_slots_in_force_and_their_bound_are_shown(server):
    server.apply(site_file("fin", {"t": {"environment": "big", "command": "true"}}, {"big": AZURE}))
    row = next(it for it in server.get("/environments") if it["name"] == "big")
    assert (row["slots"], row["effective_slots"], row["bound"]) == (500, 250, "memory")
    words = "500 given, but only what 2GB holds on azure"
    assert words in ServerProcess(server.folder.path).slotwise("environments").stdout
    admin = server.as_user("root", admin=True)
    assert words in admin.get("/admin/environments").text
    assert "of 250 slots busy (what 2GB holds on azure)" in admin.get("/").text


def test_the_form_takes_memory_in_place_of_slots(server):
    key = add(server, "environment", "small", type="local", slots=2)
    admin, path = server.as_user("root", admin=True), "/admin/environments/small/edit"
    assert "is not a size" in submit(admin, path, {"memory": "8"}).text
    submit(admin, path, {"slots": "", "memory": "8 GiB", "memory_per_job": "512m"})
    assert stored(server, key) == {"type": "local", "memory": "8GB", "memory_per_job": "512MB"}


def test_only_an_admin_makes_a_task_immediate(server):
    add(server, "task", "fin/orders", environment="prod", datasource="Sales/Orders")
    key, path = Key("task", "fin/orders"), "/tasks/fin/orders/edit"
    submit(server.as_user("max", fin="manager"), path, {"immediate": "on"})
    assert "immediate" not in stored(server, key)
    with pytest.raises(Forbidden, match="Only an admin may set `immediate`"):
        change(server, Caller("max", False, {"fin": Role.MANAGER}), key, immediate=True)
    submit(server.as_user("root", admin=True), path, {"immediate": "on"})
    assert stored(server, key)["immediate"] is True


def test_a_server_does_not_start_with_slots_above_the_ceiling(tmp_path):
    file = tmp_path / "setup.yaml"
    file.write_text(json.dumps({"environments": {"big": AZURE | {"slots": 1500}}}))
    result = ServerProcess(tmp_path / "home").slotwise("serve", "--port", "0", file)
    assert result.returncode != 0
    assert "`memory: 3GB`" in " ".join(result.stderr.split())
