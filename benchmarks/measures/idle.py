"""Seconds from launch to ready; then memory and processor time with nothing to do."""

import time
from collections.abc import Iterator
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.contenders.contender import TRIVIAL, Contender, Job
from benchmarks.contenders.ours import Slotwise
from benchmarks.contenders.peer import Peers
from benchmarks.harness import SITES, Harness, Verdict, print_row, timed_s, wait_until

SETTLE_S = 3.0
WATCH_S = 20.0


class Cost(NamedTuple):
    ready_s: float
    resident_mb: float
    proportional_mb: float  # which counts the pages that forked processes share only once
    core_percent: float


def measure(harness: Harness, peers: Peers) -> Iterator[Verdict]:
    print_row("", "ready, s", "RSS, MB", "PSS, MB", "% of a core")
    costs = {}
    for kind in (Slotwise, *peers):
        with kind(harness) as contender:
            costs[kind.name] = _cost(contender)
        print_row(kind.name, *costs[kind.name])
    ours = costs[Slotwise.name]
    yield Verdict("Idle: MB resident, with the keeper", ours.resident_mb, at_most=120)
    yield Verdict("Idle: % of a core", ours.core_percent, at_most=1)
    if "Airflow" in costs:
        ratio = ours.ready_s / costs["Airflow"].ready_s
        yield Verdict("Time to ready ÷ Airflow's", ratio, at_most=0.2)


def _cost(contender: Contender) -> Cost:
    """Time the start, then measure after one job, to count whatever is started on first use."""
    contender.migrate()
    readies_s = []
    for _ in range(contender.rounds):
        readies_s.append(timed_s(contender.start))
        contender.stop()
    contender.prepare_trigger(Job(SITES[0], TRIVIAL))()
    wait_until(contender.succeeded, every_s=0.2)
    time.sleep(SETTLE_S)
    watch_s = WATCH_S if isinstance(contender, Slotwise) else WATCH_S / 4
    before_s = _processor_s(contender)
    time.sleep(watch_s)
    core_percent = 100 * (_processor_s(contender) - before_s) / watch_s
    sizes = []
    for process in contender.processes():
        with suppress(psutil.NoSuchProcess):
            sizes.append(process.memory_full_info())
    rss, pss = sum(size.rss for size in sizes), sum(size.pss for size in sizes)
    return Cost(median(readies_s), rss / 1e6, pss / 1e6, core_percent)


def _processor_s(contender: Contender) -> float:
    total_s = 0.0
    for process in contender.processes():
        with suppress(psutil.NoSuchProcess):
            total_s += sum(process.cpu_times()[:4])  # including children that have ended
    return total_s
