"""A run has one duration, wherever it is shown."""

import csv
import re

import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.store.runs.storage import save_runs
from tests.support.rig import Rig, extract
from tests.support.server import command_task, in_process, site_file

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def rig(database):
    """Each attempt of fin/flaky is pending for 10 minutes and runs for 2. The first one fails."""
    rig = Rig(database)
    tasks = {"fin/flaky": extract(retries=1), "fin/quick": extract(), "fin/slow": extract()}
    rig.apply(tasks, chains={"fin/both": {"steps": ["quick", "slow"]}})
    rig.world.outcomes["fin/flaky"] = [JobState.FAILED]
    rig.world.pending_s["fin/flaky"] = 10 * MINUTE
    rig.world.takes_s.update({"fin/flaky": 2 * MINUTE, "fin/slow": 5 * MINUTE})
    return rig


@pytest.fixture
def server(tmp_path):
    with in_process(tmp_path / "home") as server:
        tasks = dict.fromkeys(["flaky", "quick", "slow"], command_task())
        server.apply(site_file("fin", tasks, chains={"both": {"steps": ["quick", "slow"]}}))
        yield server


def run_and_copy(rig, server, name):
    """Run it in virtual time, and give the server the history."""
    run_id = rig.trigger(name)
    rig.wait(HOUR)
    with server.backend.database.write() as transaction:
        save_runs(transaction, rig.runs())
    return run_id


def on_pages(server, run_id):
    """Return the duration in the list of runs, and the one on the run's own page."""
    browser = server.as_user("root", admin=True)
    row = re.search(rf'<tr id="run-{run_id}">.*?</tr>', browser.get("/runs").text, re.S)[0]
    page = browser.get(f"/runs/{run_id}").text
    return re.findall(r'<td class="number">(.*)</td>', row)[0], re.search(r"Ran ([^<]+)", page)[1]


def test_a_retried_run_lasts_as_long_as_its_attempts_ran_without_their_waits(rig, server):
    run_id = run_and_copy(rig, server, "fin/flaky")
    run = server.get(f"/runs/{run_id}")
    assert run["duration_s"] == run["time_spent"]["ran_s"] == 4 * MINUTE
    assert run["explanation"].startswith("It succeeded in 4m, after a wait of")
    assert run["time_spent"]["remote_wait_s"] == 20 * MINUTE
    assert [it["duration_s"] for it in server.get("/durations", name="fin/flaky")] == [4 * MINUTE]
    assert on_pages(server, run_id) == ("4m", "4m")
    [row] = csv.DictReader(server.as_user("root", admin=True).get("/runs.csv").text.splitlines())
    assert float(row["duration_s"]) == 4 * MINUTE


def test_a_chain_lasts_from_the_start_of_its_first_step_to_its_end(rig, server):
    run_id = run_and_copy(rig, server, "fin/both")
    run = server.get(f"/runs/{run_id}")
    assert [step["duration_s"] for step in run["steps"]] == [MINUTE, 5 * MINUTE]
    assert run["duration_s"] == run["time_spent"]["ran_s"] == 6 * MINUTE
    assert [it["duration_s"] for it in server.get("/durations", name="fin/both")] == [6 * MINUTE]
    assert on_pages(server, run_id) == ("6m", "6m")
