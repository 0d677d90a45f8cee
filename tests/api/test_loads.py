"""Reporting loads and listing them, over HTTP."""

import json

import pytest

from slotwise.services.loads.limits import MAX_LOADS
from tests.support.server import LOCAL, command_task, in_process

SITES = {
    "fin": {
        "tasks": {
            "ann": command_task(owner="ann", reads=["seen/fin.orders"]),
            "bob": command_task(reads=["seen/stock"]),
        },
        "chains": {"close": {"steps": ["bob"], "reads": ["chained/ledger"]}},
    },
    "hr": {"tasks": {"load": command_task(writes=["seen/fin.orders", "written/pay"])}},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("loads") / "home") as server:
        sources = {it: {} for it in ("dw", "erp", "seen", "chained", "written")}
        server.apply(json.dumps({"environments": LOCAL, "sources": sources, "sites": SITES}))
        yield server


def tables(client, **query):
    return [f"{it['source']}/{it['table']}" for it in client.get("/loads", **query)]


def test_a_report_is_listed_and_its_repeat_is_not(server):
    report = {"tables": ['dw/"PROD"."Orders"'], "at": "2020-01-02T03:04:05", "version": 7}
    assert server.post("/loads", **report) == {"received": 1, "new": 1, "warning": None}
    assert server.post("/loads", **report)["new"] == 0
    assert server.post("/loads", **report, failed=True)["new"] == 1
    failed, loaded = server.get("/loads", name="dw/[orders]")
    assert (failed["outcome"], loaded["outcome"]) == ("failed", "loaded")
    assert (loaded["table"], loaded["version"], loaded["way"]) == ("PROD.Orders", "7", "api")
    assert (loaded["loaded_at"][:19], loaded["actor"]) == (report["at"], "command line")
    assert server.get("/loads", name="dw/orders", outcome="failed") == [failed]
    assert server.get("/loads", name="dw/orders", before=failed["id"], limit=1) == [loaded]
    assert server.get("/loads", name="dw/orders", since="2020-01-03") == []
    assert server.get("/loads", name="dw/orders", way="dbt") == []


def test_a_body_need_not_be_declared_as_json(server):
    body = '{"tables": ["dw/curl"], "at": "2020-01-02T03:04Z"}'
    assert server.request("POST", "/loads", content=body).json()["new"] == 1
    cut = server.request("POST", "/loads", content=body[:-1])
    assert (cut.status_code, "Invalid JSON" in cut.text) == (422, True)


def test_a_report_can_carry_tests_and_views(server):
    def report(table, **more):
        server.post("/loads", loads=[{"table": table, **more}], way="dbt")
        return [(it["table"], it["outcome"]) for it in server.get("/loads", limit=2)]

    report("dw/view", selects_from=["dw/base"])
    assert report("dw/base", failed_tests=["unique"])[0] == ("base", "failed")
    passed = report("dw/base", outcome="tested", passed_tests=["unique"])
    assert passed == [("view", "loaded"), ("base", "loaded")]


def test_a_key_makes_a_repeat_only_of_a_report_on_the_same_sources(server):
    def new(*tables, key="k"):
        return server.post("/loads", tables=tables, key=key)["new"]

    assert [new("dw/k"), new("erp/k"), new("dw/k", "erp/k")] == [1, 1, 2]
    assert [new("dw/other"), new("erp/k"), new("erp/k", "dw/k")] == [0, 0, 0]
    assert [new("dw/k", key="api/erp/next"), new("erp/k", key="next")] == [1, 1]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"tables": ["dw/good", "orders"]}, "Write it as source/table"),
        ({"tables": ["dw/good", "erpp/orders"]}, 'no source "erpp". Did you mean "erp"?'),
        ({"tables": ["dw/good", "dw/a\0b"]}, "NUL"),
        ({"tables": ["dw/" + "é" * 501]}, "at most 1,000 bytes"),
        ({"tables": ["dw/" + "." * 1_000_000 + "a"]}, "at most 1,000 bytes"),
        ({"tables": ["dw/" + "a." * 20 + "a"]}, "at most 20 parts"),
        ({"tables": []}, "either tables or loads"),
        ({"loads": [{"table": "dw/good"}]}, "either tables or loads"),
        ({"tables": [], "loads": [{"table": "dw/good"}], "failed": True}, "go with tables"),
        ({"tables": [], "loads": [{"table": "dw/a", "failed_tests": ["\ud800"]}]}, "broken"),
        ({"tables": ["dw/good"] * (MAX_LOADS + 1)}, "at most 30000"),
        ({"version": ""}, "a version has 1 to 1,000 characters"),
        ({"version": "v" * 1001}, "a version has 1 to 1,000 characters"),
        ({"key": "k" * 451}, "a key has 1 to 450 characters"),
        ({"at": "0001-01-01T00:00"}, "after 1970"),
        ({"way": "writes"}, "way"),
        ({"faild": True}, "faild"),
    ],
)
def test_a_bad_report_is_refused_whole_with_its_cause(server, more, cause):
    body = json.dumps({"tables": ["dw/good"]} | more)
    headers = {"Authorization": f"Bearer {server.folder.read('token')}"}
    response = server.request(
        "POST", "/loads", headers | {"Content-Type": "application/json"}, content=body
    )
    assert response.is_client_error
    assert cause in response.json()["error"]["message"]
    assert tables(server, name="dw/good") == []


def test_only_those_who_may_report_may_send_a_large_body(server):
    body = {"loads": [{"table": "dw/tested", "passed_tests": ["t" * 10_000] * 300}]}
    assert server.post("/loads", **body)["new"] == 1
    manager = server.as_client("manager", "manager", ("fin",))
    assert manager.request("POST", "/loads", json=body).status_code == 413


def test_people_see_the_tables_of_their_own_work_and_no_hidden_reporter(server):
    server.post("/loads", tables=["seen/db.fin.orders", "seen/stock", "seen/x", "chained/ledger"])
    [run] = server.post("/runs", names=["hr/load"])
    server.result(run)
    ann = server.as_client("ann", "member", ("fin",))
    fin, hr = (server.as_client(site, "viewer", (site,)) for site in ("fin", "hr"))
    orders = ["seen/fin.orders", "seen/db.fin.orders"]
    assert tables(ann) == tables(ann, name="seen") == orders
    assert tables(ann, name="seen/stock") == []
    assert {*tables(fin)} == {*orders, "seen/stock", "chained/ledger"}
    assert tables(server, site="hr") == tables(hr) == ["written/pay", *orders]

    def reporters(client):
        loads = client.get("/loads", name="seen/orders")
        return [(it["task"], it["run_id"], it["actor"]) for it in loads]

    by_task, unknown = ("hr/load", run["id"], None), (None, None, None)
    assert reporters(server) == [by_task, (None, None, "command line")]
    assert (reporters(hr), reporters(fin)) == ([by_task, unknown], [unknown, unknown])
    sources = [[it["name"] for it in client.get("/sources")] for client in (ann, fin, hr)]
    assert sources == [["seen"], ["chained", "seen"], ["seen", "written"]]
    assert ann.request("GET", "/loads", params={"name": "written"}).status_code == 404
