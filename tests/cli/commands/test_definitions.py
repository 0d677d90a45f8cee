import subprocess
import sys

import pytest

from tests.support.postgres import free_port

FILE = """
timezone: America/New_York
environments:
  etl:
    type: local
    slots: 4
    limits: {default: {daily_hours: 10}, sites: {hr: {daily_hours: 5}}}
schedules:
  nightly: {daily: 02:30}
sites:
  fin: {tasks: {été: {environment: etl, command: "true", schedule: nightly}}}
  hr: {tasks: {pay: {environment: etl, command: "true"}}}
"""


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "slotwise.yaml"
    path.write_text(FILE, encoding="utf-8")
    return path


def test_apply_shows_the_difference_and_an_export_applies_with_none(slotwise, server, file):
    assert "+ task fin/été" in slotwise("apply", file, "--dry-run").out
    assert slotwise("tasks", "--json").json == []
    assert slotwise("apply", file).out.endswith("Applied: 7 added.\n")
    assert [bool(task["next_firing_at"]) for task in slotwise("tasks", "--json").json] == [1, 0]
    assert slotwise("tasks", "--stale", "--json").json == []

    file.write_text(FILE.replace("daily_hours: 10", "daily_hours: 20"), encoding="utf-8")
    assert slotwise("apply", file).out.splitlines()[:3] == [
        "~ environment etl",
        "    limits.default.daily_hours: 10 -> 20",
        "    Sites that inherit the default: fin",
    ]
    assert [row["daily_hours"] for row in slotwise("usage", "--json").json] == [20, 5]
    assert slotwise("environments", "--json").json[0]["effective_slots"] == 4

    file.write_text(slotwise("export").out, encoding="utf-8")
    assert slotwise("apply", file, "--prune").out == "No changes.\n"

    file.write_text(FILE.rpartition("  hr:")[0], encoding="utf-8")
    assert "- task hr/pay" not in slotwise("apply", file).out
    assert "- task hr/pay" in slotwise("apply", file, "--prune").out

    file.write_text(FILE.replace("schedule: nightly", "schedule: nighty"), encoding="utf-8")
    refused = slotwise("apply", file)
    assert refused.code == 2
    assert refused.err.startswith(f"{file}: line 11: ")


def test_next_needs_no_server_and_knows_a_clock_change(slotwise, file):
    arguments = ("--config", file, "--after", "2027-03-14T00:00Z", "--count", 2)
    firings = slotwise("next", "nightly", *arguments, "--json").json
    assert firings == ["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"]
    assert "Sun 2027-03-14 03:00:00 EDT" in slotwise("next", "nightly", *arguments).out
    assert 'Did you mean "nightly"?' in slotwise("next", "nighty", *arguments).err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["runs"], 3, "No Slotwise server is running"),
        (["apply", "missing.yaml"], 2, "missing.yaml cannot be read"),
        (["runs", "--since", "soon"], 2, "how long ago"),
        (["run", "a/b", "--timeout", "long"], 2, "not a duration"),
        (["pause"], 2, "Say what to pause"),
        (["pause", "a/b", "--site", "a"], 2, "Say what to pause"),
        (["serve", "--host", ""], 2, "--host is empty"),
    ],
)
def test_an_expected_error_is_a_message(slotwise, arguments, code, message):
    ended = slotwise(*arguments)
    assert (ended.code, ended.out) == (code, "")
    assert message in ended.err


def test_the_server_is_found_past_a_proxy_and_by_url_and_token(slotwise, server, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert slotwise("runs", "--json").json == []
    assert "no admins to send to" in slotwise("notify", "test").err

    monkeypatch.setenv("SLOTWISE_HOME", str(server.folder.path / "elsewhere"))
    monkeypatch.setenv("SLOTWISE_URL", f"{server.folder.read('url')}/")
    assert "Set SLOTWISE_TOKEN" in slotwise("runs").err
    monkeypatch.setenv("SLOTWISE_TOKEN", "wrong")
    assert slotwise("runs").code == 2
    monkeypatch.setenv("SLOTWISE_TOKEN", server.folder.read("token"))
    assert slotwise("runs", "--json").json == []
    monkeypatch.setenv("SLOTWISE_URL", "127.0.0.1:8640")
    assert "SLOTWISE_URL must look like" in slotwise("runs").err


def test_the_command_line_imports_nothing_slow_until_a_command_needs_it():
    script = "import sys, slotwise.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "slotwise.cli.commands.serve" in loaded
    assert not {"sqlalchemy", "fastapi", "pydantic", "httpx", "uvicorn", "yaml"} & set(loaded)
