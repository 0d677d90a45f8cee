"""Pauses as people meet them: on the command line, in the API and on the pages."""

import json
from datetime import datetime, timedelta

import pytest

from tests.support.server import LOCAL, command_task
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

REASON = "<b>Patching</b> [red]"


@pytest.fixture
def server(server):
    fin = {"load": command_task(reads=["erp"], owner="ann"), "other": command_task(owner="bob")}
    file = {
        "environments": {**LOCAL, "spare": LOCAL["etl"]},
        "sources": {"erp": {}},
        "sites": {
            "fin": {"tasks": fin},
            "hr": {"tasks": {"pay": command_task(environment="spare")}},
        },
    }
    server.apply(json.dumps(file))
    return server


def test_a_source_is_paused_listed_and_resumed(slotwise, server):
    paused = slotwise("pause", "--source", "erp", "--until", "2h", "--reason", REASON)
    [run] = server.post("/triggers", names=["fin/load"])
    [row] = slotwise("pauses", "--json").json
    since, until = (datetime.fromisoformat(row[it]) for it in ("since", "until"))
    assert paused.out == f"Paused the source erp until {until:%Y-%m-%d %H:%M:%S} UTC.\n"
    assert timedelta(minutes=119) < until - since <= timedelta(hours=2)
    assert (row["reason"], row["waiting"]) == (REASON, 1)
    assert REASON in slotwise("pauses").out
    assert f"paused by {row['actor']} until" in slotwise("why", run["id"]).out
    assert server.get("/audit")[1]["detail"].endswith(f" UTC\nReason: {REASON}")

    def expected_start():
        return server.get(f"/runs/{run['id']}")["expected_start"]

    assert eventually(expected_start) == row["until"]
    slotwise("pause", "--source", "erp")
    assert expected_start() is None
    assert "no end" in slotwise("pauses").out

    assert slotwise("resume", "--source", "erp").out == "Resumed the source erp.\n"
    assert server.result(run)["succeeded"]
    assert slotwise("pauses").err == "Nothing is paused.\n"


def test_a_bad_pause_is_refused_and_changes_nothing(slotwise, server):
    for options, problem in (
        (("--source", "epr"), "Use one of: erp"),
        (("--site", "fin", "--until", "2020-01-01"), "not in the future"),
        (("--site", "fin", "--until", ""), "empty"),
        (("--site", "fin", "--reason", "x" * 201), "at most 200"),
        (("--site", "fin", "--reason", "a\x1b[2Jb"), "control character"),
    ):
        ended = slotwise("pause", *options)
        assert ended.code == 2 and problem in ended.err
    manager = server.as_client("manager", "manager", ["fin"])
    for path in ("/pause", "/resume"):
        body = {"scope": "source", "names": ["erp"]}
        assert manager.request("POST", path, json=body).status_code == 403
    assert server.get("/pauses") == []


def test_only_those_whose_work_a_pause_covers_read_of_it(server):
    for scope, name in (("source", "erp"), ("environment", "etl"), ("name", "fin/other")):
        server.post("/pause", scope=scope, names=[name], reason=f"Why {name}.")
    ann, hr = server.as_user("ann", fin="member"), server.as_client("hr", "manager", ["hr"])
    for path in ("/pauses", "/tasks/fin/load"):
        page = ann.get(path).text
        assert "Why erp." in page and "Why etl." in page and "Why fin/other." not in page
    assert "/resume" not in ann.get("/pauses").text
    assert hr.get("/pauses") == server.get("/pauses", site="hr") == []
    etl = hr.get("/environments")[0]
    assert (etl["paused"], etl["pause"]["actor"], etl["pause"]["reason"]) == (True, None, None)


def test_the_form_reads_a_time_in_its_zone_and_keeps_what_was_typed(server):
    admin = server.as_user("root", admin=True)
    typed = {"until": "soon", "reason": REASON, "zone": "Asia/Tokyo"}
    refused = admin.post("/sites/fin/pause", data=typed)
    assert refused.status_code == 422
    assert 'id="f-until-error"' in refused.text and "&lt;b&gt;Patching" in refused.text

    admin.post("/sites/fin/pause", data={**typed, "until": "06:00"})
    assert "T21:00:00" in server.get("/pauses")[0]["until"]
    server.post("/triggers", names=["fin/load"])
    for path in ("/", "/pauses", "/sites/fin", "/admin/sites", "/tasks/fin/load"):
        page = admin.get(path).text
        assert "Paused by root until" in page and "&lt;b&gt;Patching" in page
        assert "<b>Patching" not in page
    assert ' 21:00:00+00:00"' in admin.get("/sites/fin/pause").text
    assert admin.post("/sources/erp/pause").headers["location"] == "/sources"
