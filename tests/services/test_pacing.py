from types import SimpleNamespace

import pytest

from slotwise.services import pacing


def test_work_runs_freely_for_its_burst_and_then_takes_a_tenth_of_a_processor(monkeypatch):
    clock = SimpleNamespace(now_s=0.0, worked_s=0.0)
    clock.monotonic, clock.thread_time = lambda: clock.now_s, lambda: clock.worked_s
    monkeypatch.setattr(pacing, "time", clock)

    def rest(seconds):
        clock.now_s += seconds

    def time_to_work(seconds):
        begun_s = clock.now_s
        for _ in range(100 * seconds):
            clock.now_s, clock.worked_s = clock.now_s + 0.01, clock.worked_s + 0.01
            assert pacer.allows()
        return clock.now_s - begun_s

    pacer = pacing.Pacer(SimpleNamespace(wait=rest), burst_s=5)
    assert time_to_work(5) == pytest.approx(5, rel=0.1)
    time_to_work(1)
    assert time_to_work(2) == pytest.approx(20, rel=0.1)
    rest(60)
    assert time_to_work(5) == pytest.approx(5, rel=0.1)
