"""Random histories, in which the state is compared with one worked out from the jobs alone."""

from random import Random

import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from tests.support.loads import set_up
from tests.support.rig import at, extract, tableau

TABLES = ["dw/t0", "dw/t1", "dw/t2"]
NAMES = [f"a/n{number}" for number in range(5)]
WORST_FIRST = ["failing", "behind", "unknown", "fresh"]
ODDS = {"load": 5, "bad load": 1, "run": 8, "fail": 2, "pause": 2, "restart": 1}


def make_tasks(random):
    tasks = {}
    for index, name in enumerate(NAMES):
        earlier = random.sample(NAMES[:index], min(index, random.randint(0, 1)))
        keys = random.choice([{"schedule": "hourly"}, {"when": "any_loaded"}, {}])
        after = {"after": [it.removeprefix("a/") for it in earlier]} if earlier else {}
        tasks[name] = extract(reads=[random.choice(TABLES)], **after, **keys)
    return tasks


class Oracle:
    """Knows only the loads that the test has reported, and the jobs that the environment ran."""

    def __init__(self, rig, tasks):
        self.rig, self.tasks = rig, tasks
        self.loaded_at, self.failed = {}, set()

    def ended(self, name, *outcomes):
        jobs = (it for it in self.rig.world.jobs if it.name == name and it.outcome in outcomes)
        return [it for it in jobs if it.ends_at <= self.rig.now]

    def state(self, name):
        task = self.tasks[name]
        [table], upstream = task["reads"], [f"a/{it}" for it in task.get("after", ())]
        last = self.ended(name, JobState.SUCCEEDED, JobState.FAILED)[-1:]
        successes = self.ended(name, JobState.SUCCEEDED)
        as_of = successes[-1].begins_at if successes else at("00:00") - 1
        news = [job.ends_at for it in upstream for job in self.ended(it, JobState.SUCCEEDED)]
        news.append(self.loaded_at.get(table, 0))
        if "schedule" in task and self.rig.now >= at("01:00"):
            news.append(self.rig.now // HOUR * HOUR)
        states = {self.state(it) for it in upstream} - {"unknown"}
        if table in self.failed or any(it.outcome is JobState.FAILED for it in last):
            states.add("failing")
        states.add("behind" if max(news) > as_of else "fresh" if successes else "unknown")
        return min(states, key=WORST_FIRST.index)


@pytest.mark.parametrize("seed", range(40))
def test_the_state_agrees_with_the_jobs_that_ran(rig, site, seed):
    random = Random(seed)
    tasks = make_tasks(random)
    # Each firing gets a run of its own, and is never taken on by one that is at work.
    schedules = {"hourly": {"every": "1h", "catch_up": {"unless_next_within": 0}}}
    set_up(rig, tasks, prod=tableau(slots=2), schedules=schedules)
    oracle = Oracle(rig, tasks)
    rig.world.takes_s.update({name: random.uniform(1, 15) * MINUTE for name in NAMES})
    for _ in range(50):
        rig.wait(random.uniform(1, 20) * MINUTE)
        name, table = random.choice(NAMES), random.choice(TABLES)
        match random.choices(list(ODDS), ODDS.values())[0]:
            case "load":
                oracle.loaded_at[table] = rig.now
                oracle.failed.discard(table)
                rig.loaded(table)
            case "bad load":
                oracle.failed.add(table)
                rig.loaded(table, outcome="failed")
            case "run":
                rig.run_now(name)
            case "fail":
                rig.world.outcomes[name].append(JobState.FAILED)
            case "pause":
                rig.pause("name", name, paused=random.random() < 0.4)
            case "restart":
                rig.restart()
        board = rig.board()
        states = {it: site.answer(it, board).state for it in NAMES}
        assert states == {it: oracle.state(it) for it in NAMES}
