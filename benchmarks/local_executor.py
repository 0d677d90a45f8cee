"""The local executor's rate against bare spawning, and its keeper's size.

Run it with `python benchmarks/local_executor.py`.
"""

import os
import queue
import shutil
import statistics
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from slotwise.core.jobs import JobState, Sighting
from slotwise.core.setup import Kind
from slotwise.executors.local.executor import LocalExecutor
from slotwise.executors.protocol import Attempt

COMMANDS = 2000
AT_ONCE = 16
ROUNDS = 5
HELD = 1000


def start(executor: LocalExecutor, *command: str) -> Attempt:
    work = {"command": list(command)}
    attempt = Attempt(str(uuid.uuid4()), 1, "benchmark", "site", Kind.COMMAND, work, time.time())
    executor.start(attempt, lambda: True)
    return attempt


def bare_rate() -> float:
    program = shutil.which("true") or "/bin/true"
    began = time.perf_counter()
    for n in range(COMMANDS + AT_ONCE):
        if n >= AT_ONCE:
            os.wait()
        if n < COMMANDS:
            os.posix_spawn(program, ["true"], {})
    return COMMANDS / (time.perf_counter() - began)


def executor_rate(executor: LocalExecutor, ends: queue.SimpleQueue[Sighting]) -> float:
    began = time.perf_counter()
    for n in range(COMMANDS + AT_ONCE):
        if n >= AT_ONCE:
            end = ends.get(timeout=30)
            assert end.state is JobState.SUCCEEDED
            executor.forget([end.attempt_id])
        if n < COMMANDS:
            start(executor, "true")
    return COMMANDS / (time.perf_counter() - began)


def hold(
    executor: LocalExecutor, ends: queue.SimpleQueue[Sighting], keeper: psutil.Process
) -> None:
    attempts = [start(executor, "sleep", "120") for _ in range(HELD)]
    running = sum(s.state is JobState.RUNNING for s in executor.poll(attempts).sightings)
    cpu_s = sum(keeper.cpu_times()[:2])
    time.sleep(2)
    cpu_s = sum(keeper.cpu_times()[:2]) - cpu_s
    size_mb = keeper.memory_info().rss / 1e6
    print(f"holding {running}: keeper {size_mb:.0f} MB, {cpu_s:.2f} s of CPU in 2 s")
    began = time.perf_counter()
    for attempt in attempts:
        executor.cancel(attempt)
    cancelled = sum(ends.get(timeout=30).state is JobState.CANCELLED for _ in attempts)
    print(f"cancelled {cancelled} in {time.perf_counter() - began:.1f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        executor = LocalExecutor(Path(folder))
        ends: queue.SimpleQueue[Sighting] = queue.SimpleQueue()
        executor.watch(ends.put)
        start(executor, "sh", "-c", "echo $PPID")
        keeper = psutil.Process(int(ends.get(timeout=30).output or ""))
        print(f"idle keeper: {keeper.memory_info().rss / 1e6:.0f} MB")
        ratios = []
        for _ in range(ROUNDS):
            bare, ours = bare_rate(), executor_rate(executor, ends)
            ratios.append(ours / bare)
            print(f"bare {bare:.0f}/s, executor {ours:.0f}/s, ratio {ours / bare:.2f}")
        print(f"median ratio: {statistics.median(ratios):.2f}")
        hold(executor, ends, keeper)
        executor.close()
        keeper.wait(timeout=30)


if __name__ == "__main__":
    main()
