"""Seconds for 10,000 tasks on 100 sites and for 100,000 on 1,000, all due at one instant."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import httpx

from benchmarks.bench import Bench, Verdict, row, timed_s, wait_until
from benchmarks.contenders.contender import ENDLESS
from benchmarks.contenders.ours import LOCAL, Slotwise, command_task, setup_file
from benchmarks.contenders.peer import Peers
from benchmarks.witness import Witness

SIZES = (10_000, 100_000)
TASKS_PER_SITE = 100
JUDGED = ("apply", "firing", "takeover")
ASK_EVERY_S = 0.1
PATIENCE_S = 5.0  # an answer that takes longer counts as none
DAY_S = 24 * 3600


@dataclass
class Answers:
    longest_s: float = 0.0
    missed: int = 0


def measure(bench: Bench, _peers: Peers) -> Iterator[Verdict]:
    small, large = (_figures(bench, size) for size in SIZES)
    row("", *SIZES)
    for name in small:
        row(name, small[name], large[name])
    for name in JUDGED:
        yield Verdict(f"100,000 tasks ÷ 10,000: {name}", large[name] / small[name], at_most=15)
    for name in ("requests unanswered", "leases lost"):
        yield Verdict(f"100,000 tasks: {name}", large[name], at_most=0)


def _figures(bench: Bench, size: int) -> dict[str, float]:
    figures, answers = {}, Answers()
    with Slotwise(bench) as leader, Slotwise(bench) as standby:
        witness, file = Witness(leader.folder), leader.folder / "slotwise.yaml"
        file.write_bytes(_estate(size, witness))
        leader.start()
        leader.sign_in()
        with _asking(leader, answers):
            figures["apply"] = timed_s(lambda: leader.command("apply", file))
            figures["firing"] = _fire_s(leader, size, ahead_s=figures["apply"])
            figures["the first page, with all waiting"] = timed_s(lambda: leader.page("/"))
            figures["slotwise tasks"] = timed_s(lambda: leader.command("tasks"))
        figures["MB resident"] = sum(it.memory_info().rss for it in leader.processes()) / 1e6
        with _sharing(standby, leader.database), _asking(standby, answers):
            figures["takeover"] = witness.delay_s(lambda: _take_over(leader, standby))
            figures["leases lost"] = leader.value("SELECT epoch FROM lease") - 2
    figures["the API's longest answer"] = answers.longest_s
    figures["requests unanswered"] = answers.missed
    return figures


def _estate(size: int, witness: Witness) -> bytes:
    task = command_task(ENDLESS, schedule="once")
    tasks = {f"site{n // TASKS_PER_SITE}/task{n}": task for n in range(size)}
    tasks["spare/witness"] = {"environment": "spare", "command": witness.command}
    schedules = _due_at(int(time.time()) + 3600)
    return setup_file(tasks, environments={"local": LOCAL, "spare": LOCAL}, schedules=schedules)


def _due_at(instant: int) -> dict[str, object]:
    """`daily` has only minutes. An interval counts from midnight, and past noon it fits once."""
    hours_behind = instant % DAY_S // 3600 - 13
    interval_s = instant % DAY_S - hours_behind * 3600
    return {"once": {"every": f"{interval_s}s", "timezone": f"Etc/GMT{hours_behind:+}"}}


def _fire_s(node: Slotwise, size: int, ahead_s: float) -> float:
    """From the instant until every run is stored, and the first have been started."""
    due_at = int(time.time() + ahead_s) + 1
    node.apply(setup_file({}, schedules=_due_at(due_at)))
    if time.time() > due_at:
        raise RuntimeError("The schedule was moved too late.")
    time.sleep(due_at - time.time())
    has_fired = f"SELECT last_run_id = {size} FROM lease"
    has_started = "SELECT count(*) FROM runs WHERE status = 'running'"
    wait_until(lambda: node.value(has_fired) and node.value(has_started), every_s=0.05)
    return time.time() - due_at


@contextmanager
def _sharing(node: Slotwise, database: str) -> Iterator[None]:
    own, node.database = node.database, database
    try:
        node.start()
        node.api("GET", "/tasks", params={"limit": 1})  # as a standby that people use
        yield
    finally:
        node.database = own


def _take_over(leader: Slotwise, standby: Slotwise) -> None:
    def is_accepted() -> bool:
        with suppress(httpx.HTTPStatusError):
            standby.trigger(["spare/witness"])
            return True
        return False

    leader.kill_server()
    wait_until(is_accepted)


@contextmanager
def _asking(node: Slotwise, answers: Answers) -> Iterator[None]:
    """Keep asking for the status, which checks a token and reads the database."""
    done = threading.Event()

    def ask() -> None:
        while not done.wait(ASK_EVERY_S):
            began_s = time.perf_counter()
            try:
                node.api("GET", "/status", timeout=PATIENCE_S)
            except httpx.HTTPError:
                answers.missed += 1
            answers.longest_s = max(answers.longest_s, time.perf_counter() - began_s)

    asker = threading.Thread(target=ask)
    asker.start()
    try:
        yield
    finally:
        done.set()
        asker.join()
