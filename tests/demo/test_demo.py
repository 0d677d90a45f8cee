import os
import shlex
import signal
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

import httpx
import pytest

from tests.support.server import Api
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def check_loads(api):
    def runs(task, **filters):
        return api.get("/runs", name=f"analytics/{task}", **filters)

    waiting, skipped = runs("targets", limit=2)
    assert (waiting["reason"], skipped["reason"]) == ("waiting_for_data", "unchanged")
    [workbook], [by_schedule] = (
        runs("orders-dashboard", limit=1),
        runs("customers", limit=1, status="succeeded"),
    )
    assert workbook["trigger"] == "load" and "custommers" in by_schedule["explanation"]


def check_freshness(api, address):
    states = Counter(it["state"] for it in api.get("/freshness"))
    assert set(states) == {"fresh", "behind", "failing", "unknown"} and states["unknown"] <= 3
    assert states["fresh"] > states.total() / 4  # much is behind in the morning's peak
    eventually(lambda: api.get("/freshness", name=address)[0]["expected_at"])


def check_fresh_command(line, home):
    command = [sys.executable, "-m", *shlex.split(line)]
    env = {key: it for key, it in os.environ.items() if not key.startswith("SLOTWISE_")}
    done = subprocess.run(
        command, env=env | {"SLOTWISE_HOME": str(home)}, capture_output=True, text=True, check=False
    )
    assert done.returncode == 1 and done.stdout.startswith("finance/Finance/Board pack: Behind")
    assert "gl-extract" in done.stdout


def check_members_view(link, address):
    with httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
        url = browser.get(link).url.join("/freshness")
        page = browser.get(url, params={"name": address}).text
    assert "Board pack" in page and "you may not see" in page and "gl-extract" not in page
    assert "on a usual day" in page


def check_unused(api):
    tasks = api.get("/unused", all=True)["items"]
    by_state = defaultdict(list)
    for it in tasks:
        by_state[it["state"]].append(it)
    assert {it["site"] for it in by_state["slowed"]} == {"sales"}
    assert sum(it["saved_hours"] for it in by_state["slowed"]) > 1
    assert sum(it["saving_hours_per_week"] for it in by_state["unused"]) > 10
    assert [it["name"] for it in by_state["kept"]] == ["finance/year-end"]
    assert [it["name"] for it in by_state["unknown"]] == ["support/old-survey"]


def test_the_demo_signs_in_shows_a_busy_week_runs_work_and_leaves_nothing(tmp_path):
    real = {"SLOTWISE_HOME": str(tmp_path / "real"), "SLOTWISE_DB": "postgresql://unused.invalid/x"}
    command = [sys.executable, "-m", "slotwise", "demo"]
    with subprocess.Popen(
        command, env=os.environ | real, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            greeting = list(takewhile("slotwise unused".__ne__, map(str.strip, demo.stdout)))
            link, address, members_link = (it for it in greeting if it.startswith("http"))
            home = Path(next(it for it in greeting if "HOME=" in it).split("=")[1])
            api = Api(home)
            eventually(lambda: api.probe() == 200)

            with httpx.Client(trust_env=False, follow_redirects=True, timeout=60) as browser:
                page = browser.get(link)
            assert page.url.path == "/" and "demo" in page.text.lower()
            [newest], [oldest] = api.get("/runs", limit=1), api.get("/runs", limit=1, before=2)
            assert newest["id"] > 5000 and oldest["status"] == "succeeded"
            assert len(api.get("/runs", status="queued")) >= 5
            assert len(api.get("/external-jobs", status="succeeded")["jobs"]) == 50
            erp, warehouse = api.get("/sources")
            assert erp["in_use"] <= erp["concurrent"] <= erp["waiting"] and warehouse["tasks"]
            assert api.get("/unnamed-hosts")["hosts"][0]["hours"] > 1
            check_loads(api)
            check_freshness(api, address)
            check_fresh_command(greeting[-1], home)
            check_members_view(members_link, address)
            check_unused(api)
            [run] = api.post("/runs", names=["support/live-calls"])
            api.post(f"/runs/{api.get('/runs', status='running')[-1]['id']}/cancel")
            assert run["trigger"] == "manual"
            eventually(lambda: api.get("/runs", status="cancelled"))
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert not home.exists() and not (tmp_path / "real").exists()
