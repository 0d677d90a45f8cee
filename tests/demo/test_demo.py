import os
import signal
import subprocess
import sys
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


def test_the_demo_signs_in_shows_a_busy_week_runs_work_and_leaves_nothing(tmp_path):
    real = {"SLOTWISE_HOME": str(tmp_path / "real"), "SLOTWISE_DB": "postgresql://unused.invalid/x"}
    command = [sys.executable, "-m", "slotwise", "demo"]
    with subprocess.Popen(
        command, env=os.environ | real, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            link = next(line for line in demo.stdout if line.startswith("http")).strip()
            home = Path(next(line for line in demo.stdout if "HOME=" in line).split("=")[1].strip())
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
            [run] = api.post("/runs", names=["support/live-calls"])
            api.post(f"/runs/{api.get('/runs', status='running')[-1]['id']}/cancel")
            assert run["trigger"] == "manual"
            eventually(lambda: api.get("/runs", status="cancelled"))
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert not home.exists() and not (tmp_path / "real").exists()
