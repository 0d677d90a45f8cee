"""Real servers on loopback: as a process that can be killed, or inside the test's own."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx

from slotwise.server.folder import StateFolder
from slotwise.server.running import running
from slotwise.server.settings import Settings
from slotwise.services.clients import new_token, token_hash
from slotwise.store.clients import Client, save_client
from tests.support.waiting import eventually

LOCAL = {"etl": {"type": "local", "slots": 4}}


def command_task(command="true", **more):
    return {"environment": "etl", "command": command, **more}


def site_file(site, tasks, environments=LOCAL, **more):
    """JSON is YAML too."""
    return json.dumps({"environments": environments, "sites": {site: {"tasks": tasks, **more}}})


class Latch:
    """A command that notes each of its starts, and goes on until the test lets it end."""

    def __init__(self, folder, name="latch"):
        self._starts, self._open = folder / f"{name}.starts", folder / f"{name}.open"
        starts, is_open = shlex.quote(str(self._starts)), shlex.quote(str(self._open))
        self.command = (
            f"echo start >> {starts}; echo began; "
            f"for _ in $(seq 1200); do [ -e {is_open} ] && break; sleep 0.05; done; echo done"
        )

    def starts(self):
        return len(self._starts.read_text().split()) if self._starts.exists() else 0

    def open(self):
        self._open.touch()


class Api:
    """Requests to whichever server the state folder names now."""

    def __init__(self, home, token=None):
        self.folder = StateFolder(home)
        self._token = token

    def request(self, method, path, headers=None, **options):
        bearer = {"Authorization": f"Bearer {self._token or self.folder.read('token')}"}
        return httpx.request(
            method,
            f"{self.folder.read('url')}/api/v1{path}",
            headers=bearer if headers is None else headers,
            **{"trust_env": False, "verify": False, "timeout": 60, **options},
        )

    def get(self, path, **query):
        return _body(self.request("GET", path, params=query))

    def post(self, path, **body):
        return _body(self.request("POST", path, json=body))

    def apply(self, text, **query):
        return _body(self.request("POST", "/setup", content=text, params=query))

    def result(self, run):
        result = self.get(f"/runs/{run['id']}/result", wait=30)
        assert result["ended"], result
        return result

    def probe(self, path="/readyz"):
        """The status, or None with no server."""
        if (url := self.folder.read("url")) is None:
            return None
        try:
            return httpx.get(url + path, trust_env=False, verify=False).status_code
        except httpx.TransportError:
            return None


def _body(response):
    assert response.status_code == 200, response.text
    return response.json()


class ServerProcess(Api):
    def __init__(self, home, database_url=None):
        super().__init__(home)
        own = {name: value for name, value in os.environ.items() if "SLOTWISE" not in name}
        self.environment = {**own, "SLOTWISE_HOME": str(home), "SLOTWISE_DB": database_url or ""}
        self.log = home.with_name(f"{home.name}.log")
        self.process = None
        self._children = []

    def start(self, *arguments):
        with self.log.open("a") as log:
            self.process = self.spawn("serve", "--port", "0", *arguments, stdout=log, stderr=log)

        def is_ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.probe() == 200

        eventually(is_ready, 60)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(30)

    def spawn(self, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
        child = subprocess.Popen(
            [sys.executable, "-m", "slotwise", *map(str, arguments)],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            text=True,
        )
        self._children.append(child)
        return child

    def slotwise(self, *arguments):
        child = self.spawn(*arguments)
        out, err = child.communicate(timeout=60)
        return subprocess.CompletedProcess(arguments, child.returncode, out, err)

    def close(self):
        for child in self._children:
            with child:
                child.kill()


class InProcess(Api):
    def __init__(self, home, backend):
        super().__init__(home)
        self.backend = backend

    def as_client(self, name, role, sites=(), expires_at=None):
        token = new_token()
        with self.backend.database.write() as transaction:
            save_client(transaction, Client(token_hash(token), name, role, sites, expires_at))
        return Api(self.folder.path, token)


@contextmanager
def in_process(home, database_url=None):
    url = database_url or f"sqlite:///{home / 'slotwise.db'}"
    settings = Settings(StateFolder(home), url, "127.0.0.1", 0, "test")
    with running(settings, None, threading.Event()) as backend:
        server = InProcess(home, backend)
        eventually(lambda: server.probe() == 200)
        yield server
