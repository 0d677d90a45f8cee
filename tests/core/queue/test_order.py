import pytest

from slotwise.core.model.clock import DAY, HOUR, NEVER
from slotwise.core.model.estimates import Estimates
from slotwise.core.model.setup import Environment, Policy
from slotwise.core.queue import order
from tests.support.runs import waiting_run

DURATIONS_S = {"a/short": 1, "a/middle": 2, "a/long": 5}


def environment(policy=Policy.ADAPTIVE, **settings):
    return Environment("prod", "tableau", 1, policy, **settings)


def estimates():
    known = Estimates()
    for name, duration_s in DURATIONS_S.items():
        known.learn(name, "a", duration_s, now=0)
    known.refresh_median()
    return known


def in_order(runs, policy, now=10):
    ranked = sorted(runs, key=lambda run: order.rank(run, environment(policy), estimates(), now))
    return [run.name.removeprefix("a/") for run in ranked]


@pytest.mark.parametrize(
    ("policy", "now", "expected"),
    [
        (Policy.FIFO, 10, ["long", "middle", "short"]),
        (Policy.LAST_RUN, 10, ["short", "middle", "long"]),
        (Policy.LAST_RUN, 37 * HOUR, ["long", "middle", "short"]),
        (Policy.MEDIAN_BANDS, 10, ["short", "middle", "long"]),
        (Policy.MEDIAN_BANDS, 37 * HOUR, ["short", "long", "middle"]),
        (Policy.ADAPTIVE, 10, ["short", "middle", "long"]),
        (Policy.ADAPTIVE, 400 * DAY, ["short", "middle", "long"]),
    ],
)
def test_each_policy_orders_runs_of_one_priority_in_its_own_way(policy, now, expected):
    names = ["a/long", "a/middle", "a/short"]
    runs = [waiting_run(name, at=now - 3 + n) for n, name in enumerate(names)]
    assert in_order(runs, policy, now) == expected


@pytest.mark.parametrize("policy", Policy)
def test_run_now_then_priority_come_before_any_policy(policy):
    runs = [
        waiting_run("a/short"),
        waiting_run("a/middle", priority=1),
        waiting_run("a/long", priority=100, run_now_at=5),
    ]
    assert in_order(runs, policy) == ["long", "middle", "short"]


@pytest.mark.parametrize(
    ("particulars", "by_policy"),
    [
        ({}, [50, 50, 30, 50]),
        ({"incremental": True}, [50, 50, 20, 20]),
        ({"incremental": True, "priority": 60}, [60, 60, 60, 60]),
        ({"lent_priority": 40}, [40, 40, 30, 40]),
    ],
)
def test_a_short_task_gets_a_band_only_if_it_has_no_priority_of_its_own(particulars, by_policy):
    run = waiting_run("a/short", **particulars)
    assert [order.priority(run, policy, estimates()) for policy in Policy] == by_policy


@pytest.mark.parametrize(("waited_h", "first"), [(7, "middle"), (8, "long")])
def test_waiting_earns_rank(waited_h, first):
    now = waited_h * HOUR
    runs = [waiting_run("a/long"), waiting_run("a/middle", at=now)]
    assert in_order(runs, Policy.ADAPTIVE, now)[0] == first


def test_a_run_is_urgent_in_the_last_twelfth_of_its_wait_or_from_when_it_would_be_late():
    run = waiting_run("a/long")
    assert order.urgent_at(run, environment()) == 11 * HOUR
    assert order.urgent_at(run, environment(max_wait_s=120)) == 110
    assert order.urgent_at(waiting_run("a/long", start_by=HOUR), environment()) == HOUR
    assert order.urgent_at(run, environment(Policy.MEDIAN_BANDS)) == NEVER


def test_only_time_that_counts_brings_expiry_nearer():
    assert order.expires_at(waiting_run("a/long", waited_s=HOUR), environment()) == 11 * HOUR
    assert order.expires_at(waiting_run("a/long", waiting_since=None), environment()) == NEVER
