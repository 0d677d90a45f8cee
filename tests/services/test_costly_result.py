from types import SimpleNamespace

import pytest

from slotwise.services import costly_result
from slotwise.services.costly_result import CostlyResult


@pytest.mark.parametrize(
    ("work_s", "later_s", "is_reused"),
    [(0.1, 0, False), (1, 29, True), (1, 31, False), (10, 119, True), (10, 121, False)],
)
def test_only_a_slow_result_is_reused_and_not_for_long(monkeypatch, work_s, later_s, is_reused):
    clock = SimpleNamespace(s=0.0, monotonic=lambda: clock.s, thread_time=lambda: clock.s)
    monkeypatch.setattr(costly_result, "time", clock)

    def make():
        clock.s += work_s
        return object()

    result = CostlyResult()
    first = result.get(make)
    clock.s += later_s
    assert (result.get(make) is first) == is_reused
