"""Random estates under a load that never lets up."""

from collections import Counter
from random import Random
from zoneinfo import ZoneInfo

import pytest

from slotwise.core.board import Board
from slotwise.core.model.clock import HOUR
from slotwise.core.model.recurrence import Every
from slotwise.core.model.setup import Environment, Kind, Policy, Schedule, Setup, Source, Task
from slotwise.core.model.state import StoredState
from slotwise.replay.simulator import Simulator

START = 1_799_020_800.0
SOURCES = "pqrs"


def estate(rng):
    policy = rng.choice([Policy.FIFO, Policy.ADAPTIVE])
    environments = {name: Environment(name, "local", 20, policy) for name in "xyz"}
    tasks = [
        Task(
            f"{site}/t{number}",
            site,
            rng.choice("xyz"),
            Kind.COMMAND,
            schedule="often",
            reads=tuple(rng.sample(SOURCES, rng.choice([1, 1, 1, 2, 3]))),
        )
        for site in "ab"
        for number in range(6)
    ]
    schedules = {"often": Schedule("often", Every(ZoneInfo("UTC"), 300))}
    sources = {name: Source(name, concurrent=rng.choice([1, 1, 2])) for name in SOURCES}
    return Setup(environments, schedules, tasks={it.name: it for it in tasks}, sources=sources)


@pytest.mark.parametrize("seed", range(8))
def test_no_limit_is_passed_no_run_waits_without_cause_and_none_starves(seed):
    rng = Random(seed)
    setup = estate(rng)
    board = Board(setup, StoredState(), START)
    for name in setup.tasks:
        board.change_task(name)
    simulator = Simulator(board, lambda _: rng.uniform(200, 400))
    while (now := simulator.next_at()) < START + 4 * HOUR:
        simulator.step(now)
        used = Counter(source for name in board.active for source in setup.tasks[name].reads)
        assert all(used[name] <= source.concurrent for name, source in setup.sources.items())
        for run in board.waiting.values():
            queue = board.queue_of(run)
            assert any(constraint.check(run, queue) for constraint in board.constraints), run
            assert now - run.queued_at < 2 * HOUR
