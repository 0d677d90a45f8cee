"""A node protects its own files and the set-up's secrets from its commands."""

import json
import os
import re
import shlex
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.keepers import is_keeper_alive
from tests.support.server import LOCAL, command_task, in_process, site_file
from tests.support.waiting import eventually

NOWHERE = "http://127.0.0.1:1"
TABLEAU = {"type": "tableau", "url": NOWHERE, "slots": 1}


def trigger(server, name):
    [run] = server.post("/runs", names=[f"fin/{name}"])
    return run


def printed(server, run):
    return "".join(it["text"] for it in server.get(f"/runs/{run['id']}/logs")["outputs"])


def output_of(server, name):
    run = trigger(server, name)
    assert server.result(run)["succeeded"]
    return printed(server, run)


@pytest.mark.parametrize("servers_folder", ["home", "data"])
def test_a_command_that_tidies_its_folder_leaves_the_database_alone(
    tmp_path, monkeypatch, servers_folder
):
    for name in ("home", "data", "tmp"):
        (tmp_path / name).mkdir()
    database = tmp_path / servers_folder / "slotwise.db"
    monkeypatch.chdir(database.parent)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    tidy = "rm -f *.db*; pwd"
    tasks = {
        "default": command_task(tidy),
        "dot": command_task(tidy, cwd="."),
        "tilde": command_task(tidy, cwd="~"),
        "cd": command_task(f"cd; {tidy}"),
    }
    with in_process(tmp_path / "home", f"sqlite:///{database}") as server:
        server.apply(site_file("fin", tasks))
        [folder] = {output_of(server, name) for name in tasks}
    assert (Path(folder.strip()).parent, database.exists()) == (tmp_path / "tmp", True)


def test_the_shipped_unit_gives_commands_a_folder_of_their_own():
    unit = (Path(__file__).parents[2] / "examples" / "slotwise.service").read_text()
    keys = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line)
    [state] = re.findall("(?m)^Environment=SLOTWISE_HOME=(.+)", unit)
    working = Path(keys["WorkingDirectory"])
    assert not working.is_relative_to(state)
    assert working.name in keys["StateDirectory"].split()


def test_every_secret_of_the_setup_is_masked_as_edits_and_files_change(tmp_path, monkeypatch):
    names = ["mail", "chat", "beat", "token", "site", "app", "render", "spark", "task", "driver"]
    (tmp_path / "secrets").mkdir()
    for name in names:
        (tmp_path / "secrets" / name).write_text(f"value-of-{name}\n")
    at = {name: {"secret_file": str(tmp_path / "secrets" / name)} for name in [*names, "later"]}
    monkeypatch.setenv("CHAT_URL", "value-of-chat")
    os.mkfifo(tmp_path / "pipe")
    app = {"client_id": "c", "secret_id": "s", "user": "u", **at["app"]}
    tableau = TABLEAU | {
        "token": {"name": "slotwise", **at["token"]},
        "sites": {"a": {"password": {"user": "u", **at["site"]}}, "b": {"connected_app": app}},
        "render_with": {"password": {"user": "v", **at["render"]}},
    }
    spark = {"type": "spark", "url": NOWHERE, "ui_url": NOWHERE, "slots": 1, "token": at["spark"]}
    unreadable = {
        "A": {"secret_file": str(tmp_path / "on-another-node")},
        "B": {"secret_env": "ON_ANOTHER_NODE"},
        "C": {"secret_file": str(tmp_path / "pipe")},
        "D": {"secret_file": str(tmp_path)},
    }
    tasks = {
        "show": command_task("cat *", cwd=str(tmp_path / "secrets")),
        "other": command_task(env={"KEY": at["task"], **unreadable}),
        "job": {"environment": "big", "spark": "/job.py", "env": {"KEY": at["driver"]}},
    }
    mail = {"host": "127.0.0.1", "from": "a@example.com", "username": "a", "password": at["mail"]}
    setup = {
        "notifications": {"mail": mail, "channels": {"ops": {"secret_env": "CHAT_URL"}}},
        "nodes": {"heartbeat": at["beat"]},
        "environments": {**LOCAL, "prod": tableau, "big": spark},
        "sites": {"fin": {"tasks": tasks}},
    }
    with in_process(tmp_path / "home") as server:
        server.apply(json.dumps(setup))
        assert output_of(server, "show") == "***\n" * len(names)

        (tmp_path / "secrets" / "later").write_text("value-of-later\n")
        tasks["other"]["env"]["NEW"] = at["later"]
        server.apply(json.dumps(setup))
        assert output_of(server, "show") == "***\n" * (len(names) + 1)

        (tmp_path / "secrets" / "mail").rename(tmp_path / "secrets" / "mail.old")
        (tmp_path / "secrets" / "mail").write_text("rotated\n")
        assert output_of(server, "show") == "***\n" * (len(names) + 2)


@pytest.mark.slow
def test_commands_that_a_shutdown_stops_are_retried(new_server, latch, tmp_path):
    once = shlex.quote(str(tmp_path / "once"))
    tasks = {
        "finishes": command_task(latch.command),
        "stopped": command_task(
            f"[ -e {once} ] && exit; touch {once}; echo $$; exec sleep 60",
            retries=1,
            retry_delay="1s",
        ),
    }
    server = new_server().start()
    server.apply(site_file("fin", tasks))
    runs = {name: trigger(server, name) for name in tasks}
    command = psutil.Process(int(eventually(lambda: printed(server, runs["stopped"]))))
    server.stop()
    command.parent().send_signal(signal.SIGTERM)
    command.send_signal(signal.SIGTERM)
    latch.open()
    eventually(lambda: not is_keeper_alive(server.folder.path / "commands"))
    server.start()
    assert [server.result(run)["work"]["status"] for run in runs.values()] == ["succeeded"] * 2


@pytest.mark.slow
def test_a_timeout_holds_while_no_server_runs(new_server):
    server = new_server().start()
    server.apply(site_file("fin", {"long": command_task("echo began; sleep 15", timeout="4s")}))
    run = trigger(server, "long")
    eventually(lambda: printed(server, run))
    server.stop(signal.SIGKILL)
    eventually(lambda: not is_keeper_alive(server.folder.path / "commands"), 30)
    end = server.start().result(run)["work"]
    assert (end["status"], end["reason"]) == ("failed", "timeout")
