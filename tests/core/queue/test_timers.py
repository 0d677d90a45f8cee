from hypothesis import given
from hypothesis import strategies as st

from slotwise.core.model.clock import NEVER
from slotwise.core.queue.timers import Timers


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, 2, 3, 4, NEVER, None]))))
def test_only_each_keys_last_alarm_rings_earliest_first_then_in_the_order_set(changes):
    timers, model = Timers(), {}
    for key, at in changes:
        model.pop(key, None)
        if at is None:
            timers.clear(key)
        else:
            timers.set(key, at)
            model[key] = at
        assert timers.next_at() == min(model.values(), default=NEVER)
    assert list(timers.due(3)) == [key for key in sorted(model, key=model.get) if model[key] <= 3]
    assert [key for key in model if key in timers] == [key for key in model if model[key] == 4]


def test_moving_an_alarm_again_and_again_does_not_grow_the_heap():
    timers = Timers()
    for at in range(10_000):
        timers.set("key", at)
    assert len(timers._heap) < 100
    assert timers.next_at() == 9_999
