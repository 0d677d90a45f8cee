import math
from dataclasses import replace

import pytest

from slotwise.core.input_map import IN_A_CYCLE, lineage_target
from slotwise.core.lifecycle.lineage import TOO_OLD
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.engine.calls import Verb
from slotwise.engine.connection_reader import ConnectionReader
from slotwise.executors.tableau.lineage_reader import NOT_FOUND
from slotwise.standin import CustomSql, Database, Fault, Plan
from slotwise.store import stored_state
from slotwise.tableau import lineage, metadata
from tests.support.rig import extract

DW = Database("dw", host="dw.example.com")
A, B = DW.table("s.a"), DW.table("s.b")
SOURCES = {"sources": {"dw": {"hosts": "dw.example.com"}}}
ON_LOADS = SOURCES | {"site_keys": {"fin": {"when": "any_loaded"}}}
ORDERS = {"fin/orders": extract("Finance/Orders")}
BOOK = {"fin/book": {"environment": "prod", "workbook": "Finance/Book"}}

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture(autouse=True)
def no_whole_sites(monkeypatch):
    """Their queries would be counted with the tasks'."""
    monkeypatch.setattr("slotwise.engine.site_reader.has_content", lambda _: False)


@pytest.fixture
def orders(fin):
    return fin.add_datasource("Finance/Orders", Plan(20)).reading(A)


def set_up(rig, tasks, sections=SOURCES, poll_every="1h", **keys):
    """Polls are rare, so that hours pass quickly."""
    rig.set_up(tasks, sections, poll_every=poll_every, **keys)
    rig.wait(MINUTE)


def known(rig, name="fin/orders"):
    inputs = rig.board().input_map.inputs_of(name)
    return [it.name.removeprefix("dw/dw.s.") for it in inputs.known] + inputs.gaps


def queries(rig):
    return rig.tableau.counts["metadata"]


def many(site, count):
    for number in range(count):
        site.add_datasource(f"Data/{number}").reading(A)
    return {f"fin/t{n}": extract(f"Data/{n}") for n in range(count)}


def flow(name):
    return {f"fin/{name.lower()}": {"environment": "prod", "flow": name}}


@pytest.mark.parametrize("reach_through", [True, False])
def test_one_load_refreshes_a_data_source_and_then_its_workbook_once_each(
    rig, fin, orders, reach_through
):
    rig.tableau.switches.shortcuts_reach_through = reach_through
    book = fin.add_workbook("Finance/Book", Plan(20)).reading(orders)
    set_up(rig, BOOK | ORDERS, ON_LOADS, "15s")
    assert not rig.tableau.jobs()
    rig.loaded("dw/s.a")
    rig.wait(8 * MINUTE)
    first, second = rig.tableau.jobs()
    assert (first.content, second.content) == (orders, book)
    assert first.ended_at < second.started_at
    assert (rig.states(), rig.notices()) == (["succeeded", "succeeded"], [])


def test_a_task_follows_a_flows_output_and_a_task_that_names_its_tables(rig, fin, orders):
    output = fin.add_datasource("Output")
    fin.add_flow("Clean").reading(B).writing(output)
    fin.add_workbook("Finance/Book").reading(orders, output)
    rig.tableau.inject(Fault("list_connections", code=403004, times=math.inf))
    named = {"fin/orders": extract("Finance/Orders", reads=["dw/other"])}
    set_up(rig, BOOK | flow("Clean") | named, watch_only=True)
    assert sorted(known(rig, "fin/book")) == ["fin/clean", "fin/orders"]
    assert known(rig) == ["dw/other"]
    set_up(rig, BOOK | ORDERS)
    assert known(rig) == ["a"]


def test_a_subscription_follows_its_workbooks_refresh_and_what_that_reads_live(rig, fin):
    book = fin.add_workbook("Finance/Book").reading(A)
    book.reads_live = [B]
    view = rig.tableau.view_catalog.add_view(book, "In/Out")
    shown = [{"workbook": "Finance/Book"}, {"view": "Finance/Book/In/Out"}, {"view": view.id}]
    mails = {
        f"fin/mail{n}": {
            "environment": "prod",
            "subscription": it | {"to": "a@example.com", "render_as": "service_account"},
        }
        for n, it in enumerate(shown)
    }
    mail = {"notifications": {"mail": {"host": "127.0.0.1", "from": "s@example.com"}}}
    other = {"name": "render", "secret_env": "UNUSED"}
    set_up(rig, BOOK | mails, SOURCES | mail, render_with={"token": other})
    assert [known(rig, name) for name in mails] == [["b", "fin/book"]] * 3


def test_it_is_read_even_with_no_source_and_no_when(rig, orders):
    set_up(rig, ORDERS, {})
    assert rig.notices() == []
    assert known(rig) == ["It reads dw.s.a, which is in no source's `hosts`."]


def test_many_items_take_one_query_and_an_unchanged_reading_writes_nothing(rig, fin, monkeypatch):
    monkeypatch.setattr(ConnectionReader, "_reads_in", lambda *_: False)
    tasks = many(fin, 30)
    set_up(rig, tasks)
    assert (queries(rig), rig.tableau.counts["list_content"]) == (1, 1)
    assert known(rig, "fin/t29") == ["a"]
    written, save = [], stored_state.save_changes
    monkeypatch.setattr(
        stored_state, "save_changes", lambda at, it: (written.extend(it.tasks), save(at, it))
    )
    input_map = rig.engine.board.input_map
    rig.wait(HOUR)
    assert (queries(rig), written) == (2, [])
    assert rig.engine.board.input_map is input_map


