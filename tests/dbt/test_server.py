"""A real server runs real dbt, and refreshes on the stand-in."""

import json
from contextlib import closing

from slotwise.standin import StandIn
from tests.support.server import LOCAL, ServerProcess, command_task
from tests.support.tableau import environment_body
from tests.support.waiting import eventually


def test_a_failing_model_leads_to_no_refresh_and_a_build_to_one(project, tmp_path):
    writing = {"cwd": str(project.folder), "env": project.env}
    writing["writes"] = {"dbt": "target", "source": "wh"}
    tasks = {
        "broken": command_task(["dbt", "build", "--vars", "amount: no_such_column"], **writing),
        # The last call leaves results in which nothing was built.
        "sound": command_task("dbt run && dbt test && dbt docs generate", **writing),
    }
    for name in ("orders", "customers"):
        tasks[name] = {"environment": "prod", "datasource": f"Data/{name}", "settle": 0}
        tasks[name] |= {"reads": [f"wh/analytics.{name}"], "when": "any_loaded"}
    with StandIn(backgrounders=2) as tableau, closing(ServerProcess(tmp_path / "home")) as server:
        site = tableau.add_site("fin")
        orders, customers = (site.add_datasource(f"Data/{it}") for it in ("orders", "customers"))
        environments = LOCAL | {"prod": environment_body(tableau, tmp_path, poll_every="50ms")}
        sections = {"environments": environments, "sources": {"wh": {}}}
        server.start().apply(json.dumps(sections | {"sites": {"fin": {"tasks": tasks}}}))

        def succeeds(name):
            (run,) = server.post("/triggers", names=[f"fin/{name}"])
            eventually(lambda: server.get(f"/runs/{run['id']}")["ended_at"], 180, 0.2)
            return server.result(run)["succeeded"]

        def refreshed():
            eventually(lambda: all(run["ended_at"] for run in server.get("/runs")))
            return [job.content for job in tableau.jobs()]

        assert not succeeds("broken")
        eventually(tableau.jobs)
        assert refreshed() == [customers]  # the seed was loaded all the same
        assert succeeds("sound")
        eventually(lambda: len(tableau.jobs()) > 1)
        assert refreshed() == [customers, orders]
