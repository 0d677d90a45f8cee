import csv
import json

import pytest

from slotwise.cli.commands import loads
from slotwise.spreadsheet import unescape_formula
from tests.support.dbt import node, write_target
from tests.support.server import LOCAL, command_task

TASKS = {"orders": command_task(reads=["dw/orders"], when="any_loaded", settle=0)}
FILE = json.dumps({"environments": LOCAL, "sources": {"dw": {}}, "sites": {"a": {"tasks": TASKS}}})


@pytest.fixture
def server(server):
    server.apply(FILE)
    return server


def test_a_caller_reports_and_an_admin_lists(slotwise, server, monkeypatch):
    token = slotwise("token", "create", "etl", "--role", "caller", "--source", "dw").out.strip()
    assert slotwise("token", "list").out.splitlines()[1].split() == ["etl", "caller", "dw", "never"]
    with monkeypatch.context() as patch:
        patch.setenv("SLOTWISE_TOKEN", token)
        report = ("loaded", "dw/orders", "--version", "7", "--at", "2020-01-02T03:04")
        assert slotwise(*report) == (0, "Reported 1 table.\n", "")
        assert slotwise(*report) == (0, "Reported 1 table. Nothing was new.\n", "")
        failed = slotwise("loaded", "dw/a", "dw/b", "--failed")
        assert failed == (0, "Reported 2 tables, 2 of them as failed.\n", "")
        assert slotwise("loaded", "erp/a").code == slotwise("loads").code == 2
    assert [it["trigger"] for it in server.get("/runs")] == ["load"]
    row = "2020-01-02 03:04:00 dw/orders loaded api etl 7"
    assert slotwise("loads", "dw/ORDERS").out.splitlines()[1].split() == row.split()
    listed = slotwise("loads", "dw", "--outcome", "failed", "--limit", 1, "--json").json
    assert [it["table"] for it in listed] == ["b"]


def test_the_csv_has_every_load_that_did_not_fail_and_no_formula(slotwise, server, monkeypatch):
    monkeypatch.setattr(loads, "_PAGE", 2)
    names = ["=1+1", "a,b", "café", "'@x"]
    for day, name in enumerate(names, 1):
        server.post("/loads", tables=[f"dw/{name}"], at=f"2020-01-0{day}T00:00Z")
    server.post("/loads", tables=["dw/broken"], failed=True)
    lines = slotwise("loads", "--csv").out.splitlines()
    assert lines[:2] == ["loaded_at,source,table", "2020-01-01T00:00:00Z,dw,'=1+1"]
    assert [unescape_formula(it["table"]) for it in csv.DictReader(lines)] == names


@pytest.mark.parametrize(
    "arguments",
    [
        ["loaded"],
        ["loaded", "--dbt", "."],
        ["loaded", "dw/a", "--source", "dw"],
        ["loaded", "--dbt", ".", "--source", "dw", "--failed"],
        ["loaded", "--dbt", ".", "--source", "dw/a"],
        ["loads", "--csv", "--json"],
    ],
)
def test_options_that_do_not_fit_are_refused(slotwise, arguments):
    result = slotwise(*arguments)
    assert (result.code, "Usage" in result.err) == (2, True)


def test_a_report_that_was_not_stored_is_no_success(slotwise):
    result = slotwise("loaded", "dw/orders", "--timeout", "0.01")
    assert (result.code, result.out, "No Slotwise server" in result.err) == (3, "", True)


def test_dbts_results_are_reported_once(slotwise, server, tmp_path):
    arguments = ("loaded", "--dbt", tmp_path, "--source", "dw")
    missing = slotwise(*arguments)
    assert (missing.code, "run_results.json" in missing.err) == (2, True)
    statuses = {"model.p.orders": "success", "model.p.stock": "error"}
    write_target(tmp_path, map(node, statuses), statuses, which="compile")
    compiled = slotwise(*arguments)
    assert (compiled.code, "nothing to report" in compiled.out) == (0, True)
    assert "report straight after it" in compiled.err
    write_target(tmp_path, map(node, statuses), statuses)
    assert slotwise(*arguments) == (0, "Reported 2 tables, 1 of them as failed.\n", "")
    assert slotwise(*arguments, "--json").json["new"] == 0
    listed = [(it["table"], it["outcome"], it["way"]) for it in server.get("/loads")]
    assert listed == [("db.s.stock", "failed", "dbt"), ("db.s.orders", "loaded", "dbt")]
