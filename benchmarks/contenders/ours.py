"""The real `slotwise serve` with default settings, driven through its API."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import httpx
import psutil

from benchmarks.contenders.contender import Contender, Job, Span
from benchmarks.harness import SLOTS, Harness
from tests.support.postgres import free_port

LOCAL = {"type": "local", "slots": SLOTS, "limits": {"default": {"concurrent": {"command": 1}}}}
_NAMES_PER_REQUEST = 1000


def setup_file(tasks: Mapping[str, object], **sections: object) -> bytes:
    """Write a set-up file as JSON, which is also valid YAML. `tasks` is keyed by `site/name`."""
    sites: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"tasks": {}})
    for name, task in tasks.items():
        site, _, own_name = name.partition("/")
        sites[site]["tasks"][own_name] = task
    return json.dumps({"environments": {"local": LOCAL}, "sites": sites, **sections}).encode()


def command_task(command: list[str], **more: object) -> dict[str, object]:
    return {"environment": "local", "command": command, **more}


class Slotwise(Contender):
    name = "Slotwise"

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._home = self.folder / "home"
        self._port = free_port()
        self._first_run_id = 0
        self._token = ""
        self.variables["SLOTWISE_HOME"] = str(self._home)
        self.url = f"http://127.0.0.1:{self._port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=600)

    def migrate(self) -> None:
        self.start()
        self.stop()

    def start(self) -> None:
        self.variables["SLOTWISE_DB"] = self.database
        self._serve(sys.executable, "-m", "slotwise", "serve", "--port", self._port)
        self._wait_until(self._is_ready)
        self._token = (self._home / "token").read_text().strip()

    def drain(self, jobs: Sequence[Job]) -> None:
        everything = {"scope": "environment", "names": ["local"]}
        if not self._servers:
            self.start()
        names = self.define(jobs)
        self._first_run_id = self.value("SELECT last_run_id + 1 FROM lease")
        self.api("POST", "/pause", json=everything)
        self.trigger(names)
        self.harness.checkpoint()
        self.api("POST", "/resume", json=everything)

    def define(self, jobs: Sequence[Job]) -> list[str]:
        """Define a task for each job, since a task has only one run waiting. Returns the names."""
        tasks = {f"{job.site}/task{n}": command_task(job.command) for n, job in enumerate(jobs)}
        self.apply(setup_file(tasks))
        return list(tasks)

    def succeeded(self) -> int:
        return self.value(f"SELECT count(*) FROM runs WHERE {self._has_succeeded()}")

    def spans(self) -> list[Span]:
        query = f"SELECT site, particulars -> 'attempt' FROM runs WHERE {self._has_succeeded()}"
        rows = self.sql(query)
        return [Span(site, attempt["began_at"], attempt["ended_at"]) for site, attempt in rows]

    def prepare_trigger(self, job: Job) -> Callable[[], object]:
        self.start()
        self.apply(setup_file({f"{job.site}/task": command_task(job.command)}))
        return partial(self.trigger, [f"{job.site}/task"])

    def api(self, method: str, path: str, **options: Any) -> httpx.Response:
        bearer = {"Authorization": f"Bearer {self._token}"}
        reply = self.http.request(method, f"/api/v1{path}", headers=bearer, **options)
        if reply.is_error:
            raise httpx.HTTPStatusError(reply.text[:2000], request=reply.request, response=reply)
        return reply

    def apply(self, file: bytes) -> None:
        self.api("POST", "/setup", content=file)

    def trigger(self, names: list[str]) -> None:
        for at in range(0, len(names), _NAMES_PER_REQUEST):
            self.api("POST", "/triggers", json={"names": names[at : at + _NAMES_PER_REQUEST]})

    def command(self, *arguments: object) -> None:
        self._run(sys.executable, "-m", "slotwise", *arguments)

    def sign_in(self) -> None:
        """Sign in as the first admin, by the link that the server printed."""
        link = re.findall(r"http\S+/sign-in/link/\S+", self.log.read_text())[-1]
        csrf = re.search(r'name="csrf" value="(\w+)"', self.http.get(link).text)[1]
        password = "only on this throwaway server"
        form = {"name": "admin", "email": "", "password": password, "again": password, "csrf": csrf}
        if self.http.post(link, data=form).status_code != 303:
            raise self._failure()

    def page(self, path: str) -> None:
        self.http.get(path).raise_for_status()

    def value(self, query: str) -> Any:
        return self.sql(query)[0][0]

    def kill_server(self) -> None:
        self._servers[0].kill()

    def _has_succeeded(self) -> str:
        return f"status = 'succeeded' AND id >= {self._first_run_id}"

    def _is_ready(self) -> bool:
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").is_success
        return False

    def _roots(self) -> list[psutil.Process]:
        """Include the detached keeper process, which is found by the log that it holds open."""
        roots, log = super()._roots(), str(self._home / "commands" / "keeper.log")
        for process in psutil.process_iter(["cmdline"]):
            with suppress(psutil.Error):
                is_keeper = "executors.local.keeper" in " ".join(process.info["cmdline"] or ())
                if is_keeper and any(file.path == log for file in process.open_files()):
                    roots.append(process)
        return roots
