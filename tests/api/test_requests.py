import http.client
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
from sqlalchemy import select

from slotwise.api import middleware
from slotwise.server import application
from slotwise.store.tables.work import audit
from tests.support.server import command_task, site_file


def connect(server):
    return closing(
        http.client.HTTPConnection(urlsplit(server.folder.read("url")).netloc, timeout=60)
    )


def bearer(server):
    return {"Authorization": f"Bearer {server.folder.read('token')}"}


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", f"/runs/{2**63}", None, 422),
        ("GET", f"/runs/{2**63 - 1}", None, 404),
        ("GET", "/runs/-1/logs", None, 422),
        ("GET", "/runs/1/result?wait=nan", None, 422),
        ("GET", "/runs?site=%00", None, 422),
        ("GET", "/runs?status=done", None, 422),
        ("GET", "/runs?stauts=failed", None, 422),
        ("GET", "/runs?since=soon", None, 422),
        ("GET", f"/runs?before={2**64}", None, 422),
        ("GET", "/runs?limit=0", None, 422),
        ("GET", "/tasks?environment=nowhere", None, 404),
        ("GET", "/runs/", None, 404),
        ("DELETE", "/runs", None, 405),
        ("POST", "/runs", b"{", 422),
        ("POST", "/runs", b"\xff\xfe\xfd", 400),
        ("POST", "/runs", b'{"names": []}', 422),
        ("POST", "/runs", rb'{"names": ["\u0000"]}', 422),
        ("POST", "/runs", rb'{"names": ["\ud800"]}', 422),
        ("POST", "/runs", rb'{"names": ["fin/bob"], "\ud800": 1}', 422),
        ("POST", "/runs", b'{"names": ["[*(a"]}', 404),
        pytest.param("POST", "/runs", b"[" * 100_000, 400, id="deep"),
        ("POST", "/triggers", b'{"names": ["fin/bob"], "key": ""}', 422),
        ("POST", "/setup", b"\x00\xff", 422),
        ("POST", "/setup", b"timezone: !<%ed%a0%80> UTC", 422),
        ("POST", "/setup", b"%TAG ! %ed%a0%80\n---\n{}", 422),
        ("POST", "/setup?dryrun=true", b"{}", 422),
    ],
)
def test_bad_input_gets_the_standard_error_reply(server, method, path, body, status):
    headers = {**bearer(server), "Content-Type": "application/json"}
    response = server.request(method, path, headers, content=body)
    assert response.status_code == status
    assert response.json()["error"].keys() == {"code", "message", "problems"}


def test_times_at_the_ends_of_the_calendar_are_plain_filters(server):
    assert server.get("/runs", since="9999-12-31T23:59:59-23:00") == []
    assert server.get("/catch-up", since="0001-01-01T00:00:00+23:00") == []


def test_a_request_past_the_cap_is_refused_whether_or_not_it_gives_its_length(server):
    with connect(server) as connection:
        headers = {**bearer(server), "Content-Length": str(2**40)}
        connection.request("POST", "/api/v1/setup", headers=headers)
        assert connection.getresponse().status == 413
    chunks = iter([b" " * middleware.MAX_BODY_BYTES, b" "])
    assert server.request("POST", "/runs", content=chunks).json()["error"]["code"] == "too_large"


def test_a_fault_in_a_file_comes_with_its_line_and_nothing_is_applied(server):
    text = "sites:\n  new:\n    tasks:\n      a: {environment: elt, command: x}\n"
    [problem] = server.request("POST", "/setup", content=text).json()["error"]["problems"]
    assert (problem["line"], problem["field"]) == (4, "sites.new.tasks.a.environment")
    assert "new" not in server.request("GET", "/setup").text


def test_switched_off_no_run_starts_and_no_task_is_created_but_limits_can_change(server):
    server.request("PUT", "/switch", json={"off": True}).raise_for_status()
    try:
        start = server.request("POST", "/runs", json={"names": ["fin/bob"]})
        create = server.request("POST", "/setup", content=site_file("fin", {"x": command_task()}))
        for response in (start, create):
            assert response.status_code == 503
            assert "switched off" in response.json()["error"]["message"]
        assert server.apply("environments: {etl: {type: local, slots: 3}}")
        assert server.probe() == 200
    finally:
        server.request("PUT", "/switch", json={"off": False}).raise_for_status()


def test_more_waits_than_there_are_threads_hold_up_no_other_request(server):
    server.post("/pause", names=["hr/payroll"])
    [run] = server.post("/runs", names=["hr/payroll"])
    with ExitStack() as stack:
        waits = [stack.enter_context(connect(server)) for _ in range(application._THREADS + 5)]
        for wait in waits:
            wait.request("GET", f"/api/v1/runs/{run['id']}/result?wait=300", None, bearer(server))
        server.post("/resume", names=["hr/payroll"])
        assert all(b'"succeeded":true' in wait.getresponse().read() for wait in waits)


def test_a_change_is_audited_with_its_actor(server):
    server.as_client("boss", "manager", ("fin",)).post("/resume", scope="site", names=["fin"])
    with server.backend.database.read() as connection:
        rows = connection.execute(select(audit.c.actor, audit.c.action, audit.c.subject)).all()
    assert rows[-1] == ("boss", "resume", "fin")
    assert ("command line", "add_task", "hr/payroll") in rows
