"""A real server reads connections and lineage from the stand-in, with one token for two sites."""

import json

import pytest

from slotwise.standin import Connection, Fault, StandIn
from tests.support.server import in_process
from tests.support.tableau import HELD, environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SITES = ("fin", "hr")


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        for site in map(tableau.add_site, SITES):
            site.add_datasource("Data/Orders", HELD, connections=[Connection("oracle", "ora1")])
        yield tableau


@pytest.fixture
def server(tableau, tmp_path):
    with in_process(tmp_path / "home") as server:
        yield server


@pytest.fixture
def apply(tableau, server, tmp_path):
    def apply(token=None, **sections):
        prod = environment_body(tableau, tmp_path, token, poll_every="50ms", request_timeout="5m")
        tasks = {"tasks": {"orders": {"environment": "prod", "datasource": "Data/Orders"}}}
        sites = dict.fromkeys(SITES, tasks)
        server.apply(json.dumps({"environments": {"prod": prod}, "sites": sites, **sections}))

    return apply


def start_on_each_site(server, tableau):
    runs = server.post("/triggers", names=[f"{site}/orders" for site in SITES])
    eventually(lambda: len(tableau.jobs()) == len(SITES))
    return runs


def are_all_read(server):
    board = server.backend.snapshots.latest().board
    return all(board.task_state(f"{site}/orders").connections for site in SITES)


@pytest.mark.parametrize("changes_token", [False, True])
def test_starts_and_polls_go_on_while_a_reply_is_held(tableau, server, apply, changes_token):
    hold = tableau.inject(Fault("list_connections", delay_s=600))
    apply()
    [held] = eventually(lambda: tableau.requests("list_connections"))
    if changes_token:  # which replaces the executor
        apply(tableau.add_token("another", tableau.admin))
    runs = start_on_each_site(server, tableau)
    for job in tableau.jobs():
        tableau.release(job)
    eventually(lambda: all(server.get(f"/runs/{it['id']}")["status"] == "succeeded" for it in runs))
    assert (tableau.requests("list_connections"), held.status) == ([held], None)
    assert tableau.counts["sign_in"] == 1 + changes_token
    hold.clear()
    eventually(lambda: are_all_read(server))


def test_starts_and_polls_go_on_while_lineage_is_held(tableau, server, apply):
    hold = tableau.inject(Fault("metadata", delay_s=600))
    apply(sources={"erp": {"hosts": "ora1"}})
    [held] = eventually(lambda: tableau.requests("metadata"))
    runs = start_on_each_site(server, tableau)
    for job in tableau.jobs():
        tableau.release(job)
    eventually(lambda: all(server.get(f"/runs/{it['id']}")["status"] == "succeeded" for it in runs))
    assert (tableau.requests("metadata"), held.status) == ([held], None)
    hold.clear()
    eventually(lambda: server.backend.snapshots.latest().board.task_state("hr/orders").lineage)
