import random

import pytest

from slotwise.core.queue.ranked_queue import RankedQueue
from tests.support.runs import waiting_run


@pytest.mark.parametrize("seed", range(10))
def test_the_first_run_is_always_the_best_in_an_open_lane(seed):
    rng = random.Random(seed)
    runs = [waiting_run(f"a/t{n}") for n in range(120)]
    scores, lanes, blocked = {}, {}, set()
    ladder = RankedQueue(
        rank=lambda run: (50, scores[run], 0, run.id),
        gate_of=lambda lane: lane if lane in blocked else None,
    )
    for _ in range(1500):
        run, lane, dice = rng.choice(runs), rng.choice("xyz"), rng.random()
        if dice < 0.55:
            scores[run], lanes[run] = rng.random(), lane
            ladder.add(run, lane)
        elif dice < 0.85:
            run = rng.choice([run, ladder.first() or run])
            lanes.pop(run, None)
            ladder.remove(run)
        elif dice < 0.91:
            blocked.add(lane)
        elif dice < 0.99:
            blocked.discard(lane)
            ladder.open(lane)
        else:
            scores = {run: rng.random() for run in runs}
            ladder.rank_again()
        free = [run for run in lanes if lanes[run] not in blocked]
        assert ladder.first() is min(free, key=scores.get, default=None)
        assert len(ladder) == len(lanes)


def test_a_shut_lane_is_neither_asked_about_nor_ranked_until_its_gate_opens():
    calls = []
    ladder = RankedQueue(
        rank=lambda run: calls.append("rank") or (50, 0, 0, run.id),
        gate_of=lambda lane: calls.append("gate") or "gate",
    )
    for n in range(100):
        ladder.add(waiting_run(f"a/t{n}"), "lane")
    assert ladder.first() is None
    calls.clear()
    ladder.rank_again()
    assert (ladder.first(), calls) == (None, [])
    ladder.open("gate")
    assert calls == ["rank"] * 100
