import copy
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from slotwise.core.model.estimates import FIRST_GUESS_S, Estimates


def taught(**durations_s):
    """`a_one=[1, 2]` is two runs of the task a/one."""
    estimates = Estimates()
    for key, each in durations_s.items():
        for duration_s in each:
            estimates.learn(key.replace("_", "/"), key[0], duration_s, now=100)
    estimates.refresh_median()
    return estimates


@pytest.mark.parametrize("runs", [1, 2, 200])
def test_a_steady_task_gets_its_own_duration_whatever_its_neighbours_take(runs):
    estimates = taught(a_slow=[7200] * 50, a_quick=[2] * runs)
    assert estimates.typical_s("a/quick", "a") == pytest.approx(2)
    assert estimates.expected_s("a/quick", "a") == pytest.approx(2)


def test_a_new_task_is_taken_to_be_like_its_sites_or_else_like_everyones():
    assert taught().expected_s("a/new", "a") == taught().typical_s("a/new", "a") == FIRST_GUESS_S
    estimates = taught(a_one=[100], b_one=[900])
    assert estimates.expected_s("a/new", "a") == estimates.typical_s("a/new", "a") == 100
    assert (estimates.expected_s("c/new", "c"), estimates.typical_s("c/new", "c")) == (500, 400)


def test_running_a_quick_task_often_does_not_flatter_the_sites_new_tasks():
    estimates = taught(a_quick=[1] * 500, a_slow=[900], b_quick=[1], b_slow=[900])
    assert estimates.typical_s("a/new", "a") == estimates.typical_s("b/new", "b")


def test_one_hung_run_sways_the_rank_far_less_than_the_forecast():
    estimates = taught(a_one=[60] * 30 + [7200])
    assert estimates.typical_s("a/one", "a") < 500 < 2000 < estimates.expected_s("a/one", "a")


def test_a_lasting_change_is_followed():
    estimates = taught(a_one=[60] * 100 + [600] * 10)
    assert estimates.expected_s("a/one", "a") == pytest.approx(600, rel=0.05)
    assert estimates.typical_s("a/one", "a") > 300


def test_the_forecast_is_unbiased_for_an_uneven_task():
    estimates, forecasts_s = Estimates(), []
    for duration_s in [10, 10, 10, 970] * 100:
        estimates.learn("a/one", "a", duration_s, now=0)
        forecasts_s.append(estimates.expected_s("a/one", "a"))
    assert statistics.fmean(forecasts_s) == pytest.approx(250, rel=0.02)


def test_a_last_run_that_is_too_old_counts_as_the_median():
    estimates = taught(a_one=[30, 10], a_two=[50], a_three=[90])
    assert estimates.last_run_s("a/one", since=100) == 10
    assert estimates.last_run_s("a/one", since=101) == estimates.last_run_s("a/new", 0) == 50
    assert [estimates.is_short(f"a/{n}") for n in ("one", "two", "new")] == [True, False, False]


@given(st.lists(st.tuples(st.sampled_from("abcde"), st.floats(0, 7200)), min_size=1))
def test_the_median_is_of_the_tasks_means_and_survives_a_restart(runs):
    by_task = {f"s_{task}": [s for of, s in runs if of == task] for task, _ in runs}
    estimates = taught(**by_task)
    median_s = statistics.median(map(statistics.fmean, by_task.values()))
    assert estimates.median_s == pytest.approx(median_s)
    assert Estimates(copy.deepcopy(estimates.known)).median_s == estimates.median_s
