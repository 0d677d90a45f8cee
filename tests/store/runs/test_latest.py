from slotwise.config.keys import Key
from slotwise.store.definitions import load_document
from slotwise.store.runs.latest import last_ended_runs
from tests.support.server import command_task, in_process, site_file


def test_a_documents_revision_and_each_names_last_ended_run_are_found(tmp_path, database_url):
    with in_process(tmp_path / "home", database_url) as server:
        server.apply(site_file("fin", {"ran": command_task(), "idle": command_task()}))
        server.apply(site_file("fin", {"ran": command_task("false")}))
        ids = [server.result(server.post("/runs", names=["fin/ran"])[0])["run_id"] for _ in "12"]
        server.post("/pause", names=["fin/ran"])
        server.post("/runs", names=["fin/ran"])

        with server.backend.database.read() as connection:
            last = last_ended_runs(connection, ["fin/ran", "fin/idle"])
            changed = load_document(connection, Key("task", "fin/ran"))
            untouched = load_document(connection, Key("task", "fin/idle"))
    assert {name: run.id for name, run in last.items()} == {"fin/ran": ids[1]}
    assert changed == (command_task("false"), untouched[1] + 1)
