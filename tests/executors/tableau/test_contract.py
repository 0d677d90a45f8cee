import itertools

import pytest

from slotwise.standin import Plan
from tests.executors.contract import ExecutorContract
from tests.support.tableau import HELD, flow_run, refresh


class Harness:
    def __init__(self, tableau, connect, publish, attempt_on):
        self._tableau, self._connect = tableau, connect
        self._publish, self._attempt_on = publish, attempt_on
        self._numbers = itertools.count()
        self._content = {}
        self.executor = connect()

    def restart(self):
        self.executor.close()
        self.executor = self._connect()

    def succeeding(self):
        return self._attempt(Plan())

    def failing(self, text):
        return self._attempt(Plan(error=text))

    def blocked(self):
        return self._attempt(HELD)

    def release(self, attempt):
        (job,) = self._tableau.jobs(self._content[attempt.id])
        self._tableau.release(job)

    def _attempt(self, plan):
        path = f"Finance/Item {next(self._numbers)}"
        attempt = self._attempt_on(path)
        self._content[attempt.id] = self._publish(path, plan)
        return attempt


class TestRefreshes(ExecutorContract):
    @pytest.fixture
    def harness(self, tableau, finance, connect):
        return Harness(tableau, connect, finance.add_datasource, refresh)


class TestFlows(ExecutorContract):
    @pytest.fixture
    def harness(self, tableau, finance, connect):
        return Harness(tableau, connect, finance.add_flow, flow_run)
