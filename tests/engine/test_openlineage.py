"""What the leader makes of OpenLineage's events."""

from contextlib import closing
from itertools import permutations

import pytest
from sqlalchemy import select

from slotwise.core.lifecycle import pipeline_runs
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.openlineage import EventType, Fate, PipelineRun, RunEvent, Sighting
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads.openlineage import Dataset, report_events
from slotwise.store import openlineage
from slotwise.store.cluster import lease
from slotwise.store.cluster.requests import ReportEvents
from slotwise.store.tables.loads import loads
from slotwise.store.tables.openlineage import pipeline_runs as stored_runs
from tests.support.loads import on_loads, set_up, starts
from tests.support.rig import at


def event(kind, *tables, run="r1", **fields):
    outputs = {f"dw/{table}": "postgres://dw.example.com" for table in tables}
    return RunEvent(run, EventType(kind), outputs=outputs, **fields)


def request(*events, sources=("dw",), sightings=()):
    return ReportEvents(events, frozenset(sources), sightings)


def send(rig, *events, client="airflow", **fields):
    rig.ask(request(*events, **fields), client)


def recorded(rig):
    with rig.database.read() as connection:
        rows = connection.execute(select(loads).order_by(loads.c.id))
        return [f"{row.name.removeprefix('dw/')} {row.outcome}" for row in rows]


def sightings(rig):
    with rig.database.read() as connection:
        seen = openlineage.load_sightings(connection, rig.now)
    return [(client, it.namespace, it.fate, it.count, it.example) for client, it, _ in seen]


def loads_of(*events):
    run, made = PipelineRun(), []
    for each in events:
        run, before = pipeline_runs.add_event(run, each), run
        made += pipeline_runs.loads_between(before, run)
    return [(it.table.removeprefix("dw/"), it.outcome) for it in made]


@pytest.mark.parametrize(
    ("ends", "outcome"),
    [
        (["COMPLETE"], "loaded"),
        (["FAIL"], "failed"),
        (["ABORT"], "failed"),
        (["FAIL", "COMPLETE"], "failed"),
    ],
)
def test_a_run_ends_the_same_in_any_order_and_its_repeats_add_nothing(ends, outcome):
    named = [event("OTHER", "a"), event("START", "b"), event("RUNNING", "c", '"B"')]
    for order in permutations([*named, *map(event, ends)]):
        made = [(table.strip('"').lower(), it) for table, it in loads_of(*order)]
        assert dict(made) == dict.fromkeys("abc", outcome)
        assert len(made) == len(set(made))
        assert loads_of(*order, *order) == loads_of(*order)


def test_outputs_are_under_way_only_once_the_run_has_started():
    assert loads_of(event("OTHER", "a")) == []
    assert loads_of(event("OTHER", "a"), event("RUNNING"), event("OTHER", "b")) == [
        ("a", "under_way"),
        ("b", "under_way"),
    ]


def test_a_repeat_loads_only_its_new_outputs():
    made = loads_of(event("COMPLETE", "a"), event("COMPLETE", "a", "b"))
    assert made == [("a", "loaded"), ("b", "loaded")]


def test_a_stream_is_never_under_way_and_loads_at_each_checkpoint():
    events = [event("START", "a", at=1, is_stream=True)]
    assert loads_of(*events) == []
    events += [event("RUNNING", at=time) for time in (1, 2, 2)]
    assert loads_of(*events) == [("a", "loaded")] * 2
    assert loads_of(*events, event("COMPLETE", at=3)) == [("a", "loaded")] * 3
    events += [event("FAIL", at=4), event("RUNNING", at=3)]
    assert loads_of(*events)[2:] == [("a", "failed")]
    assert loads_of(*events, event("RUNNING", at=5))[3:] == [("a", "loaded")]


def test_a_refresh_waits_while_a_run_writes_and_follows_its_end_after_a_takeover(rig):
    set_up(rig, {"a/t": on_loads("orders", "items")})
    send(rig, event("START", "orders"))
    rig.loaded("dw/items")
    rig.until("02:00")
    rig.post(request(event("COMPLETE", at=at("01:59"))), "airflow")
    rig.restart(node="b")
    rig.settle(read_inbox=True)
    rig.until("03:00")
    send(rig, event("COMPLETE", "orders"), event("START", "orders"))
    rig.until("12:00")
    assert starts(rig, "a/t") == ["02:00"]
    assert recorded(rig) == ["orders under_way", "items loaded", "orders loaded"]
    assert rig.board().tables.by_key["dw/orders"].status.loaded_at == at("01:59")


