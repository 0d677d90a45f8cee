from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from tests.support.rig import extract, tableau


def queue_behind_a_blocker(rig, tasks, **prod):
    rig.apply({"z/blocker": extract(), **tasks}, prod=tableau(slots=1, **prod))
    rig.trigger("z/blocker")


def test_run_now_goes_first_in_the_order_asked_then_priority_then_arrival(rig):
    priorities = {"late": 50, "early": 50, "critical": "critical", "asked1": 100, "asked2": 1}
    queue_behind_a_blocker(rig, {f"a/{n}": extract(priority=p) for n, p in priorities.items()})
    for name in ("early", "late", "critical"):
        rig.trigger(f"a/{name}")
    rig.run_now("a/asked1")
    rig.run_now("a/asked2")
    assert rig.world.started() == ["z/blocker"]
    rig.wait(HOUR)
    assert rig.world.started()[1:] == ["a/asked1", "a/asked2", "a/critical", "a/early", "a/late"]


def test_last_run_puts_the_shortest_first_within_each_priority_and_survives_a_restart(rig):
    minutes = {
        10: [2, 3, 9, 15],
        20: [1, 2, 14, 15],
        30: [2, 3, 5, 8],
        50: [1, 9, 20, 25, 30, 50, 55, 60, 70, 80],
    }
    names = {f"a/p{p}-{m}": (p, m) for p, each in minutes.items() for m in each}
    rig.world.takes_s.update({name: m * MINUTE for name, (_, m) in names.items()})
    tasks = {name: extract(priority=p) for name, (p, _) in names.items()}
    rig.apply(tasks, prod=tableau(slots=1, policy="last-run", poll_every="1h"))
    rig.trigger(*names)
    rig.wait(10 * HOUR)
    rig.restart()
    rig.trigger(*reversed(names))
    rig.wait(10 * HOUR)
    assert rig.world.started()[len(names) :] == list(names)
    one_minute = rig.runs("a/p20-1")[-1]
    assert one_minute.started_at - one_minute.queued_at == 29 * MINUTE


def test_time_in_the_remote_queue_and_failed_runs_teach_no_duration(rig):
    rig.apply({"a/t": extract()})
    rig.world.pending_s["a/t"] = HOUR
    rig.trigger("a/t")
    rig.wait(2 * HOUR)
    rig.world.takes_s["a/t"] = 5
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    rig.trigger("a/t")
    rig.wait(2 * HOUR)
    assert rig.states() == ["succeeded", "failed:error"]
    assert rig.board().queues["prod"].estimates.last_run_s("a/t", since=0) == 60


def test_a_deep_blocked_backlog_does_not_delay_another_site(rig):
    urgent = {f"a/t{n}": extract(priority=1) for n in range(1000)}
    limits = {"default": {"concurrent": {"extract": 2}}}
    rig.apply({**urgent, "b/t": extract(priority=100)}, prod=tableau(limits=limits))
    ids = rig.trigger(*urgent)
    assert rig.state(rig.trigger("b/t")) == "running"
    assert rig.why(ids[4]).sentence == "a is running 2 of 2 extracts; 2 runs are ahead of this one."


def test_a_run_waiting_for_a_slot_says_how_many_are_ahead(rig):
    queue_behind_a_blocker(rig, {"a/one": extract(), "b/two": extract()})
    first, second = rig.trigger("a/one", "b/two")
    assert rig.why(first).sentence == "prod has 1 of 1 slots in use; this one is next."
    assert (rig.why(second).reason, rig.why(second).ahead) == ("slots", 1)


def test_a_run_that_waits_its_turn_is_not_told_the_name_of_another_owners_task(rig):
    owners = {"a/one": "ann", "a/two": "ann", "a/zed": "bob"}
    tasks = {name: extract(schedule="s", owner=owner) for name, owner in owners.items()}
    rig.apply(tasks, schedules={"s": {"daily": "05:00", "serial": True}})
    rig.until("05:00:30")
    told = {name: rig.why(rig.runs(name)[0].id).sentence for name in ("a/two", "a/zed")}
    assert "a/one" in told["a/two"] and "a/one" not in told["a/zed"]


def test_a_serial_schedule_runs_its_tasks_one_at_a_time_across_environments(rig):
    tasks = {
        "a/one": extract(schedule="s"),
        "a/two": {"environment": "etl", "command": "true", "schedule": "s"},
        "b/three": extract(schedule="s"),
    }
    rig.apply(
        tasks,
        schedules={"s": {"daily": "05:00", "serial": True}},
        environments={"etl": {"type": "local", "slots": 4}},
    )
    rig.until("05:00:30")
    assert sorted(rig.states()) == ["queued:serial", "queued:serial", "running"]
    assert "a/one" not in rig.why(rig.runs("b/three")[0].id).sentence
    rig.until("06:00")
    assert sorted(run.started_at - run.due_at for run in rig.runs()) == [0, 60, 120]


def test_a_waiting_run_follows_an_edit_of_its_priority(rig):
    tasks = {"z/blocker": extract(), "a/one": extract(), "a/two": extract("Two")}
    rig.apply(tasks, prod=tableau(slots=1))
    rig.trigger(*tasks)
    rig.apply({**tasks, "a/two": extract("Two", priority=5)}, prod=tableau(slots=1))
    rig.wait(HOUR)
    assert rig.world.started() == ["z/blocker", "a/two", "a/one"]
