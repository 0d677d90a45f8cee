"""A driver prints a secret that the set-up names for something else."""

from contextlib import closing

from tests.spark.cluster import TIMEOUT_S, script
from tests.support.server import LOCAL, ServerProcess, command_task, site_file
from tests.support.waiting import eventually


def test_another_tasks_secret_is_masked_in_a_drivers_log(cluster, tmp_path):
    key = tmp_path / "key"
    key.write_text("of-another-task\n")
    printing = script(tmp_path, f"print('It is', open({str(key)!r}).read())")
    tasks = {
        "prints": {"environment": "cluster", "spark": printing},
        "other": command_task(env={"KEY": {"secret_file": str(key)}}),
    }
    with closing(ServerProcess(tmp_path / "home")) as server:
        server.start().apply(site_file("sales", tasks, {**LOCAL, "cluster": cluster.environment()}))
        [run] = server.post("/triggers", names=["sales/prints"])
        eventually(lambda: server.get(f"/runs/{run['id']}")["ended_at"], TIMEOUT_S)
        assert "It is ***" in server.slotwise("logs", run["id"]).stdout
