"""Airflow with its LocalExecutor: an API server, a scheduler, a DAG processor, and site pools."""

import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress

import httpx

from benchmarks.contenders.contender import Job
from benchmarks.contenders.peer import PROGRAMS, Peer
from benchmarks.harness import SITES, SLOTS, Harness
from tests.support.postgres import free_port


class Airflow(Peer):
    name = "Airflow"
    package = "apache-airflow"
    jobs_per_round = 200
    rounds = 1

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        self._http = httpx.Client(base_url=url, trust_env=False, timeout=60)
        self._jobs = self.folder / "jobs.json"
        self._jobs.write_text("[]")
        settings = {
            "api.base_url": url,
            "api.host": "127.0.0.1",
            "api.port": port,
            "api.workers": 1,
            "api_auth.jwt_secret": secrets.token_hex(32),
            "core.dags_are_paused_at_creation": False,
            "core.dags_folder": PROGRAMS / "airflow_dags",
            "core.execution_api_server_url": f"{url}/execution/",
            "core.executor": "LocalExecutor",
            "core.load_examples": False,
            "core.max_active_tasks_per_dag": SLOTS,
            "core.parallelism": SLOTS,
            "core.simple_auth_manager_all_admins": True,
            "database.sql_alchemy_conn": self.database.replace("://", "+psycopg2://", 1),
            "metrics.otel_on": False,
            "metrics.statsd_on": False,
            "traces.otel_on": False,
        }
        for key, value in settings.items():
            self.variables[f"AIRFLOW__{key.upper().replace('.', '__')}"] = str(value)
        self.variables |= {"AIRFLOW_HOME": str(self.folder), "BENCH_JOBS": str(self._jobs)}

    def migrate(self) -> None:
        self._run(self.programs / "airflow", "db", "migrate")

    def start(self) -> None:
        self.sql("DELETE FROM job")  # or old heartbeats would make it look healthy
        self._serve(self.programs / "airflow", "api-server")
        # Its log server would listen on every address.
        self._serve(self.programs / "airflow", "scheduler", "--skip-serve-logs")
        self._serve(self.programs / "airflow", "dag-processor")
        self._wait_until(self._is_healthy, every_s=0.1)

    def drain(self, jobs: Sequence[Job]) -> None:
        self._define(jobs)
        self._trigger()

    def prepare_trigger(self, job: Job) -> Callable[[], object]:
        self._define([job])
        return self._trigger

    def _define(self, jobs: Sequence[Job]) -> None:
        self._jobs.write_text(json.dumps(jobs))
        self.start()
        token = self._http.get("/auth/token").raise_for_status().json()["access_token"]
        self._http.headers["Authorization"] = f"Bearer {token}"
        for site in SITES:
            self._http.post("/api/v2/pools", json={"name": site, "slots": 1}).raise_for_status()
        self._wait_until(lambda: self._tasks_parsed() == len(jobs), every_s=0.5)

    def _tasks_parsed(self) -> int | None:
        """Count the DAG's tasks, since an earlier start may have stored it with other ones."""
        return self._http.get("/api/v2/dags/jobs/tasks").json().get("total_entries")

    def _trigger(self) -> None:
        self._http.post("/api/v2/dags/jobs/dagRuns", json={"logical_date": None}).raise_for_status()

    def _is_healthy(self) -> bool:
        with suppress(httpx.TransportError):
            parts = self._http.get("/api/v2/monitor/health").json()
            needed = ("metadatabase", "scheduler", "dag_processor")
            return all(parts[name]["status"] == "healthy" for name in needed)
        return False
