"""An acknowledged report is never lost, and neither the leader's step nor the tables overflow."""

from contextlib import closing

import pytest

from slotwise.background.purge import purge
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.loads import Load, Report, Way
from slotwise.core.model.refusals import Conflict
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads import limits, reporting
from slotwise.services.loads.reporting import Receipt
from slotwise.store import old_loads
from slotwise.store.cluster import inbox, lease
from slotwise.store.cluster.requests import SetSwitch
from slotwise.store.db.database import Database
from slotwise.store.loads import LoadFilter, find_loads, has_report_key
from tests.store.syncs import skip_disk_syncs
from tests.support.installations import back_up, contents, restore
from tests.support.loads import on_loads, set_up, starts
from tests.support.rig import Rig


@pytest.fixture
def rig(database):
    rig = Rig(database)
    set_up(rig, {"a/orders": on_loads("orders"), "a/view": on_loads("view")})
    return rig


@pytest.fixture
def report(rig, monkeypatch):
    """Reports as a server would whose leader is too busy to answer."""
    monkeypatch.setattr(reporting, "COUNT_TIMEOUT_S", 0)

    def report(*loads, **more):
        rig.now += 1
        given = Report(tuple(Load(it) if isinstance(it, str) else it for it in loads), **more)
        return reporting.report(backend, Caller("etl", is_admin=True), given)

    with closing(Backend(rig.database)) as backend:
        yield report


def stored(rig):
    with rig.database.read() as connection:
        return find_loads(connection, LoadFilter(), 100)[::-1]


def tables(rig):
    return [it.table for it in stored(rig)]


def test_a_report_that_no_leader_has_read_survives_a_crash_and_a_takeover(rig, report):
    assert report("dw/orders") == Receipt(1, None)
    reported_at = rig.now
    rig.restart(at=rig.now + HOUR, node="b")
    rig.settle(read_inbox=True)
    [load] = stored(rig)
    assert (load.loaded_at, load.heard_at) == (reported_at, reported_at + HOUR)
    assert starts(rig, "a/orders") == ["01:00"]


def test_a_report_is_acknowledged_when_no_node_leads(rig, report, monkeypatch):
    monkeypatch.setattr(reporting, "COUNT_TIMEOUT_S", HOUR)  # it must not wait for nobody
    lease.release(rig.database, rig.term)
    assert report("dw/orders") == Receipt(1, None)
    rig.restart(node="b")
    rig.settle(read_inbox=True)
    assert tables(rig) == ["dw/orders"]


def test_a_report_counts_while_switched_off(rig, report):
    rig.switch(off=True)
    report("dw/orders")
    rig.settle(read_inbox=True)
    assert (tables(rig), starts(rig, "a/orders")) == (["dw/orders"], [])
    rig.switch(off=False)
    assert len(starts(rig, "a/orders")) == 1


def test_a_backup_holds_an_unread_report_but_no_other_request(rig, report, tmp_path, request):
    report("dw/orders")
    rig.post(SetSwitch(off=False))
    database = skip_disk_syncs(Database(f"sqlite:///{tmp_path}/copy.db"))
    request.addfinalizer(database.close)
    restore(database, back_up(rig.database, tmp_path))
    assert len(contents(database)["inbox"]) == 1
    copy = Rig(database, rig.now)
    copy.settle(read_inbox=True)
    assert (tables(copy), starts(copy, "a/orders")) == (["dw/orders"], [])
    copy.switch(off=False)
    assert len(starts(copy, "a/orders")) == 1


def test_a_dbt_report_keeps_the_key_that_a_command_would_record(rig, report):
    report("dw/orders", way=Way.DBT, key="dbt/dw/1234")
    report("dw/orders", way=Way.DBT, key="1234")
    rig.settle(read_inbox=True)
    with rig.database.read() as connection:
        assert has_report_key(connection, "dbt/dw/1234")
    assert tables(rig) == ["dw/orders"]


def test_large_reports_are_read_whole_in_order_and_one_to_a_step(rig, report, monkeypatch):
    monkeypatch.setattr(inbox, "BATCH_BYTES", 1000)
    names = [f"dw/t{number}" for number in range(22)]
    for part in (names[:10], names[10:20], names[20:21], names[21:]):
        report(*part)
    counts = []
    rig.after_step = lambda: counts.append(len(stored(rig)))
    rig.settle(read_inbox=True)
    assert (counts, tables(rig)) == ([10, 20, 22], names)


def test_past_the_limit_only_tables_that_are_known_or_read_are_recorded(rig, report, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLES", 2)
    assert "dw/c" in report("dw/a", "dw/b", "dw/c").warning
    rig.settle(read_inbox=True)
    with pytest.raises(Conflict, match=r'at most 2 tables.*"dw/c" and 1 more'):
        report("dw/c", "dw/d")
    view = Load("dw/view", selects_from=("dw/base", "dw/later"))
    receipt = report("dw/A", "dw/c", "dw/prod.orders", "dw/base", view)
    assert (receipt.received, 'record "dw/c".' in receipt.warning) == (4, True)
    rig.settle(read_inbox=True)
    assert report("dw/later").warning is None
    rig.settle(read_inbox=True)
    assert tables(rig)[2:] == [
        f"dw/{it}" for it in ("A", "prod.orders", "base", "view", "later", "view")
    ]


def test_the_purge_keeps_each_tables_latest_load_and_what_no_backup_holds(
    rig, tmp_path, monkeypatch
):
    monkeypatch.setattr(old_loads, "BATCH", 2)

    def purged():
        detail = purge(rig.database, DAY, lambda: True, lambda: None).detail
        return detail, [it.id for it in stored(rig)]

    for key in "123":
        rig.loaded("dw/a", "dw/b", key=key)
    rig.now += HOUR
    back_up(rig.database, tmp_path)
    rig.loaded("dw/a")
    rig.now += 2 * DAY
    rig.loaded("dw/a", key="recent")
    detail, ids = purged()
    assert (ids, "Deleted 5 of the loads" in detail) == ([6, 7, 8], True)
    assert "wait for a newer backup" in detail
    back_up(rig.database, tmp_path)
    assert purged()[1] == [6, 8]
    assert [it["key"] for it in contents(rig.database)["report_keys"]] == ["recent"]
