import time
from contextlib import closing
from queue import SimpleQueue
from types import SimpleNamespace

from slotwise.engine.call_runner import CallRunner
from slotwise.engine.calls import Call, Verb
from slotwise.executors.protocol import JobReport, Unreachable

SITES = "abcdefg"


class Hanging:
    """Each call that reaches it while it hangs stands for one timeout."""

    hangs, timeouts = True, 0

    def survey(self, site):
        self.probe()
        return JobReport(unfinished={site: []})

    def probe(self):
        if self.hangs:
            self.timeouts += 1
            raise Unreachable("No reply came within 30 s.")

    def lane(self, site):
        return ""

    def watch(self, tell):
        pass


def test_an_environment_that_hangs_costs_two_timeouts_however_many_calls_wait():
    executor, results = Hanging(), SimpleQueue()
    clock = SimpleNamespace(now=time.time)
    runner = CallRunner(clock, lambda *_: executor, executor, lambda: True, results.put)

    def make(calls):
        runner.make(calls)
        return [results.get(timeout=60) for _ in calls]

    surveys = [Call(Verb.SURVEY, "prod", 0.0, site) for site in SITES]
    with closing(runner):
        runner.configure({"prod": SimpleNamespace(executor_keys=tuple)}, {})
        assert all(result.outage for result in make(surveys))
        assert executor.timeouts == 2
        executor.hangs = False
        make([Call(Verb.PROBE, "prod", 0.0)])
        assert [site for result in make(surveys) for site in result.report.unfinished] == [*SITES]
