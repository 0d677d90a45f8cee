import pytest

from slotwise.config.errors import ConfigError
from slotwise.core.lifecycle import source_use
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.hosts import Connections, Host
from slotwise.core.model.setup import Kind
from tests.support.rig import extract, tableau

ETL = {"etl": {"type": "local", "slots": 8, "policy": "fifo"}}


def reading(*sources, **keys):
    return extract(reads=list(sources), **keys)


def command(*sources, **keys):
    return {"environment": "etl", "command": "true", "reads": list(sources), **keys}


def limits(**concurrent):
    return {name: {"concurrent": limit} for name, limit in concurrent.items()}


def connect(rig, name, host, title="Orders"):
    board = rig.engine.board
    found = Connections((host,), board.setup.tasks[name].target, f"id of {name}", title, rig.now)
    source_use.learn_connections(board, {name: found})
    rig.settle()


def test_the_limit_holds_across_sites_and_environments_and_delays_no_other_work(rig):
    tasks = {
        "a/one": reading("erp"),
        "b/two": reading("erp/gl.entries"),
        "c/three": command("erp", immediate=True),
        "a/free": extract(),
    }
    rig.apply(tasks, environments=ETL, sources=limits(erp=2))
    ids = [rig.trigger(name) for name in tasks]
    assert rig.states() == ["running", "running", "queued:source_limit", "running"]
    assert rig.state(rig.run_now("c/three")) == "coalesced"
    assert rig.state(ids[2]) == "queued:source_limit"
    rig.wait(5 * MINUTE)
    assert [rig.state(it) for it in ids] == ["succeeded"] * 4


def test_a_wait_names_only_the_holders_that_its_reader_may_see(rig):
    tasks = {"a/one": reading("erp"), "b/secret": reading("erp"), "a/two": reading("erp")}
    rig.apply(tasks, sources=limits(erp=2))
    *_, waiting = rig.trigger(*tasks)
    assert rig.why(waiting).sentence == (
        "The source erp has 2 of 2 places in use, by a/one (run 1) and others."
    )


def test_a_run_that_needs_two_busy_sources_gets_its_turn_and_holds_neither_meanwhile(rig):
    tasks = {f"a/{it}{n}": reading(it) for it in ("erp", "crm") for n in range(2)}
    tasks = {name: body | {"schedule": "often"} for name, body in tasks.items()}
    tasks |= {"b/both": reading("erp", "crm"), "b/other": reading("hr")}
    schedules = {"often": {"every": "1m"}}
    rig.apply(tasks, sources=limits(erp=1, crm=1, hr=1), schedules=schedules)
    rig.world.takes_s.update({"a/erp0": 70, "a/erp1": 70, "a/crm0": 110, "a/crm1": 110})
    rig.until("00:05:30")
    both, other = rig.trigger("b/both", "b/other")
    assert rig.state(other) == "running"
    assert not any(run.name == "b/both" for run in rig.engine.board.active.values())
    rig.wait(6 * MINUTE)
    assert rig.state(both) == "succeeded"


@pytest.mark.parametrize("restarts", [False, True])
def test_a_kept_place_is_explained_and_is_given_up_with_its_run(rig, restarts):
    tasks = {"a/long": reading("crm"), "a/both": reading("erp", "crm"), "a/late": reading("erp")}
    rig.apply(tasks, sources=limits(erp=1, crm=1))
    rig.world.takes_s["a/long"] = HOUR
    _, both, late = rig.trigger(*tasks)
    if restarts:
        rig.restart()
    assert rig.why(late).sentence == (
        "The source erp has 0 of 1 place in use, and keeps the rest for a/both (run 2)."
    )
    rig.pause("name", "a/both")
    assert [rig.state(both), rig.state(late)] == ["queued:paused", "running"]


def test_a_better_priority_passes_a_kept_place(rig):
    tasks = {"a/long": reading("crm"), "a/both": reading("erp", "crm"), "a/late": reading("erp")}
    rig.apply(tasks, sources=limits(erp=1, crm=1))
    rig.trigger("a/long", "a/both")
    assert rig.state(rig.run_now("a/late")) == "running"


