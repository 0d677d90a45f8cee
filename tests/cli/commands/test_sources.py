import json

from slotwise.cli.commands import sources
from tests.support.server import LOCAL, command_task
from tests.support.waiting import eventually


def test_sources_shows_use_queue_and_state(slotwise, server, latch, monkeypatch):
    assert "A source is a database" in slotwise("sources").err
    erp = {"hosts": ["ora1"], "concurrent": 1, "description": "Books\u202e"}
    tasks = {name: command_task(latch.command, reads=["erp/gl"]) for name in "ab"}
    file = {"environments": LOCAL, "sources": {"erp": erp}, "sites": {"fin": {"tasks": tasks}}}
    server.apply(json.dumps(file))
    slotwise("run", "fin/*")
    eventually(latch.starts)

    listed = slotwise("sources")
    assert listed.out.splitlines()[1].split()[:8] == [
        "erp",
        "at",
        "its",
        "limit",
        "1",
        "of",
        "1",
        "1",
    ]
    assert listed.err == "erp: ora1 matches no connection.\n"
    assert [it["states"] for it in slotwise("sources", "--json").json] == [["at_limit"]]

    monkeypatch.setattr(sources, "_PAGE", 1)
    shown = slotwise("sources", "erp").out
    assert "Books\\u202e" in shown and "queued (source_limit)" in shown
    assert shown.count("reads erp/gl") == 2
    assert slotwise("sources", "--hosts", "--json").json["hosts"] == []
    refused = slotwise("sources", "erb")
    assert refused.code == 2 and "erp" in refused.err

    monkeypatch.setenv("SLOTWISE_TOKEN", server.as_client("vi", "viewer", ("fin",)).token)
    as_viewer = slotwise("sources")
    assert (as_viewer.code, as_viewer.err) == (0, "") and "erp" in as_viewer.out
    assert "Only an admin" in slotwise("sources", "--hosts").err
