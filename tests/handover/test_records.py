"""How a later import and a preview tell Tableau's changes from edits made here."""

import pytest
from sqlalchemy import delete

from slotwise.config.file.export import export
from slotwise.config.file.reader import read_file
from slotwise.config.imported import keys_by_tableau_id
from slotwise.config.keys import Key
from slotwise.handover.report import Level
from slotwise.standin.timetable import FlowTask, LinkedTask
from slotwise.store.import_records import forget_unused_records
from slotwise.store.tables.handover import import_records
from tests.support.installations import contents

ORDERS = "finance/Orders"
CHANGED = f"Changed in Tableau since the import: {ORDERS} (priority). Import again."
BOTH = f"{ORDERS}: The two sides differ: priority is 5 here, and 70 in Tableau."


@pytest.fixture
def theirs(bench):
    return bench.refresh(bench.schedule(priority=60))


def kept(report):
    return [str(it).partition(" Settle")[0] for it in report.notes if it.level is Level.KEPT]


def seen(bench):
    plan = bench.plan()
    return plan.doubts, plan.edited


def priority(bench, name=ORDERS):
    return bench.task(name).get("priority")


def test_a_file_holds_only_the_tie_to_tableau(bench, theirs):
    for text in (bench.take().file, export(bench.documents())):
        assert f"id: {theirs.id}" in text
        assert [word for word in (" source:", "digest", "addresses") if word in text] == []


def test_an_import_that_is_not_applied_hides_nothing_and_can_be_applied_later(bench, theirs):
    bench.take()
    theirs.priority = 70
    first, second = bench.read(), bench.read()
    assert (first.changed, first.file) == (1, second.file)
    assert seen(bench) == ([CHANGED], [])

    bench.apply(first)
    assert (priority(bench), seen(bench)) == (70, ([], []))


def test_the_older_of_two_imports_may_be_the_one_applied(bench, theirs):
    older = bench.read()
    theirs.priority = 70
    bench.wait(60)
    bench.read()
    bench.apply(older)
    assert seen(bench) == ([CHANGED], [])
    bench.take()
    assert (priority(bench), seen(bench)) == (70, ([], []))


def test_putting_back_what_an_import_changed_is_an_edit(bench, theirs):
    bench.take()
    theirs.priority = 70
    bench.take()
    bench.change_task(ORDERS, priority=60)
    assert seen(bench) == ([], [ORDERS])
    assert (kept(bench.take()), priority(bench)) == ([], 60)


def test_tableau_may_go_back_to_an_earlier_version(bench, theirs):
    for theirs.priority in (60, 70, 60, 80):
        bench.take()
        assert (priority(bench), seen(bench)) == (theirs.priority, ([], []))


def test_an_edit_of_the_file_before_it_is_applied_is_kept(bench, theirs):
    bench.apply_text(bench.read().file.replace("priority: 60", "priority: 5"))
    assert seen(bench) == ([], [ORDERS])
    theirs.priority = 70
    assert "priority is 5 here, and 70 in Tableau" in bench.plan().doubts[0]
    assert (kept(bench.take()), priority(bench)) == ([BOTH], 5)


def test_a_change_on_both_sides_is_listed_until_the_two_agree(bench, theirs):
    bench.take()
    bench.change_task(ORDERS, retries=2, priority=5)
    theirs.priority = 70
    theirs.content.name = "Bookings"
    assert [kept(bench.take()), kept(bench.take())] == [[BOTH], [BOTH]]
    assert (bench.task(ORDERS)["datasource"], priority(bench)) == ("Finance/Bookings", 5)
    bench.change_task(ORDERS, priority=70)
    assert (kept(bench.take()), bench.task(ORDERS)["retries"]) == ([], 2)


def test_news_that_changes_no_definition_needs_nothing_applied(bench):
    task = FlowTask(bench.finance.add_flow("Prep/Orders"))
    bench.timetable.work[task] = bench.schedule(type="Flow")
    bench.take(flow_mode="full")
    bench.timetable.switches.shows_flow_mode = True
    assert (bench.read().changed, seen(bench)) == (0, ([], []))