def test_a_run_that_goes_silent_fails_and_its_late_end_still_loads(rig):
    set_up(rig, {"a/t": on_loads("orders")})
    send(rig, event("START", "orders"))
    rig.until("07:00")
    send(rig, event("RUNNING", "orders"))
    send(rig, event("COMPLETE"))
    assert recorded(rig) == ["orders under_way", "orders failed", "orders loaded"]
    assert starts(rig, "a/t") == ["07:00"]


def test_an_event_is_taken_while_no_node_leads_and_counts_once_one_does(rig):
    set_up(rig, {})
    lease.release(rig.database, rig.term)
    with closing(Backend(rig.database)) as backend:
        assert backend.leader() is None
        given = [(event("COMPLETE"), [Dataset("postgres://dw.example.com", "orders")])]
        report_events(backend, Caller("airflow", sources=frozenset({"dw"})), given)
    assert recorded(rig) == []
    rig.restart(node="b")
    rig.settle(read_inbox=True)
    assert recorded(rig) == ["orders loaded"]


def test_events_of_one_run_that_two_nodes_took_at_once_add_up(rig):
    set_up(rig, {})
    rig.post(request(event("COMPLETE")), "airflow")
    rig.post(request(event("START", "orders")), "airflow")
    rig.settle(read_inbox=True)
    assert recorded(rig)[-1] == "orders loaded"


def test_in_a_batch_the_run_that_changed_last_has_the_last_word(rig):
    set_up(rig, {})
    good, bad = event("COMPLETE", "orders"), event("FAIL", "orders", run="r2")
    send(rig, event("START", "orders", run="r2"), good, bad, good)
    assert recorded(rig) == ["orders loaded", "orders failed"]


def test_a_client_can_neither_end_nor_suppress_the_run_of_another(rig):
    set_up(rig, {})
    send(rig, event("START", "orders"))
    send(rig, event("FAIL"), client="other")
    assert recorded(rig) == ["orders under_way"]
    send(rig, event("COMPLETE"))
    assert recorded(rig) == ["orders under_way", "orders loaded"]


def test_a_client_that_has_lost_a_source_cannot_end_its_loads(rig):
    set_up(rig, {})
    send(rig, event("START", "orders"))
    send(rig, event("COMPLETE"), sources=["erp"])
    assert recorded(rig) == ["orders under_way"]


def test_outputs_past_the_limit_of_a_run_are_listed(rig, monkeypatch):
    monkeypatch.setattr(pipeline_runs, "MAX_OUTPUTS", 2)
    set_up(rig, {})
    send(rig, event("START", "a"), event("COMPLETE", "a", "b", "c", "d"))
    assert recorded(rig) == ["a loaded", "b loaded"]
    assert sightings(rig) == [("airflow", "postgres://dw.example.com", "too_many", 2, "dw/d")]


def test_a_run_is_forgotten_a_week_after_its_last_event(rig):
    set_up(rig, {})
    send(rig, event("START", run="old"), event("START", run="alive"))
    rig.wait(6 * DAY)
    send(rig, event("RUNNING", run="alive"))
    rig.wait(DAY + HOUR)
    send(rig, event("START", run="new"))
    with rig.database.read() as connection:
        assert sorted(connection.scalars(select(stored_runs.c.run_id))) == ["alive", "new"]


def test_namespaces_are_counted_and_only_the_latest_of_each_client_are_kept(rig, monkeypatch):
    monkeypatch.setattr(openlineage, "MAX_SIGHTINGS", 2)
    for client, namespace in [("spark", "a"), *(("airflow", it) for it in "bcbd")]:
        rig.wait(1)
        send(rig, client=client, sightings=(Sighting(namespace, Fate.NO_SOURCE, "t", 3),))
    assert [it[:2] + it[3:4] for it in sightings(rig)] == [
        ("airflow", "d", 3),
        ("airflow", "b", 6),
        ("spark", "a", 3),
    ]
    rig.wait(36 * DAY)
    assert sightings(rig) == []
    send(rig, sightings=(Sighting("b", Fate.NO_SOURCE, "t"),))
    assert sightings(rig) == [("airflow", "b", "no_source", 1, "t")]
