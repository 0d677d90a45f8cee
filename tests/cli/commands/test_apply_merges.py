"""`apply`, on a set-up that is also edited through the API."""

import re

import pytest

FILE = """\
environments:
  etl: {type: local, slots: 4}
sites:
  fin:
    tasks:
      load: {environment: etl, command: "true", timeout: 10m}
"""


@pytest.fixture
def file(tmp_path, slotwise, server):
    path = tmp_path / "setup.yaml"
    path.write_text(FILE)
    slotwise("apply", path)
    return path


def edit_as_ann(server, **values):
    ann = server.as_client("ann", "admin")
    read = ann.request("GET", "/tasks/fin/load")
    headers = {"Authorization": f"Bearer {ann.token}", "If-Match": read.headers["ETag"]}
    assert ann.request("PUT", "/tasks/fin/load", headers, json=read.json() | values).is_success


def test_a_conflict_shows_both_values_and_the_editor_until_the_file_is_let_win(
    slotwise, server, file
):
    edit_as_ann(server, timeout="30m")
    file.write_text(FILE.replace("10m", "20m").replace("slots: 4", "slots: 8"))
    refusal = slotwise("apply", file)
    assert refusal.code == 2
    assert re.search(
        r'setup.yaml: line 6: sites.fin.tasks.load.timeout: the file says "20m", '
        r'but it was set to "30m" by ann on [-\d :]+ UTC',
        refusal.err,
    )
    assert "--overwrite" in refusal.err
    assert server.get("/environments/etl")["slots"] == 4
    assert slotwise("apply", file, "--overwrite").out.endswith("Applied: 2 changed.\n")
    assert server.get("/tasks/fin/load")["timeout"] == "20m"


def test_exit_code_tells_of_a_change_or_of_a_kept_edit(slotwise, server, file):
    check = "apply", file, "--dry-run", "--exit-code"
    assert slotwise(*check).code == 0
    file.write_text(FILE.replace("10m", "20m"))
    assert slotwise(*check).code == 1
    slotwise("apply", file)
    edit_as_ann(server, enabled=False)
    result = slotwise(*check)
    assert result.code == slotwise(*check, "--json").code == 1
    assert "= task fin/load: enabled: the file leaves it out, but it was set to false" in result.out
    assert slotwise("apply", file, "--json").json == []
    assert slotwise("apply", file, "--exit-code").code == 2


def test_renamed_from_keeps_the_runs_and_the_pause(slotwise, server, file):
    [run] = server.post("/triggers", names=["fin/load"])
    server.result(run)
    slotwise("pause", "fin/load")
    file.write_text(FILE.replace("load: {", "fetch: {renamed_from: load, "))
    assert "~ task fin/fetch (renamed from fin/load)" in slotwise("apply", file, "--prune").out
    assert [(it["name"], it["paused"]) for it in server.get("/tasks")] == [("fin/fetch", True)]
    assert [it["id"] for it in server.get("/runs", name="fin/fetch")] == [run["id"]]
    assert slotwise("apply", file, "--prune").out == "No changes.\n"


def test_a_dry_run_says_a_large_effect(slotwise, server, file):
    slotwise("pause", "fin/load")
    server.post("/triggers", names=["fin/load"])
    file.write_text(FILE.replace("load:", "fetch:"))
    assert "! This cancels 1 waiting run: fin/load." in (
        slotwise("apply", file, "--prune", "--dry-run").out
    )
