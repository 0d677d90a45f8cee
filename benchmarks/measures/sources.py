"""Starts per second of other work, while 10,000 runs wait behind one source."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.contenders.contender import ENDLESS, TRIVIAL, Job
from benchmarks.contenders.ours import Slotwise, command_task, setup_file
from benchmarks.contenders.peer import Peers
from benchmarks.harness import SITES, Harness, Verdict, print_row, wait_until
from benchmarks.measures.starts import starts_per_s
from slotwise.core.lifecycle.source_outages import WITNESSES

BACKLOG = 10_000
BRIEF = ["sleep", "0.1"]
MIN_TURNS = 10


class State(StrEnum):
    FULL = "at its limit"
    TURNING = "turning over"
    CLOSED = "closed"
    DOWN = "down"


class Round(NamedTuple):
    starts_per_s: float
    cpu_ms: float  # the server's, for each job of the other work
    turns: int  # how many of the source's own jobs ended


def measure(harness: Harness, peers: Peers) -> Iterator[Verdict]:
    rounds: dict[State | None, list[Round]] = {state: [] for state in (None, *State)}
    ratios: dict[State, list[tuple[float, float]]] = {state: [] for state in State}
    for _ in range(Slotwise.rounds):
        for state in State:  # each has a usual round just before it, so noise affects both alike
            usual, behind = _round(harness, None), _round(harness, state)
            rounds[None].append(usual)
            rounds[state].append(behind)
            rate = behind.starts_per_s / usual.starts_per_s
            ratios[state].append((rate, usual.cpu_ms / behind.cpu_ms))
    print_row("The source is", "starts/s", "CPU ms each", "its own jobs")
    for state, each in rounds.items():
        print_row(state or "not used", *map(median, zip(*each, strict=True)))
    for state, each in ratios.items():
        by_clock, by_cpu = map(median, zip(*each, strict=True))
        yield Verdict(f"Starts with a source {state} ÷ usual", by_clock, at_least=0.8)
        yield Verdict("  the same for each second of CPU", by_cpu, 0.8, is_optional=True)


def _round(harness: Harness, state: State | None) -> Round:
    with _WithSource(harness, state) as server:
        rate = starts_per_s(server)
        turns = server.check_source() if state else 0
        return Round(rate, server.cpu_ms_per_job(), turns)


class _WithSource(Slotwise):
    """Queues the source's runs first and at a better priority, on 100 sites of their own."""

    def __init__(self, harness: Harness, state: State | None) -> None:
        super().__init__(harness)
        self._state = state
        self._is_up = self.folder / "up"
        self._samples: dict[int, float] = {}  # CPU seconds, when this many had first succeeded

    def define(self, jobs: Sequence[Job]) -> list[str]:
        return [*(self._define_backlog() if self._state else ()), *super().define(jobs)]

    def succeeded(self) -> int:
        if count := super().succeeded():
            self._samples.setdefault(
                count, sum(psutil.Process(self._servers[0].pid).cpu_times()[:2])
            )
        return count

    def cpu_ms_per_job(self) -> float:
        first, last = min(self._samples), max(self._samples)
        return 1000 * (self._samples[last] - self._samples[first]) / (last - first)

    def check_source(self) -> int:
        """Raise unless the source held its runs back as intended. Returns how many have ended."""
        ours = f"FROM runs WHERE site LIKE 'reader%' AND id >= {self._first_run_id}"
        ended = self.value(f"SELECT count(ended_at) {ours}")
        last_id = self.value(f"SELECT max(id) {ours} AND status = 'queued'")
        reason = self.api("GET", f"/runs/{last_id}").json()["reason"]
        match self._state:
            case State.FULL:
                is_right = reason == "source_limit" and not ended
            case State.TURNING:  # at any one moment, a place may be free
                is_right = MIN_TURNS <= ended < BACKLOG / 10
            case State.CLOSED:
                is_right = reason == "source_closed" and not ended
            case _:
                is_right = reason == "source_down" and ended < MIN_TURNS
        if not is_right:
            raise RuntimeError(f"The source was not {self._state}: {ended} ended, then {reason}.")
        return ended

    def _define_backlog(self) -> list[str]:
        an_hour_ago = f"{datetime.now(UTC) - timedelta(hours=1):%H:%M}"
        source, command = {
            State.FULL: ({"concurrent": 1}, ENDLESS),
            State.TURNING: ({"concurrent": 2}, BRIEF),
            State.CLOSED: ({"closed": {"daily": an_hour_ago, "for": "6h"}}, TRIVIAL),
            State.DOWN: ({}, ["test", "-e", str(self._is_up)]),
        }[self._state]
        task = command_task(command, reads=["erp"], priority=20)
        names = [f"reader{number % len(SITES)}/task{number}" for number in range(BACKLOG)]
        self.apply(setup_file(dict.fromkeys(names, task), timezone="UTC", sources={"erp": source}))
        if self._state is State.DOWN:
            self._is_up.touch()
            self._run_to_the_end(names[:WITNESSES])
            self._is_up.unlink()
            self._run_to_the_end(names[:WITNESSES])
        return names

    def _run_to_the_end(self, names: list[str]) -> None:
        self.trigger(names)
        wait_until(lambda: not self.value("SELECT count(*) FROM runs WHERE ended_at IS NULL"))

    def _has_succeeded(self) -> str:
        return f"{super()._has_succeeded()} AND site NOT LIKE 'reader%'"
