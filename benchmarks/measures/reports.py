"""From a report of loads to its runs: for one table when idle, and for thousands at once."""

import random
import threading
import time
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import httpx

from benchmarks.contenders.contender import TRIVIAL
from benchmarks.contenders.ours import Slotwise, command_task, setup_file
from benchmarks.contenders.peer import Peers
from benchmarks.harness import SITES, Harness, Verdict, print_row, wait_until
from benchmarks.measures.latency import PAUSES_S, TRIGGERS, WARM_UPS
from benchmarks.start_detector import StartDetector

TABLES, TASKS = 5000, 10_000
ROUNDS = 3
ON_LOADS = {"when": "any_loaded", "settle": "0s"}
GIVES_UP_AFTER_S = 5.0  # as OpenLineage's client does


class Burst(NamedTuple):
    took_s: float
    slowest_answer_s: float
    unanswered: int


def measure(harness: Harness, peers: Peers) -> Iterator[Verdict]:
    trigger_ms, report_ms = _delays_ms(harness)
    print_row("", "p50 ms")
    print_row("trigger to start", trigger_ms)
    print_row("report to start", report_ms)
    yield Verdict("Report to start ÷ trigger to start", report_ms / trigger_ms, at_most=2)

    small, large = zip(
        *((_burst(harness, 0.1), _burst(harness, 1)) for _ in range(ROUNDS)), strict=True
    )
    print_row("Tables, tasks", "queued in s", "slowest API s")
    for share, bursts in ((0.1, small), (1, large)):
        took_s, slowest_s, _ = zip(*bursts, strict=True)
        print_row(f"{TABLES * share:,.0f}, {TASKS * share:,.0f}", median(took_s), max(slowest_s))
    ratio = median(it.took_s for it in large) / median(it.took_s for it in small)
    yield Verdict("One report, ten times the tables and tasks", ratio, at_most=15)
    yield Verdict("  API calls unanswered meanwhile", sum(it.unanswered for it in large), at_most=0)


def _delays_ms(harness: Harness) -> tuple[float, float]:
    """The same task is triggered and reported to in turn, so that noise affects both alike."""
    with Slotwise(harness) as server:
        detector, draw, name = StartDetector(server.folder), random.Random(1), f"{SITES[0]}/task"
        server.start()
        task = command_task(detector.command, reads="dw/orders", **ON_LOADS)
        server.apply(setup_file({name: task}, sources={"dw": {}}))
        causes = (lambda: server.trigger([name]), lambda: _report(server, ["dw/orders"]))
        delays_ms: tuple[list[float], ...] = ([], [])
        for _ in range(WARM_UPS + TRIGGERS):
            for cause, found in zip(causes, delays_ms, strict=True):
                time.sleep(draw.uniform(*PAUSES_S))
                found.append(1000 * detector.delay_s(cause))
    return median(delays_ms[0][WARM_UPS:]), median(delays_ms[1][WARM_UPS:])


def _burst(harness: Harness, share: float) -> Burst:
    """Each task reads three tables. They are paused, so that only the queuing is measured."""
    draw, count = random.Random(1), round(TASKS * share)
    tables = [f"dw/db.marts.table{number}" for number in range(round(TABLES * share))]
    tasks = {
        f"{SITES[number % len(SITES)]}/task{number}": command_task(
            TRIVIAL, reads=draw.sample(tables, 3), **ON_LOADS
        )
        for number in range(count)
    }
    with Slotwise(harness) as server:
        server.start()
        server.apply(setup_file(tasks, sources={"dw": {}}))
        server.api("POST", "/pause", json={"scope": "environment", "names": ["local"]})
        harness.checkpoint()
        answers_s: list[float | None] = []
        is_done = threading.Event()
        asker = threading.Thread(target=_keep_asking, args=(server, is_done, answers_s))
        asker.start()
        began_s = time.perf_counter()
        try:
            _report(server, tables)
            wait_until(lambda: server.value("SELECT last_run_id FROM lease") == count)
            took_s = time.perf_counter() - began_s
        finally:
            is_done.set()
            asker.join()
    return Burst(took_s, max(filter(None, answers_s), default=0.0), answers_s.count(None))


def _report(server: Slotwise, tables: list[str]) -> None:
    server.api("POST", "/loads", json={"tables": tables})


def _keep_asking(server: Slotwise, is_done: threading.Event, answers_s: list[float | None]) -> None:
    while not (answers_s and is_done.wait(0.1)):
        began_s = time.perf_counter()
        try:
            server.api("GET", "/loads", params={"limit": 1}, timeout=GIVES_UP_AFTER_S)
            answers_s.append(time.perf_counter() - began_s)
        except httpx.HTTPError:
            answers_s.append(None)
