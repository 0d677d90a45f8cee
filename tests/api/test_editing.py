from urllib.parse import quote

import pytest

from tests.support.editing import editable_server
from tests.support.server import command_task


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("editing")) as server:
        yield server


def send(server, method, path, etag=None, **options):
    headers = {"Authorization": f"Bearer {server.folder.read('token')}"}
    return server.request(method, path, headers | ({"If-Match": etag} if etag else {}), **options)


@pytest.mark.parametrize(
    ("path", "body", "changes"),
    [
        ("/tasks/fin/" + quote("Café 100% #1.x"), command_task(), {"retries": 2}),
        ("/schedules/" + quote("why? %2F"), {"daily": "05:00"}, {"serial": True}),
        ("/environments/more", {"type": "local", "slots": 1}, {"slots": 2}),
        ("/sites/sales", {}, {"notify": ["bi@example.com"]}),
    ],
)
def test_a_document_is_created_replaced_by_its_tag_and_deleted(server, path, body, changes):
    assert send(server, "PUT", path, json=body).json()[0]["action"] == "add"
    assert send(server, "PUT", path, json=body).status_code == 409
    read = send(server, "GET", path)
    etag = read.headers["etag"]
    assert read.json() == body

    assert send(server, "PUT", path, f"W/{etag}", json=body | changes).status_code == 200
    assert send(server, "PUT", path, etag, json=body).status_code == 412
    assert send(server, "DELETE", path, etag).status_code == 412
    assert server.get(path) == body | changes

    assert send(server, "DELETE", path).json()[0]["action"] == "delete"
    assert send(server, "GET", path).status_code == 404


def test_a_bad_document_names_each_field(server):
    reply = send(server, "PUT", "/tasks/fin/bad", json=command_task(retries=-1, timeout="soon"))
    assert reply.status_code == 422
    assert {it["field"] for it in reply.json()["error"]["problems"]} == {"retries", "timeout"}
    assert send(server, "PUT", "/tasks/fin/bad", json=[]).status_code == 422
    assert send(server, "PUT", "/tasks/fin/bad", "*", json=command_task()).status_code == 400


def test_content_and_a_flows_steps_are_listed(server):
    place = {"environment": "prod", "site": "fin"}
    listed = server.get("/content", **place, type="datasource", limit=1)
    assert (listed["total"], [it["path"] for it in listed["items"]]) == (2, ["Board/Salaries"])
    flow = server.get("/content/flow", **place, flow="Sales/Clean")
    assert flow == {"outputs": ["Daily", "Weekly"], "parameters": ["Region"]}


def test_a_schedule_is_previewed_and_not_saved(server):
    preview = server.post("/schedule-preview", schedule={"daily": "05:00", "timezone": "UTC"})
    assert {at[11:16] for at in preview["firings"]} == {"05:00"}
    assert [it["name"] for it in server.get("/schedules")] == ["night"]


def test_a_task_has_its_last_result_and_its_durations(server):
    send(server, "PUT", "/tasks/fin/timed", json=command_task("false"))
    ids = [server.result(server.post("/runs", names=["fin/timed"])[0])["run_id"] for _ in range(2)]
    last = server.get("/task-state", name="fin/timed")["last_run"]
    assert (last["id"], last["status"]) == (ids[1], "failed")
    assert [it["run_id"] for it in server.get("/durations", name="fin/timed")] == ids
