from functools import partial

import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.core.model.setup import Kind
from slotwise.executors.spark.executor import SparkExecutor
from tests.executors import contract
from tests.executors.contract import ExecutorContract, new_attempt
from tests.spark.cluster import TIMEOUT_S, Gate, script
from tests.support.waiting import eventually


class LogAwaitingExecutor(SparkExecutor):
    """Waits for a new driver's log, since `find` cannot identify the driver without it."""

    def start(self, attempt, may_send):
        status = super().start(attempt, may_send)
        log = self.work_folder / status.job_id / "stderr"
        eventually(lambda: log.exists() and log.stat().st_size)
        return status


class SparkHarness:
    def __init__(self, cluster, folder):
        self._cluster, self._folder, self._gates = cluster, folder, {}
        self._open()

    def restart(self):
        self.executor.close()
        self._open()

    def succeeding(self):
        return new_attempt(Kind.SPARK, {"spark": script(self._folder, "pass")})

    def failing(self, text):
        return new_attempt(Kind.SPARK, {"spark": script(self._folder, f"raise OSError({text!r})")})

    def blocked(self):
        gate = Gate(self._folder)
        attempt = new_attempt(Kind.SPARK, gate.work)
        self._gates[attempt.id] = gate
        return attempt

    def release(self, attempt):
        self._gates[attempt.id].open()

    def _open(self):
        self.executor = LogAwaitingExecutor(environment_spec(self._cluster.environment()))
        self.executor.work_folder = self._cluster.folder / "work"


@pytest.fixture
def harness(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(contract, "eventually", partial(eventually, timeout_s=TIMEOUT_S))
    harness = SparkHarness(cluster, tmp_path)
    yield harness
    harness.executor.close()


class TestSpark(ExecutorContract):
    pass
