import pytest

from slotwise.cli.commands import history
from slotwise.standin import Plan, StandIn
from tests.support.server import site_file
from tests.support.tableau import environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_others_jobs_reach_the_command_and_the_page(slotwise, server, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_PAGE", 1)
    with StandIn() as tableau:
        fin = tableau.add_site("fin")
        prod = environment_body(tableau, tmp_path, poll_every="100ms", sites={"fin": {}})
        server.apply(site_file("fin", {}, {"prod": prod}))
        eventually(lambda: tableau.counts["list_jobs"])
        tableau.submit(fin.add_datasource("A/Orders", Plan(0)))
        tableau.submit(fin.add_flow("A/<b>Clean\u202e", Plan(0, "no such column")))
        eventually(lambda: len(slotwise("runs", "--external", "--json").json) == 2)
    [_, line] = slotwise("runs", "--external", "--status", "failed").out.splitlines()
    assert line.split()[:4] == ["fin", "<b>Clean\\u202e", "failed", "flow"]
    for option in (("--name", "fin/a"), ("--status", "queued"), ("--kind", "chain")):
        assert slotwise("runs", "--external", *option).code == 2

    viewer, member = server.as_user("vi", fin="viewer"), server.as_user("me", fin="member")
    assert "/runs/external" in viewer.get("/runs").text
    assert "&lt;b&gt;Clean" in viewer.get("/runs/external").text
    assert "Orders" in viewer.get("/runs/external.csv").text
    assert "/runs/external" not in member.get("/runs").text
    assert "Orders" not in member.get("/runs/external").text + member.get("/runs/external.csv").text
