import contextlib

from slotwise.executors.tableau.adaptive_timeout import AdaptiveTimeout
from slotwise.tableau import wait_budget
from slotwise.tableau.errors import NoReply


def test_the_limit_grows_for_a_slow_tableau_and_shrinks_again(timer):
    timeout, limits_s = AdaptiveTimeout(timer), []
    for takes_s in (60, 60, 60, 60, 60, 5, 0.1, 0.1):
        with contextlib.suppress(NoReply), wait_budget.limit(30), timeout.limit():
            limits_s.append(wait_budget.remaining_s())
            timer.now += takes_s
            if takes_s > limits_s[-1]:
                raise NoReply
    assert limits_s == [3, 6, 12, 24, 30, 30, 10, 3]
