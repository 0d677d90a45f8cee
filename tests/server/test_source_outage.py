"""A night on which a real database goes away in mid-batch, with real commands and real mail."""

import json
import re
import shlex

import pytest

from tests.support.postgres import Postgres, programs_folder
from tests.support.server import command_task
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SITES = ("finance", "sales", "people")
ADMIN = "admin@example.com"
READERS = [f"{site}/read{number}" for site in SITES for number in range(4)]


@pytest.fixture
def erp():
    """Logs each connection, so that the test need not trust Slotwise's own count."""
    with Postgres() as server:
        server.execute("CREATE TABLE gate AS SELECT true AS is_open")
        server.execute("CREATE TABLE seen (task text, sessions bigint)")
        server.execute("ALTER SYSTEM SET log_connections = on")
        server.execute("ALTER SYSTEM SET log_disconnections = on")
        server.execute("CREATE ROLE reader LOGIN SUPERUSER")
        server.execute("SELECT pg_reload_conf()")
        yield server


def reader(erp, name):
    """Counts the readers' sessions, and then reads for as long as the test keeps the gate shut."""
    count = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader' AND state = 'active'"
    statements = [
        f"INSERT INTO seen VALUES ('{name}', ({count}))",
        "DO $$ BEGIN WHILE NOT (SELECT is_open FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; "
        "PERFORM pg_sleep(0.2); END $$",
    ]
    url = erp.url("postgres").replace("slotwise@", "reader@")
    options = [part for statement in statements for part in ("-c", statement)]
    command = [str(programs_folder() / "psql"), "-X", "-v", "ON_ERROR_STOP=1", url, *options]
    script = f"{shlex.join(command)} && sleep 0.3"  # the server logs a disconnection a little late
    owner = f"{name.replace('/', '-')}@example.com"
    return command_task(script, reads="erp", retries=2, retry_delay="1s", owner=owner)


def most_connections(erp):
    open_now, most = set(), 0
    pattern = r"\[(\d+)\] .*(connection authorized|disconnection):.* user=reader "
    for process, event in re.findall(pattern, (erp.folder / "log").read_text()):
        (open_now.discard if event == "disconnection" else open_now.add)(process)
        most = max(most, len(open_now))
    return most


def test_a_source_that_stops_in_mid_batch_costs_two_mails_and_no_work(new_server, erp, smtp):
    sites = {site: {"tasks": {"other": command_task()}} for site in SITES}
    for name in READERS:
        site, own = name.split("/")
        sites[site]["tasks"][own] = reader(erp, name)
    server = new_server().start()
    setup = {
        "environments": {"etl": {"type": "local", "slots": 8}},
        "sources": {"erp": {"concurrent": 2}},
        "notifications": {"mail": smtp.settings(), "admins": [ADMIN]},
        "sites": sites,
    }
    server.apply(json.dumps(setup))

    def trigger(names):
        return server.post("/triggers", names=names)

    def statuses(runs):
        eventually(lambda: all(server.get(f"/runs/{it['id']}/result")["ended"] for it in runs), 120)
        return [server.result(run)["work"]["status"] for run in runs]

    def reasons():
        return {run["reason"] for run in server.get("/runs", status="queued")}

    assert statuses(trigger(READERS)) == ["succeeded"] * 12  # the night before

    erp.execute("UPDATE gate SET is_open = false")
    batch = trigger(READERS)
    eventually(lambda: erp.execute("SELECT count(*) FROM seen") == [(14,)])
    assert reasons() == {"source_limit"}
    erp.stop()
    try:
        eventually(lambda: smtp.subjects(ADMIN) == ["Source erp is down"], 60)
        assert "source_down" in reasons()
        assert statuses(trigger([f"{site}/other" for site in SITES])) == ["succeeded"] * 3
    finally:
        erp.start()
    erp.execute("UPDATE gate SET is_open = true")

    assert statuses(batch) == ["succeeded"] * 12
    eventually(lambda: len(smtp.subjects(ADMIN)) == 2, 60)
    assert smtp.subjects(ADMIN) == ["Source erp is down", "Source erp is back"]
    assert len(smtp.mails) == 2
    assert erp.execute("SELECT max(sessions) FROM seen") == [(2,)]
    assert most_connections(erp) == 2
    assert not [task for task in server.get("/tasks") if task["suspended"]]
