"""What is set here about loads outlasts an import and a sync, and a rollback says what it ends."""

import pytest

from slotwise.config.keys import Key
from slotwise.handover.load_warnings import lost_by_rollback
from slotwise.handover.merging import Side, merge

ORDERS = "finance/Orders"
KEYS = {"when": "any_loaded", "reads": ["dw/orders"], "at_most_every": "1h"}


@pytest.fixture
def nightly(bench):
    return bench.schedule()


@pytest.fixture
def orders(bench, nightly):
    task = bench.refresh(nightly)
    bench.take()
    bench.edit(Key("source", "dw"), {})
    bench.change_task(ORDERS, **KEYS)
    return task


def test_an_import_and_a_sync_keep_the_keys(bench, orders):
    orders.content.name = "Imported"
    bench.take()
    assert bench.task(ORDERS).items() >= (KEYS | {"datasource": "Finance/Imported"}).items()
    bench.cut_over()
    bench.edit(Key("site", "finance"), {"when": "all_loaded"})
    orders.content.name = "Synced"
    bench.sync()
    assert bench.task(ORDERS).items() >= (KEYS | {"datasource": "Finance/Synced"}).items()
    assert bench.documents()[Key("site", "finance")] == {"when": "all_loaded"}


def test_a_schedule_from_tableau_conflicts_with_a_tasks_own_calendar():
    base, own = {"datasource": "A/B"}, {"environment": "prod", "ready_by": "07:00"}
    stored, theirs = base | own | {"calendar": "office"}, base | {"schedule": "Nightly"}
    merged = merge(Key("task", ORDERS), base, stored, theirs)
    assert merged.body == stored and merged.conflicts
    assert merge(Key("task", ORDERS), base, stored, theirs, Side.TABLEAU).body == own | theirs


def test_a_rollback_names_the_work_that_no_longer_runs_on_loads(bench, nightly, orders):
    def warnings():
        ours, inputs = bench.imported_work(), bench.rig.board().input_map
        return [it.rpartition(": ")[2] for it in lost_by_rollback(ours, nightly.id, inputs)]

    board = {"environment": "prod", "workbook": "A/Board", "after": "Orders", "when": "any_loaded"}
    bench.edit(Key("task", "finance/Board"), board)
    assert warnings() == []
    bench.cut_over()
    assert warnings() == ["finance/Orders.", "finance/Board."]
