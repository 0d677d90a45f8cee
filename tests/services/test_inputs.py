"""What people see of inputs, tables and waits for data, from what a real engine has stored."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from slotwise.cli.exits import ExitCode
from slotwise.cli.waiting import wait_for
from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, format_instant
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.status import Reason
from slotwise.replay.advice import trial
from slotwise.replay.advice.tallies import Tally, total
from slotwise.replay.advice.workload import Workload
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.capacity import queue
from slotwise.services.loads.nearest import NearestNames
from slotwise.services.operations import metrics
from slotwise.services.runs import history
from slotwise.services.runs.search import Criteria
from slotwise.services.setup import tasks
from slotwise.services.sources import tables
from slotwise.services.sources.tables import LoadState, TableFilter
from slotwise.store.runs.search import RunFilter
from tests.support.loads import after, command, on_loads, set_up
from tests.support.rig import Rig, tableau

ADMIN = Caller("root", is_admin=True)
FIN = Caller("fay", roles={"fin": Role.VIEWER})


class Installation(Rig):
    def see(self, service, *args):
        with closing(Backend(self.database)) as backend:
            return service(backend, *args)

    def loads(self, name="fin/a", caller=ADMIN):
        return self.see(tasks.describe_task, caller, name).loads

    def detail(self, run, caller=ADMIN):
        return self.see(history.describe_run, caller, run.id)

    def tables(self, caller=ADMIN, limit=10, **wanted):
        return self.see(tables.list_tables, caller, "dw", TableFilter(**wanted), limit)

    def gauges(self):
        return {it.name: it.values for it in self.see(metrics.gauges, ADMIN, "")}


@pytest.fixture
def rig(database):
    rig = Installation(database)
    rig.world.takes_s.default_factory = lambda: 10 * MINUTE
    return rig


def test_each_input_has_its_state_and_those_in_trouble_come_first(rig):
    set_up(rig, {"fin/a": on_loads("old", "new", "bad", "busy", "none", when="scheduled")})
    rig.loaded("dw/old", "dw/new")
    rig.trigger("fin/a")
    rig.wait(HOUR)
    rig.loaded("dw/eu.new", "dw/us.new")
    rig.loaded("dw/bad", failed_tests=("unique_id",))
    rig.loaded("dw/busy", outcome="under_way")
    bad, _, _, new, old = inputs = rig.loads().inputs
    assert [(it.name, it.state) for it in inputs] == [
        ("dw/bad", "failed"),
        ("dw/busy", "under_way"),
        ("dw/none", "unreported"),
        ("dw/new", "new"),
        ("dw/old", "served"),
    ]
    assert (bad.failed_tests, bad.since) == (["unique_id"], rig.now)
    assert new.matches == ["dw/eu.new", "dw/new", "dw/us.new"]
    assert (old.matches, old.loaded_at) == ([], rig.now - HOUR)


def test_it_says_what_really_decides(rig):
    work = {
        "fin/own": on_loads("t", when="all_loaded", schedule="nightly"),
        "fin/site": command(reads=["dw/t"]),
        "fin/bare": command(schedule="nightly"),
        "hr/load": command(writes=["dw/t"]),
    }
    set_up(rig, work, site_keys={"fin": {"when": "any_loaded"}})
    listed = rig.see(tasks.list_tasks, ADMIN, tasks.TaskFilter(), 10)
    assert [it.when for it in listed] == ["scheduled", "all_loaded", "any_loaded", "scheduled"]
    own, site, bare, load = map(rig.loads, work)
    assert [it.asked_by for it in (own, site, bare, load)] == ["own", "site", "site", "default"]
    assert "since it has no known inputs" in bare.rule and "its site's default" in site.rule
    assert own.schedule_decides and own.next == "It runs at its next firing."
    assert own.rule.startswith("For now it runs at each firing. It is set to wait until")
    assert own.gaps == ["No load of 1 of its inputs has ever been reported."]
    assert load.writes == ["dw/t"]


def test_what_it_says_happens_next_does_happen(rig):
    def expect_run(words):
        sentence, known = rig.loads().next, len(rig.runs())
        while len(rig.runs()) == known:
            rig.until(rig.next_at())
        assert words in sentence and format_instant(rig.runs()[-1].queued_at) in sentence

    set_up(rig, {"fin/a": on_loads("t", settle="5m", max_age="2h")})
    rig.world.outcomes["fin/a"] = [JobState.FAILED]
    rig.loaded("dw/t")
    expect_run("lets them settle")
    rig.wait(12 * MINUTE)
    expect_run("tried again")
    rig.cancel(rig.runs()[-1].id)
    rig.wait(MINUTE)
    expect_run("is not repeated")
    rig.wait(HOUR)
    expect_run("It waits for the next load")
    rig.wait(HOUR)
    rig.loaded("dw/t", outcome="failed")
    assert rig.loads().next.startswith("It does not start. Loading dw/t failed")
    set_up(rig, {"fin/a": on_loads("t", enabled=False)})
    assert rig.loads().next == "Neither loads nor age start it, since it is disabled."


def test_hidden_work_and_others_tables_are_not_named(rig):
    work = {
        "fin/a": after("hr/secret", reads=["dw/sales.order"]),
        "fin/b": on_loads("sales.orders", when="scheduled"),
        "hr/secret": command(reads=["dw/hr.orders", "dw/sales.orders"]),
    }
    set_up(rig, work)
    rig.loaded("dw/sales.orders", "dw/hr.orders", "dw/sales.returns")
    rig.trigger("hr/secret")
    rig.wait(HOUR)
    [run] = rig.runs("fin/a")
    assert rig.loads().inputs[0].nearest == ["dw/sales.orders", "dw/hr.orders"]
    assert rig.detail(run).start_cause.inputs[0].name == "hr/secret"
    loads, page = rig.loads(caller=FIN), rig.tables(FIN)
    assert [(it.name, it.nearest) for it in loads.inputs] == [
        ("dw/sales.order", ["dw/sales.orders"]),
        (None, []),
    ]
    assert [(it.name, it.reader_count) for it in page.tables] == [
        ("dw/sales.order", 1),
        ("dw/sales.orders", 1),
    ]
    for view in (loads, page, rig.detail(run, FIN)):
        assert "secret" not in view.model_dump_json() and "hr." not in view.model_dump_json()
    with pytest.raises(NotFound):
        rig.tables(Caller("eve", roles={"ops": Role.MANAGER}))


@pytest.mark.parametrize("typed", ["sales.ordres", "sales.rders", "sale.orders", "x.y.orders"])
def test_the_nearest_name_is_found_among_thousands(typed):
    others = [f"dw/sales.{word}_{n}" for word in ("offers", "other", "items") for n in range(1000)]
    assert NearestNames([*others, "dw/sales.orders"]).find(f"dw/{typed}") == ["dw/sales.orders"]


def test_a_sources_tables_are_searched_filtered_and_paged(rig):
    set_up(rig, {"fin/a": on_loads("A", "Never", when="scheduled")})
    rig.loaded("dw/s.a", "dw/s.b", "erp/s.a")
    rig.loaded("dw/s.view", selects_from=("dw/s.b",))
    rig.loaded("dw/s.b", outcome="failed")
    first = rig.tables(limit=2)
    second = rig.tables(limit=2, after=first.next_after)
    assert [(it.name, it.state, it.reader_count) for it in first.tables + second.tables] == [
        ("dw/Never", "unreported", 1),
        ("dw/s.a", "loaded", 1),
        ("dw/s.b", "failed", 0),
        ("dw/s.view", "failed", 0),
    ]
    assert (first.total, second.next_after) == (4, None)
    assert rig.tables(state=LoadState.FAILED).total == 2
    assert [it.name for it in rig.tables(search="VIE").tables] == ["dw/s.view"]


@pytest.fixture
def nightly(rig):
    """Two refreshes share one slot. Their second firing has waited an hour for `dw/u`."""
    task = on_loads("t", "u", when="all_loaded", schedule="nightly")
    twin = on_loads("t", "u", when="all_loaded", schedule="nightly")
    set_up(rig, {"fin/a": task, "fin/b": twin}, prod=tableau(1))
    rig.loaded("dw/t", "dw/u")
    rig.wait(DAY)
    rig.loaded("dw/t")
    rig.wait(6 * HOUR)
    return rig


def test_a_wait_for_data_is_no_backlog(nightly):
    gauges = nightly.gauges()
    assert gauges["waiting_for_data"]["prod",] == 2
    for name in ("queue_depth", "longest_wait_seconds"):
        for each in (name, f"source_{name}"):
            assert not any(gauges[each].values())
    assert not any(gauges["site_queue_depth"].values())
    assert not any(it.waiting or it.in_line for it in nightly.see(queue.list_queues, FIN, None, 9))
    waits = nightly.see(queue.list_data_waits, FIN, None, 1)
    assert (waits.total, waits.runs[0].data_wait_s, waits.runs[0].wait_s) == (2, HOUR, 0)
    assert nightly.see(queue.list_data_waits, Caller("eve"), None, 1).total == 0
    assert [it.name for it in nightly.detail(nightly.runs()[-1]).lacks] == ["dw/u"]


def test_the_wait_for_a_slot_begins_when_the_data_comes(nightly):
    nightly.loaded("dw/u")
    nightly.wait(MINUTE)
    assert nightly.gauges()["longest_wait_seconds"]["prod",] == MINUTE
    nightly.wait(20 * MINUTE)
    last = nightly.detail(max(nightly.runs(), key=lambda run: run.started_at))
    assert last.data_wait_s == last.time_spent.data_wait_s == HOUR
    assert 10 * MINUTE <= last.wait_s < 11 * MINUTE
    assert nightly.gauges()["recent_wait_seconds"]["prod", "1"] == pytest.approx(last.wait_s)
    assert [it.name for it in last.start_cause.inputs] == ["dw/t", "dw/u"]


def test_advice_replays_each_run_from_when_its_data_came(nightly):
    nightly.loaded("dw/u")
    nightly.wait(HOUR)
    runs, real = nightly.runs(), Tally()
    for run in runs:
        real.add_run(run)
    workload = Workload(nightly.board(), runs[0].queued_at, runs, [], {})
    tallies = trial.replay(workload, workload.setup, lambda: True).tallies
    for tally in (real, total(tallies, tallies)):
        assert (tally.started, tally.long_waits) == (4, 2)
        assert tally.mean_wait_s == pytest.approx(5 * MINUTE, abs=30)


def test_a_skipped_firing_has_waited_only_for_data(nightly):
    run = nightly.runs()[-1]
    nightly.wait(DAY)
    skipped = nightly.detail(run)
    assert (skipped.reason, skipped.data_wait_s, skipped.wait_s) == ("unchanged", DAY, 0)
    assert skipped.lacks == []
    result = nightly.see(history.get_result, ADMIN, run.id).model_dump(mode="json")
    client = SimpleNamespace(send=lambda *_: SimpleNamespace(json=lambda: result))
    assert wait_for(client, [result["work"]], NEVER)[1] is ExitCode.SUCCEEDED


def test_a_chain_and_a_spaced_out_run_wait_for_data_too(rig):
    chain = {"steps": ["step"], "reads": ["dw/u"], "when": "any_loaded", "settle": 0}
    work = {"fin/a": on_loads("t", at_most_every="6h"), "fin/step": command()}
    set_up(rig, work, chains={"fin/c": chain | {"schedule": "hourly"}})
    rig.loaded("dw/t", "dw/u")
    rig.wait(2.5 * HOUR)
    rig.loaded("dw/t")
    waits = rig.see(queue.list_data_waits, ADMIN, None, 9).runs
    assert [(it.name, it.reason) for it in waits] == [
        ("fin/c", "waiting_for_data"),
        ("fin/a", "spaced_out"),
    ]
    wanted = rig.see(Criteria(RunFilter(reasons=[Reason.SPACED_OUT])).to_filter, ADMIN)
    assert [it.name for it in rig.see(history.list_runs, ADMIN, wanted, 9)] == ["fin/a"]
    rig.loaded("dw/u")
    rig.run_now("fin/a")
    assert rig.see(queue.list_data_waits, ADMIN, None, 9).total == 0
    assert rig.detail(waits[0]).data_wait_s == 30 * MINUTE