@pytest.mark.slow
def test_it_is_read_again_after_an_edit_a_when_or_a_start_on_new_content(rig, orders):
    set_up(rig, ORDERS)
    orders.reads = [B]
    edited = {"fin/orders": extract("Finance/Orders", priority=5)}
    set_up(rig, edited)
    assert known(rig) == ["b"]
    orders.reads = [A]
    set_up(rig, edited, ON_LOADS)
    assert known(rig) == ["a"]
    rig.tableau.republish(orders, [])
    rig.trigger("fin/orders")
    rig.wait(2 * MINUTE)
    orders.reads = [B]  # the index was behind
    rig.wait(6 * MINUTE)
    assert known(rig) == ["b"]


@pytest.mark.slow
def test_only_a_whole_reading_takes_an_input_away(rig, orders):
    set_up(rig, ORDERS)
    orders.reads = [B, CustomSql(DW)]
    rig.wait(HOUR)
    assert known(rig) == ["a", "b", lineage.CUSTOM_SQL]
    orders.reads, orders.indexed = [B], False
    rig.wait(HOUR)
    assert known(rig) == ["a", "b", lineage.NOT_INDEXED]
    orders.indexed = True
    rig.wait(6 * MINUTE)
    assert known(rig) == ["b"]


@pytest.mark.slow
def test_inputs_move_with_their_content_and_do_not_pass_to_other_content(rig, fin, orders):
    fin.add_datasource("Finance/Leads")
    set_up(rig, ORDERS)
    orders.name = "Sales"
    rig.wait(HOUR)
    assert known(rig) == ["a", NOT_FOUND]
    rig.tableau.switches.metadata_api = "off"
    set_up(rig, {"fin/orders": extract("Finance/Sales")})
    assert known(rig) == ["a", metadata.OFF]
    set_up(rig, {"fin/orders": extract("Finance/Leads")})
    rig.wait(6 * MINUTE)
    assert known(rig) == [metadata.OFF]
    imported = replace(rig.board().setup.tasks["fin/orders"], content_id=orders.id)
    assert lineage_target(imported) == lineage_target(replace(imported, target="moved"))


@pytest.mark.slow
def test_a_refusal_is_stored_for_the_whole_site_and_seldom_asked_about(rig, fin, monkeypatch):
    monkeypatch.setattr("slotwise.engine.lineage_reader.LineageReader.items_per_call", 2)
    rig.tableau.switches.metadata_api = "denied"
    tasks = many(fin, 6)
    set_up(rig, tasks)
    assert (queries(rig), [known(rig, it) for it in tasks]) == (1, [[metadata.DENIED]] * 6)
    rig.wait(3 * HOUR)
    assert (queries(rig), rig.notices()) == (6, [])
    rig.tableau.switches.metadata_api = "on"
    rig.wait(HOUR)
    assert [known(rig, it) for it in tasks] == [["a"]] * 6


def test_a_call_that_fails_is_made_again_for_half_as_many(rig, fin):
    rig.tableau.inject(Fault("metadata", status=504))
    tasks = many(fin, 4)
    set_up(rig, tasks)
    rig.wait(2 * MINUTE)
    assert [known(rig, it) for it in tasks] == [["a"]] * 4
    assert queries(rig) > 2


@pytest.mark.slow
def test_what_cannot_be_read_for_a_day_is_no_longer_trusted(rig, orders):
    set_up(rig, ORDERS, ON_LOADS)
    rig.crash(until=rig.now + 30 * HOUR)
    rig.wait(2 * HOUR)
    assert (known(rig), rig.notices()) == (["a"], [])
    fault = rig.tableau.inject(Fault("metadata", status=503, times=math.inf))
    rig.wait(16 * HOUR)
    assert known(rig) == ["a"]
    rig.wait(8 * HOUR)
    assert (known(rig), rig.notices()) == (["a", TOO_OLD], [("inputs_unknown", "fin/orders")])
    fault.clear()
    rig.wait(HOUR + MINUTE)
    assert known(rig) == ["a"]


@pytest.mark.slow
def test_a_cycle_is_reported_once_and_holds_nothing_up(rig, fin):
    one, two = fin.add_datasource("1"), fin.add_datasource("2")
    fin.add_flow("One").reading(A, two).writing(one)
    fin.add_flow("Two").reading(one).writing(two)
    set_up(rig, flow("One") | flow("Two"), ON_LOADS, "15s")
    assert IN_A_CYCLE in known(rig, "fin/one")
    rig.crash(until=rig.now + 2 * HOUR)
    rig.loaded("dw/s.a")
    rig.wait(5 * MINUTE)
    assert rig.states("fin/one") == ["succeeded"]
    [detail] = rig.notice_details("input_cycle")
    assert "fin/one, fin/two" in detail


def test_an_answer_is_not_given_to_a_task_that_was_edited_meanwhile(rig, fin, orders):
    fin.add_datasource("Finance/Leads").reading(B)
    rig.set_up(ORDERS, SOURCES)
    rig.now += 10
    answers = rig.make([it for it in rig.engine.step(rig.now) if it.verb is Verb.READ_LINEAGE])
    rig.set_up({"fin/orders": extract("Finance/Leads")}, SOURCES)
    rig.engine.step(rig.now, answers)
    assert rig.board().task_state("fin/orders").lineage is None
    rig.wait(MINUTE)
    assert known(rig) == ["b"]
