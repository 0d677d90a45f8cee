"""Builds the request that starts a driver."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from slotwise.config.work import SparkWork
from slotwise.executors.protocol import Attempt

_MARKER_SETTING = "spark.slotwise.attempt"
_PYTHON_RUNNER = "org.apache.spark.deploy.PythonRunner"
_WORKERS_COPY = "{{USER_JAR}}"  # a worker puts the path of the file that it fetched here

# Spark kills a driver's JVM and leaves its Python child running. This stands between the two:
# its input is a pipe from the JVM, and when that closes it kills the application's process group.
_GUARD = """\
import os, signal, subprocess, sys, threading
app = subprocess.Popen([sys.executable, *sys.argv[1:]], stdin=subprocess.DEVNULL, \
start_new_session=True)
threading.Thread(target=lambda: (os.read(0, 1), os.killpg(app.pid, signal.SIGKILL)), \
daemon=True).start()
sys.exit(app.wait() if app.wait() >= 0 else 128 - app.wait())
"""


def main_class(work: SparkWork) -> str:
    return work.main_class or _PYTHON_RUNNER


def application_name(attempt: Attempt) -> str:
    return f"{attempt.name}, run {attempt.run_id}"


def marker(attempt: Attempt) -> str:
    """The text that identifies the attempt in the launch command at the top of a driver's log."""
    return f'"-D{_MARKER_SETTING}={attempt.id}"'


def build_request(
    attempt: Attempt, work: SparkWork, shared_conf: Mapping[str, str], variables: Mapping[str, str]
) -> dict[str, Any]:
    resource = _as_uri(work.spark)
    conf = {"spark.app.name": application_name(attempt), **shared_conf, **work.conf}
    conf[_MARKER_SETTING] = attempt.id
    if work.main_class:
        arguments = work.args
        conf["spark.jars"] = _joined(conf.get("spark.jars"), resource)  # for its executors
    else:
        arguments = _python_arguments(work, conf.get("spark.submit.pyFiles", ""))
        if "spark.submit.pyFiles" in conf:
            conf["spark.files"] = _joined(conf.get("spark.files"), conf["spark.submit.pyFiles"])
    return {
        "action": "CreateSubmissionRequest",
        "clientSparkVersion": "",
        "appResource": resource,
        "mainClass": main_class(work),
        "appArgs": arguments,
        "sparkProperties": conf,
        "environmentVariables": variables,
    }


def _python_arguments(work: SparkWork, py_files: str) -> list[str]:
    """The runner takes a file and a search path, and runs `python FILE REST`."""
    files = (each.strip() for each in py_files.split(","))
    on_worker = (each for each in files if urlsplit(each).scheme in ("", "file", "local"))
    return ["-c", _joined(*on_worker), _GUARD, _WORKERS_COPY, *work.args]


def _as_uri(place: str) -> str:
    return f"file:{quote(place)}" if place.startswith("/") else place.replace(" ", "%20")


def _joined(*lists: str | None) -> str:
    return ",".join(filter(None, lists))