def test_an_edited_task_that_is_republished_stays_edited(bench, theirs):
    bench.take()
    bench.change_task(ORDERS, priority=5)
    nightly = bench.timetable.work[theirs]
    bench.timetable.remove(theirs)
    again = bench.timetable.refresh(nightly, theirs.content)
    assert kept(bench.take()) == []
    assert (bench.task(ORDERS)["imported"]["id"], priority(bench)) == (again.id, 5)
    assert (kept(bench.read()), seen(bench)) == ([], ([], [ORDERS]))


def test_renaming_a_step_edits_neither_it_nor_its_chain(bench):
    load, flows = FlowTask(bench.finance.add_flow("Prep/Load")), bench.schedule(type="Flow")
    bench.timetable.work[LinkedTask([load])] = flows
    bench.take(flow_mode="full")
    bench.rename("finance/Load", "finance/Mine")
    assert seen(bench) == ([], [])

    flows.priority = load.priority = 30
    assert kept(bench.take()) == []
    chain = bench.documents()[Key("chain", "finance/Load (linked)")]
    assert (chain["steps"], chain["priority"]) == (["Mine"], 30)
    assert (bench.names(), seen(bench)) == (["finance/Mine"], ([], []))


def test_a_changed_step_is_doubted_until_its_import_is_applied(bench):
    load = FlowTask(bench.finance.add_flow("Prep/Load"))
    bench.timetable.work[LinkedTask([load])] = bench.schedule(type="Flow")
    bench.take(flow_mode="full")
    load.priority = 30
    report = bench.read()
    assert seen(bench) == ([CHANGED.replace(ORDERS, "finance/Load")], [])
    bench.apply(report)
    assert seen(bench) == ([], [])


def test_with_no_records_what_differs_is_kept_and_what_agrees_is_followed(bench, theirs):
    stock = bench.refresh(bench.timetable.work[theirs], "Finance/Stock")
    bench.take()
    bench.change_task(ORDERS, priority=5)
    with bench.rig.database.write() as transaction:  # as after applying an export elsewhere
        transaction.connection.execute(delete(import_records))
    assert [kept(bench.take()), kept(bench.take())] == [[BOTH.replace("70", "60")]] * 2
    stock.priority = 70
    bench.take()
    assert (priority(bench), priority(bench, "finance/Stock")) == (5, 70)


def test_only_old_records_that_nothing_uses_are_forgotten(bench, theirs):
    nightly = bench.timetable.work[theirs]
    bench.refresh(nightly, "Finance/Deleted")
    bench.take()
    theirs.priority = 70
    bench.take()
    bench.edit(Key("task", "finance/Deleted"), None)
    theirs.priority = 80
    bench.read()
    bench.wait(60)
    recent = bench.refresh(nightly, "Sales/Leads", bench.tableau.add_site("sales"))
    waiting = bench.read(sites=["sales"])

    with bench.rig.database.write() as transaction:
        forget_unused_records(transaction, keys_by_tableau_id(bench.documents()), bench.now())

    left = contents(bench.rig.database)["import_records"]
    assert sorted(row["id"] for row in left) == sorted([nightly.id, theirs.id, recent.id])
    bench.apply(waiting)
    assert seen(bench) == ([CHANGED], [])


def test_a_stored_pair_with_one_id_is_reported_until_only_one_would_fire(bench, theirs):
    bench.take()
    bench.store(Key("task", "finance/Copy"), bench.task(ORDERS))
    [finding] = bench.drift()
    assert finding.detail.startswith(f"finance/Copy and {ORDERS} are tied to the same task")
    assert bench.plan().blockers == [finding.detail]
    assert read_file(bench.take().file.encode()).documents == {}

    bench.change_task("finance/Copy", enabled=False)
    assert (bench.drift(), bench.plan().blockers) == ([], [])
