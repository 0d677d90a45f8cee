"""A real standalone cluster from the pyspark package, on loopback, and applications for it."""

import os
import shutil
import socket
import subprocess
import sys
import textwrap
import uuid
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

import httpx
import psutil

from tests.support.waiting import eventually

HOW_TO_GET = "Needs pyspark and Java 17: apt-get install default-jdk-headless; make test-spark"
TIMEOUT_S = 300
DIRECT = {"trust_env": False, "timeout": 60}
SMALL = {
    "spark.driver.memory": "512m",
    "spark.executor.memory": "512m",
    "spark.cores.max": "1",
    "spark.ui.enabled": "false",
}
UNPLACEABLE = {"spark.driver.memory": "900g"}


def spark_home():
    package = find_spec("pyspark")
    return Path(package.origin).parent if package and shutil.which("javac") else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self._daemons = []

    def start(self):
        self._port, self.url, self.ui_url = self.add_master()
        self.add_worker()

    def add_worker(self):
        self._daemon(
            "worker.Worker",
            ["--webui-port", free_port(), "--cores", 8, "--memory", "8g"],
            ["--work-dir", self.folder / "work", f"spark://127.0.0.1:{self._port}"],
        )
        eventually(lambda: self.page().get("aliveworkers"), TIMEOUT_S)

    def add_master(self, *settings):
        port, rest_port, ui_port = free_port(), free_port(), free_port()
        rest = ["spark.master.rest.enabled=true", f"spark.master.rest.port={rest_port}"]
        ports = ["--port", port, "--webui-port", ui_port]
        self._daemon("master.Master", ports, settings=[*rest, *settings])
        return port, f"http://127.0.0.1:{rest_port}", f"http://127.0.0.1:{ui_port}"

    def environment(self, **keys):
        usual = {"url": self.url, "ui_url": self.ui_url, "conf": SMALL, "poll_every": "200ms"}
        return {"type": "spark", "slots": 4, **usual, **keys}

    def page(self, ui_url=None):
        with suppress(httpx.TransportError, ValueError):
            return httpx.get(f"{ui_url or self.ui_url}/json/", **DIRECT).json()
        return {}

    def drivers(self):
        page = self.page()
        return {it["id"]: it["state"] for it in page["activedrivers"] + page["completeddrivers"]}

    def kill_drivers(self):
        for driver in self.page()["activedrivers"]:
            httpx.post(f"{self.url}/v1/submissions/kill/{driver['id']}", **DIRECT)
        eventually(lambda: not self.page()["activedrivers"], TIMEOUT_S)

    def processes(self):
        daemons = [psutil.Process(it.pid) for it in self._daemons if it.poll() is None]
        return [*daemons, *(child for it in daemons for child in it.children(recursive=True))]

    def listening_addresses(self):
        sockets = []
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):  # a starting executor runs brief commands
                sockets += process.net_connections()
        listening = (it for it in sockets if it.status == psutil.CONN_LISTEN)
        return {it.laddr.ip.removeprefix("::ffff:") for it in listening}

    def stop_last(self):
        with self._daemons.pop() as daemon:
            children = psutil.Process(daemon.pid).children(recursive=True)
            daemon.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def stop(self):
        processes = self.processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for daemon in self._daemons:
            daemon.wait()

    def _daemon(self, role, *arguments, settings=()):
        environment = {
            **{name: value for name, value in os.environ.items() if "SPARK" not in name},
            "SPARK_HOME": str(spark_home()),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(self.folder),
            "SPARK_DAEMON_CLASSPATH": str(self.folder),
            "SPARK_DAEMON_MEMORY": "256m",
            "SPARK_MASTER_OPTS": " ".join(f"-D{each}" for each in settings),
            "PYSPARK_PYTHON": sys.executable,
            "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # quick to start
        }
        command = [spark_home() / "bin/spark-class", f"org.apache.spark.deploy.{role}"]
        command += ["--host", "127.0.0.1", *(each for part in arguments for each in part)]
        with (self.folder / f"{role}-{len(self._daemons)}.log").open("w") as log:
            self._daemons.append(
                subprocess.Popen(
                    list(map(str, command)),
                    env=environment,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )


def build_jar(folder):
    """The classes stay in the folder too, where masters find them."""
    sources, libraries = Path(__file__).parent.glob("*.java"), spark_home() / "jars/*"
    subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", folder, *sources], check=True)
    with ZipFile(folder / "sum.jar", "w") as jar:
        jar.write(folder / "Sum.class", "Sum.class")
    return jar.filename


def script(folder, code):
    path = folder / f"app {uuid.uuid4().hex[:8]}.py"
    path.write_text(textwrap.dedent(code))
    return str(path)


class Gate:
    """An application that notes the process of each of its starts, and waits to be let through."""

    def __init__(self, folder, first=""):
        self.path = script(
            folder,
            f"""
            import os, sys, time
            {first}
            with open(sys.argv[1] + ".starts", "a") as starts:
                print(os.getpid(), file=starts)
            for _ in range({TIMEOUT_S * 10}):
                if os.path.exists(sys.argv[1] + ".open"):
                    break
                time.sleep(0.1)
            """,
        )
        self.work = {"spark": self.path, "args": [self.path]}

    def starts(self):
        noted = Path(f"{self.path}.starts")
        return list(map(int, noted.read_text().split())) if noted.exists() else []

    def reached(self):
        return psutil.Process(eventually(self.starts, TIMEOUT_S)[-1])

    def open(self):
        Path(f"{self.path}.open").touch()


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
