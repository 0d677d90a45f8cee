"""Imported content's freshness and use from end to end, with the real executor on the stand-in."""

from contextlib import closing

import pytest

from slotwise.core.model.clock import DAY, MINUTE
from slotwise.standin import Database, Plan
from slotwise.store.cluster.requests import SeedDurations
from tests.support.rig import at
from tests.support.rig_on_tableau import freshness_of

pytestmark = pytest.mark.slow

DW = Database("dw", host="dw.example.com")


def publish(bench, schedule, name, viewed_days_ago):
    """Add a data source with a refresh, and a workbook that reads it live. Returns both."""
    source = bench.refresh(schedule, f"Data/{name}").content.reading(DW.table(f"s.{name}"))
    book = bench.finance.add_workbook(f"Boards/{name} board").reading(source)
    source.plan, book.has_extract = Plan(20 * MINUTE), False
    source.created_at = book.created_at = bench.now() - 400 * DAY
    bench.tableau.view(bench.tableau.view_catalog.add_view(book, "All"), days_ago=viewed_days_ago)
    return source, book


def take_with_history(bench):
    bench.take()
    bench.rig.ask(SeedDurations(bench.durations))


def test_a_refresh_that_tableau_had_stopped_stays_stopped_until_someone_looks(make_bench):
    bench = make_bench(poll_every="1h")
    bench.finance.auto_suspend_refresh, nightly = True, bench.schedule()
    idle, idle_board = publish(bench, nightly, "Idle", viewed_days_ago=100)
    busy, _ = publish(bench, nightly, "Busy", viewed_days_ago=1)

    def days_of(content):
        return [(job.created_at - at("00:00")) // DAY for job in bench.tableau.jobs(content)]

    with closing(bench.run_on_tableau()):
        bench.rig.crash(until=at("04:59") + 3 * DAY)
        assert (days_of(idle), days_of(busy)) == ([], [0, 1, 2])
        take_with_history(bench)
        bench.cut_over()

        bench.rig.until(at("12:07") + 7 * DAY)
        assert (nightly.active, days_of(idle), days_of(busy)) == (False, [], list(range(8)))
        assert set(bench.rig.states("finance/Idle")) == {"skipped:unused"}
        assert set(bench.rig.states("finance/Busy")) == {"succeeded"}
        assert bench.rig.notices() == [("unused", "finance/Idle")]
        assert "Tableau seems to have stopped" in bench.rig.notice_details("unused")[0]

        bench.tableau.view(idle_board)
        bench.wait(15 * MINUTE)
        assert days_of(idle) == [7]
        bench.wait(DAY)
        assert (days_of(idle), days_of(busy)) == ([7, 8], list(range(9)))
        assert bench.rig.states("finance/Idle")[-2:] == ["succeeded"] * 2


def test_a_watched_workbook_follows_the_jobs_that_tableau_runs(make_bench):
    bench = make_bench(poll_every="15s", watch_only=True)
    orders, _ = publish(bench, bench.schedule(), "Orders", viewed_days_ago=1)

    def answer(time):
        bench.rig.until(f"2027-01-{time}")
        return freshness_of(bench.rig, "finance/Boards/Orders board").explanation

    with closing(bench.run_on_tableau()):
        bench.rig.crash(until=at("2027-01-06 03:00"))
        take_with_history(bench)
        assert answer("06 04:59") == "Up to date, with data as of Tue 5 Jan 05:00 UTC."
        assert answer("06 05:10") == (
            "Behind since 05:00 UTC: Orders was due, and waits for Tableau, which still runs it."
        )
        assert answer("06 05:30") == "Up to date, with data as of 05:00 UTC."
        orders.plan = Plan(5 * MINUTE, "Login failed")
        assert answer("07 05:15") == "Failing since 05:05 UTC: Orders failed."

    assert bench.rig.states() == ["skipped:watch_only"] * 2
    assert (bench.rig.notices(), bench.tableau.counts["refresh"]) == ([], 0)
