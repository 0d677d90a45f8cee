"""The role `caller`. `test_routes.py` tries it on every route."""

import json

import pytest

from tests.support.server import LOCAL, Api, command_task, in_process
from tests.support.waiting import eventually


def setup_file(sources=("dw", "erp"), sites=("fin", "hr")):
    work = {"tasks": {"one": command_task("echo hello")}, "chains": {"all": {"steps": ["one"]}}}
    file = {"sources": {it: {} for it in sources}, "sites": dict.fromkeys(sites, work)}
    return json.dumps({"environments": LOCAL, **file})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("callers") / "home") as server:
        server.apply(setup_file())
        yield server


def make_caller(server, name, **scope):
    return Api(
        server.folder.path, server.post("/clients", name=name, role="caller", **scope)["token"]
    )


def refusal(client, path, **body):
    response = client.request("POST", path, json=body)
    return response.status_code, response.json()["error"]["message"]


def test_it_follows_the_runs_that_it_triggered_and_no_others(server):
    airflow = make_caller(server, "airflow", sites=["fin"])
    [run] = airflow.post("/triggers", names=["fin/a*"])
    assert airflow.result(run)["succeeded"]
    assert [it["name"] for it in airflow.get(f"/runs/{run['id']}")["steps"]] == ["fin/one"]
    assert [it["text"] for it in airflow.get(f"/runs/{run['id']}/logs")["outputs"]] == ["hello\n"]
    [other] = server.post("/triggers", names=["fin/one"])
    for part in ("", "/result", "/logs"):
        assert airflow.request("GET", f"/runs/{other['id']}{part}").status_code == 404
    assert airflow.request("POST", f"/runs/{run['id']}/retry").status_code == 403
    assert refusal(airflow, "/triggers", names=["hr/one"])[0] == 404
    assert refusal(airflow, "/loads", tables=["dw/orders"])[0] == 403


@pytest.mark.slow
def test_it_follows_the_run_that_its_own_was_coalesced_into(tmp_path):
    on_loads = {"reads": ["dw/a"], "when": "any_loaded", "settle": 0}
    tasks = {"one": command_task("echo hello", **on_loads), "step": command_task("echo hello")}
    work = {"tasks": tasks, "chains": {"all": {"steps": ["step"], **on_loads}}}
    file = {"environments": LOCAL, "sources": {"dw": {}}, "sites": {"fin": work}}
    with in_process(tmp_path / "home") as server:
        server.apply(json.dumps(file))
        server.post("/loads", loads=[{"table": "dw/a"}, {"table": "dw/a", "outcome": "under_way"}])
        eventually(lambda: len(server.get("/runs")) == 2)
        airflow, other = (make_caller(server, it, sites=["fin"]) for it in ("airflow", "other"))
        for name, step_count in (("fin/one", 0), ("fin/all", 1)):
            [run] = airflow.post("/triggers", names=[name])
            id = airflow.result(run)["work"]["id"]
            steps = airflow.get(f"/runs/{run['id']}")["steps"]
            assert id != run["id"] and len(steps) == step_count
            for each in (run["id"], id, *(it["id"] for it in steps)):
                assert airflow.get(f"/runs/{each}")["id"] == each
                outputs = airflow.get(f"/runs/{each}/logs")["outputs"]
                assert [it["text"] for it in outputs] == ["hello\n"]
                assert other.request("GET", f"/runs/{each}").status_code == 404
            assert airflow.request("POST", f"/runs/{id}/retry").status_code == 403


def test_anothers_source_is_refused_like_one_that_does_not_exist(server):
    dbt = make_caller(server, "dbt", sources=["dw"])
    assert dbt.get("/me") == {"name": "dbt", "admin": False, "roles": {}, "sources": ["dw"]}
    for source in ("erp", "erpp"):
        cause = f'There is no source "{source}" whose loads you may report. Use one of: dw.'
        assert refusal(dbt, "/loads", tables=["dw/a", f"{source}/b"]) == (404, cause)
        view = {"table": "dw/a", "selects_from": [f"{source}/b"]}
        assert refusal(dbt, "/loads", loads=[view]) == (404, cause)
    assert dbt.post("/loads", tables=["dw/orders"])["new"] == 1
    assert [(it["table"], it["actor"]) for it in server.get("/loads")] == [("orders", "dbt")]
    assert refusal(dbt, "/triggers", names=["*"])[0] == 404
    assert dbt.request("GET", "/environments").status_code == 403


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/clients", {"role": "caller"}, "at least one source or site"),
        ("/clients", {"role": "caller", "sources": ["erpp"]}, 'Did you mean "erp"?'),
        ("/clients", {"role": "viewer", "sites": ["fin"], "sources": ["dw"]}, "only a caller"),
        ("/users", {"roles": {"fin": "caller"}}, "only an API client"),
    ],
)
def test_a_role_that_makes_no_sense_is_refused(server, path, body, cause):
    status, message = refusal(server, path, name="new", **body)
    assert (status, cause in message) == (422, True)


def test_a_user_cannot_be_granted_it(server):
    server.post("/users", name="ann")
    for site in ("fin", None):
        assert "only an API" in refusal(server, "/users/ann/grant", role="caller", site=site)[1]


def test_the_page_makes_one(server):
    form = {"name": "by page", "role": "caller", "sources": ["dw", "erp"]}
    page = server.as_user("root", admin=True).post("/admin/clients", data=form)
    assert "caller, for loads of dw, erp" in page.text


def test_what_is_deleted_does_not_come_back_with_its_name(server):
    server.apply(setup_file(["dw", "erp", "old"], ["fin", "hr", "gone"]))
    only = make_caller(server, "only", sources=["old"], sites=["gone"])
    with_site = make_caller(server, "with a site", sources=["old"], sites=["fin"])
    with_source = make_caller(server, "with a source", sources=["old", "dw"], sites=["gone"])
    server.apply(setup_file(), prune=True)
    server.apply(setup_file(["dw", "erp", "old"], ["fin", "hr", "gone"]))
    assert only.request("GET", "/me").status_code == 401
    kept = [
        (me["roles"], me.get("sources")) for me in (with_site.get("/me"), with_source.get("/me"))
    ]
    assert kept == [({"fin": "caller"}, None), ({}, ["dw"])]
    [entry] = server.get("/audit", action="revoke_client")
    assert (entry["subject"], entry["actor"]) == ("only", "slotwise itself")
