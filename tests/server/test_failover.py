"""Nodes through a failover of PostgreSQL itself."""

from contextlib import ExitStack

import pytest

from tests.support.postgres import Postgres
from tests.support.server import command_task, in_process, site_file
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def runs_work(server):
    [run] = server.post("/triggers", names=["fin/load"])
    return server.result(run)["succeeded"]


def test_a_node_leads_again_after_a_period_of_read_only_connections(postgres, tmp_path):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    with in_process(tmp_path, url) as server:
        server.apply(site_file("fin", {"load": command_task()}))
        visitor = server.visitor()
        postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        postgres.execute(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"
        )
        eventually(lambda: "read-only" in visitor.get("/readyz").text)
        with ExitStack() as busy:  # so that the pool is full of such connections
            for _ in range(10):
                busy.enter_context(server.backend.database.read())
        postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        eventually(lambda: server.probe() == 200 and server.get("/status")["leader"])
        assert runs_work(server)


@pytest.mark.usefixtures("postgres")  # which skips without PostgreSQL
def test_nodes_follow_a_promoted_standby_while_the_old_primary_still_answers(tmp_path):
    with ExitStack() as stack:
        stack.callback((old := Postgres()).remove)
        stack.callback((new := Postgres(standby_of=old)).remove)
        url = f"postgresql://slotwise@127.0.0.1:{old.port},127.0.0.1:{new.port}/postgres"
        a, b = (stack.enter_context(in_process(tmp_path / it, url, it)) for it in "ab")
        a.apply(site_file("fin", {"load": command_task()}))
        eventually(lambda: new.execute("SELECT 1 FROM pg_tables WHERE tablename = 'definitions'"))
        eventually(lambda: new.execute("SELECT 1 FROM definitions"))

        old.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        old.execute("SELECT pg_reload_conf()")
        new.promote()
        clients = "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
        eventually(lambda: len(old.execute(clients)) == 1)  # only this query's own
        eventually(lambda: a.probe() == b.probe() == 200)
        eventually(lambda: sorted(it["state"] for it in b.get("/nodes")) == ["leader", "standby"])
        assert runs_work(a) and runs_work(b)
