import itertools
import math

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.standin import Fault
from tests.executors.contract import ExecutorContract, outcome, start
from tests.support.subscriptions import own_exports, received_exports


class Harness:
    """Each attempt has a site of its own, so that a fault can single it out."""

    def __init__(self, bench):
        self.bench, self._tableau = bench, bench.newsroom.tableau
        self._numbers = itertools.count()
        self._faults = {}

    @property
    def executor(self):
        return self.bench.executor

    def restart(self):
        self.bench.connect()

    def succeeding(self):
        return self._attempt()

    def failing(self, text):
        return self._attempt(code=400074, detail=text)

    def blocked(self):
        return self._attempt(delay_s=60)

    def release(self, attempt):
        self._faults[attempt.id].clear()

    def _attempt(self, **fault):
        site = self._tableau.add_site(f"site-{next(self._numbers)}")
        self.bench.newsroom.users["ann"].roles[site] = "Viewer"
        self._tableau.view_catalog.add_view(site.add_workbook("Finance/Board"), "Overview")
        attempt = self.bench.attempt(site.content_url, to=["ann"])
        self._faults[attempt.id] = Fault("view_image", site.content_url, math.inf, **fault)
        self._tableau.inject(self._faults[attempt.id])
        return attempt


class TestSubscriptions(ExecutorContract):
    @pytest.fixture
    def harness(self, bench):
        return Harness(bench)

    def test_a_start_whose_reply_was_lost_is_found(self, harness, smtp):
        """The work ends with its executor, so a fresh one finds none, and starts it again."""
        attempt = harness.succeeding()
        lost = harness.executor.start(attempt, lambda: True)
        assert harness.executor.find(attempt, claimed=()).job_id == lost.job_id
        outcome(harness.executor, attempt)
        harness.restart()
        assert harness.executor.find(attempt, claimed=()) is None
        assert harness.bench.finish(start(harness.executor, attempt)).state is JobState.SUCCEEDED
        assert received_exports(smtp) == own_exports("ann")