@pytest.mark.parametrize("busy", ["prod", "etl"])
def test_a_busy_environment_does_not_starve_another(rig, busy):
    own, other = (reading, command) if busy == "prod" else (command, reading)
    tasks = {f"a/t{n}": own("erp", schedule="often") for n in range(3)} | {"b/rare": other("erp")}
    rig.apply(tasks, environments=ETL, sources=limits(erp=1), schedules={"often": {"every": "1m"}})
    rig.until("00:10:30")
    rare = rig.trigger("b/rare")
    rig.wait(5 * MINUTE)
    assert rig.state(rare) == "succeeded"


def test_an_edit_applies_at_once_and_counts_the_work_that_is_already_running(rig):
    tasks = {f"a/t{n}": extract(f"T{n}") for n in range(3)}
    rig.apply(tasks)
    rig.trigger("a/t0")
    tasks = {name: body | {"reads": "erp"} for name, body in tasks.items()}
    rig.apply(tasks, sources=limits(erp=1))
    rig.trigger("a/t1", "a/t2")
    assert rig.states() == ["running", "queued:source_limit", "queued:source_limit"]
    rig.apply(tasks, sources=limits(erp=2))
    assert rig.states() == ["running", "running", "queued:source_limit"]
    rig.apply(tasks | {"a/t0": extract("T0")}, sources=limits(erp=2))
    assert rig.states()[2] == "queued:source_limit"  # the job still reads what it began with


@pytest.mark.parametrize(
    ("written", "uses_it"),
    [
        ("ORA1.example.com", True),
        ("ora1.example.com:1521", True),
        ("oracle://ora1.example.com", True),
        ("ora1.example.com:1522", False),
        ("mysql://ora1.example.com:1521", False),
        ("ora2.example.com", False),
    ],
)
def test_a_task_uses_the_source_whose_host_its_content_connects_to(rig, written, uses_it):
    tasks = {"a/holder": reading("erp"), "a/orders": extract()}
    rig.apply(tasks, sources={"erp": {"hosts": written, "concurrent": 1}})
    connect(rig, "a/orders", Host("ora1.example.com", 1521, "oracle"))
    rig.restart()
    _, orders = rig.trigger(*tasks)
    assert rig.state(orders) == ("queued:source_limit" if uses_it else "running")


def test_connections_that_are_learnt_while_a_job_runs_count_at_once(rig):
    tasks = {"a/orders": extract(), "a/next": reading("erp")}
    rig.apply(tasks, sources={"erp": {"hosts": "ora1", "concurrent": 1}})
    rig.trigger("a/orders")
    connect(rig, "a/orders", Host("ora1"))
    assert rig.state(rig.trigger("a/next")) == "queued:source_limit"


def test_a_job_that_someone_else_started_on_known_content_counts(rig):
    tasks = {"a/orders": extract(), "b/load": command("erp")}
    sources = {"erp": {"hosts": "ora1", "concurrent": 1}}
    rig.apply(tasks, prod=tableau(poll_every="10s"), environments=ETL, sources=sources)
    connect(rig, "a/orders", Host("ora1"), title="a/theirs")
    rig.world.add("a/unknown", takes_s=HOUR, kind=Kind.EXTRACT)
    rig.world.add("a/theirs", takes_s=10 * MINUTE, kind=Kind.EXTRACT)
    rig.wait(5 * MINUTE)
    load = rig.trigger("b/load")
    assert rig.why(load).sentence == (
        "The source erp has 1 of 1 place in use (1 started outside Slotwise)."
    )
    rig.wait(10 * MINUTE)
    assert rig.state(load) == "succeeded"


def test_a_source_that_a_task_reads_must_exist(rig):
    with pytest.raises(ConfigError, match=r'unknown source "erps". Did you mean "erp"'):
        rig.apply({"a/one": reading("erps/gl.entries")}, sources=limits(erp=1))
