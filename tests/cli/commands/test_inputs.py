import html
import json

import pytest

from slotwise.cli.commands import inputs
from slotwise.core.model.loads import Load, Outcome, Report
from slotwise.services.loads import reporting
from tests.support.editing import ADMIN
from tests.support.server import LOCAL, command_task
from tests.support.waiting import eventually

ODD = "dw/<i>odd"


@pytest.mark.slow
def test_the_commands_and_the_pages_show_the_same_inputs(slotwise, server, monkeypatch):
    def report(*loads):
        reporting.report(server.backend, ADMIN, Report(loads))

    reads = ["dw/sales.orders", "dw/sales.ordres", "dw/items"]
    task = command_task(reads=reads, when="any_loaded", settle=0)
    file = {"environments": LOCAL, "sources": {"dw": {}}, "sites": {"fin": {"tasks": {"a": task}}}}
    server.apply(json.dumps(file))
    report(Load(ODD), Load("dw/sales.orders"), Load("dw/items", Outcome.UNDER_WAY))
    [run] = eventually(lambda: server.get("/runs", reason="waiting_for_data"))

    shown = slotwise("inputs", "fin/a").out
    assert "Run 1 is waiting. Loading dw/items has been under way" in shown
    assert "Nearest reported: dw/sales.orders." in shown
    assert slotwise("inputs", "fin/a", "--json").json["inputs"][0]["state"] == "under_way"
    assert slotwise("inputs", "fin/b").code == 2
    assert "on loads" in slotwise("tasks").out
    monkeypatch.setattr(inputs, "_PAGE", 1)
    assert len(slotwise("tables", "dw", "--json").json) == 4
    assert ODD in slotwise("tables", "dw", "--search", "odd").out
    assert slotwise("tables", "dw", "--state", "late").code == 2

    admin = server.as_user("root", admin=True)
    assert "on loads" in admin.get("/tasks").text
    assert "been reported: <bdi>dw/sales.orders</bdi>" in admin.get("/tasks/fin/a").text
    assert "Nothing is waiting for a slot" in admin.get("/").text
    assert "<bdi>dw/items</bdi>" in admin.get("/runs/1").text
    source = admin.get("/sources/dw").text
    assert html.escape("<i>odd") in source and "<i>" not in source
    assert source.count('<tr id="load-') == 3
    assert "No table matches" in admin.get("/sources/dw?search=odd&state=failed").text

    report(Load("dw/items"))
    assert server.result(run)["succeeded"]
    assert "The loads that it follows" in admin.get("/runs/1").text
