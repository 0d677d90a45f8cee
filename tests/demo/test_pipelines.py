from contextlib import closing
from itertools import pairwise

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.demo import pipelines
from slotwise.services.backend import Backend
from tests.support.rig import Rig

STARTED_AT = 20_000 * DAY + 9 * HOUR


def test_the_history_and_the_live_reports_join_with_no_gap_or_repeat():
    whole = pipelines.reports(STARTED_AT, STARTED_AT - DAY, STARTED_AT + DAY)
    edges = [STARTED_AT + n * 10 * MINUTE for n in range(-144, 145)]
    assert [it for span in pairwise(edges) for it in pipelines.reports(STARTED_AT, *span)] == whole


def test_within_half_an_hour_loads_come_twice_late_after_a_failure_and_not_at_all(
    database, monkeypatch
):
    rig, told = Rig(database), []
    started_at = rig.now

    def report(_backend, _caller, given):
        told.extend((round((rig.now - started_at) / MINUTE), it.outcome) for it in given.loads)

    monkeypatch.setattr(pipelines.reporting, "report", report)
    with closing(Backend(database)) as backend:
        live = pipelines.LivePipelines(backend, started_at)
        for _ in range(24 * 6):
            rig.now += 10
            live._tick()
    assert [minute for minute, _ in told] == [0, 2, 6, 10, 11, 20]
    assert [minute for minute, outcome in told if outcome == "failed"] == [10]
