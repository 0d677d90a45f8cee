import random

import pytest

from slotwise.core.model.setup import Kind
from slotwise.core.queue.ranked_queue import GroupKey, RankedQueue
from tests.support.runs import waiting_run


def group(site):
    return GroupKey(site, Kind.EXTRACT)


@pytest.mark.parametrize("seed", range(10))
def test_the_first_run_is_always_the_best_in_a_group_that_is_not_blocked(seed):
    rng = random.Random(seed)
    runs = [waiting_run(f"a/t{n}") for n in range(120)]
    scores, sites, blocked = {}, {}, set()
    ranked = RankedQueue(lambda run: (50, scores[run], 0, run.id))

    def first():
        while (run := ranked.first()) and sites[run] in blocked:
            ranked.block(run, ("limit", sites[run]))
        return run

    for _ in range(1500):
        run, site, dice = rng.choice(runs), rng.choice("xyz"), rng.random()
        if dice < 0.55:
            scores[run], sites[run] = rng.random(), site
            ranked.add(run, group(site))
        elif dice < 0.85:
            run = rng.choice([run, first() or run])
            sites.pop(run, None)
            ranked.remove(run)
        elif dice < 0.91:
            blocked.add(site)
        elif dice < 0.99:
            blocked.discard(site)
            ranked.unblock(("limit", site))
        else:
            scores = {run: rng.random() for run in runs}
            ranked.rank_again()
        free = [run for run in sites if sites[run] not in blocked]
        assert first() is min(free, key=scores.get, default=None)
        assert len(ranked) == len(sites)


def test_a_blocked_group_is_not_ranked_again_until_it_is_unblocked():
    ranks = []
    ranked = RankedQueue(lambda run: ranks.append(run) or (50, 0, 0, run.id))
    for n in range(100):
        ranked.add(waiting_run(f"a/t{n}"), group("a"))
    ranked.block(ranked.first(), ("limit", "a"))
    ranks.clear()
    ranked.rank_again()
    assert (ranked.first(), ranks) == (None, [])
    ranked.unblock(("limit", "a"))
    assert len(ranks) == 100
