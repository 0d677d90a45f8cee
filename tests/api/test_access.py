import re

import pytest

ANN = "ann@example.com"


@pytest.fixture(scope="module")
def runs(server):
    started = server.post("/runs", names=["*"])
    assert all(server.result(run)["succeeded"] for run in started)
    return {run["name"]: run["id"] for run in started}


def test_every_route_answers_a_stranger_with_401(server):
    paths = server.get("/openapi.json")["paths"]
    routes = [(method, re.sub("{.*?}", "1", path)) for path in paths for method in paths[path]]
    assert ("post", "/runs/1/cancel") in routes
    for method, path in [*routes, ("get", "/openapi.json"), ("get", "/nowhere")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
            response = server.request(method, path, headers, content=b"{")
            assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized")
    assert [server.probe(path) for path in ("/healthz", "/readyz", "/docs")] == [200, 200, 303]


def test_an_expired_token_is_refused(server):
    response = server.as_client("old", "admin", expires_at=1.0).request("GET", "/runs")
    assert (response.status_code, response.json()["error"]["message"]) == (
        401,
        "The token has expired.",
    )


@pytest.mark.parametrize(
    ("role", "seen"),
    [
        ("manager", {"fin/ann", "fin/bob"}),
        ("viewer", {"fin/ann", "fin/bob"}),
        ("member", {"fin/ann"}),
    ],
)
def test_listings_hold_only_what_the_role_may_see(server, runs, role, seen):
    client = server.as_client(ANN, role, ("fin",))
    assert {run["name"] for run in client.get("/runs")} == seen
    assert {task["name"] for task in client.get("/tasks")} == seen
    assert {row["site"] for row in client.get("/usage")} == {"fin"}
    assert client.get("/runs", site="hr") == client.get("/runs", name="hr/payroll") == []


@pytest.mark.parametrize(("role", "hidden"), [("manager", "hr/payroll"), ("member", "fin/bob")])
def test_what_is_hidden_looks_like_what_does_not_exist(server, runs, role, hidden):
    client, run_id = server.as_client(ANN, role, ("fin",)), runs[hidden]
    for action in ("GET ", "GET /logs", "GET /result", "POST /cancel", "POST /retry"):
        method, suffix = action.split(" ")
        response = client.request(method, f"/runs/{run_id}{suffix}")
        assert response.status_code == 404
        assert response.json()["error"]["message"] == f"There is no run {run_id}."
    for path in ("/runs", "/triggers", "/pause", "/resume"):
        assert client.request("POST", path, json={"names": [hidden]}).status_code == 404
        misspelt = client.request("POST", path, json={"names": [f"{hidden[:-1]}x"]})
        assert hidden not in misspelt.text
    assert client.request("GET", "/usage?site=hr").status_code == 404


def test_a_viewer_changes_nothing(server, runs):
    viewer = server.as_client(ANN, "viewer", ("fin",))
    for path in ("/runs", "/triggers", "/pause", "/resume"):
        assert viewer.request("POST", path, json={"names": ["fin/ann"]}).status_code == 403
    for action in ("cancel", "retry"):
        assert viewer.request("POST", f"/runs/{runs['fin/ann']}/{action}").status_code == 403


def test_a_members_glob_runs_their_own_tasks_and_they_cannot_pause_the_site(server):
    member = server.as_client(ANN, "member", ("fin",))
    [run] = member.post("/runs", names=["*"])
    assert (run["name"], run["actor"]) == ("fin/ann", ANN)
    assert member.result(run)["succeeded"]
    pause = member.request("POST", "/pause", json={"scope": "site", "names": ["fin"]})
    assert pause.status_code == 403


def test_a_manager_cannot_do_what_is_for_admins(server, runs):
    manager = server.as_client("boss", "manager", ("fin",))
    for method, path, body in (
        ("GET", "/setup", None),
        ("POST", "/setup?dry_run=true", {}),
        ("PUT", "/switch", {"off": True}),
        ("POST", "/pause", {"scope": "environment", "names": ["etl"]}),
        ("POST", f"/runs/{runs['fin/ann']}/cancel", {"release": True}),
        ("POST", "/notifications/test", {}),
    ):
        assert manager.request(method, path, json=body).status_code == 403, path


def test_a_key_belongs_to_one_client(server):
    def triggered_by(name):
        client = server.as_client(name, "manager", ("fin",))
        [run] = client.post("/triggers", names=["fin/bob"], key="k")
        return client.result(run)["run_id"]

    assert triggered_by("airflow") == triggered_by("airflow") != triggered_by("dbt")
