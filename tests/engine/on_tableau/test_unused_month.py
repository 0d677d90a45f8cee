"""The rule for unused content from end to end, with every count read from the stand-in."""

from contextlib import closing

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.services.backend import Backend
from slotwise.services.freshness import unused
from slotwise.standin import Database, Plan
from tests.support.rig import at, extract
from tests.support.rig_on_tableau import ADMIN, freshness_of

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database", ["sqlite"], indirect=True)]

DW = Database("dw", host="dw.example.com")
TASK, BOARD = "fin/orders", "fin/Finance/Board"


def use(rig):
    with closing(Backend(rig.database)) as backend:
        return unused.unused_report(backend, ADMIN, everything=True)


def state(rig):
    [only] = use(rig).items
    return only.state


def test_an_extract_is_slowed_after_a_month_unused_and_one_view_brings_it_back(rig, fin):
    tableau = rig.tableau
    orders = fin.add_datasource("Finance/Orders", Plan(20 * MINUTE)).reading(DW.table("s.a"))
    board = fin.add_workbook("Finance/Board").reading(orders)
    board.has_extract = False
    tableau.view_catalog.add_view(board, "By month")
    rig.set_up(
        {TASK: extract("Finance/Orders", schedule="nightly", owner="ann")},
        {"schedules": {"nightly": {"daily": "05:00"}}},
        unused={"after": "32d", "every": "7d"},
        poll_every="1h",
    )

    def refreshed_on():
        """The days of the refreshes that Tableau got, where 4 January is day 0."""
        return [(job.created_at - at("00:00")) // DAY for job in tableau.jobs(orders)]

    def until(day, time):
        rig.until(at(time) + day * DAY)

    # The last view is on day 0, and the daily count sees it just after midnight.
    until(0, "12:00")
    tableau.view(board)

    until(29, "23:00")
    assert (state(rig), rig.notices(), refreshed_on()) == ("used", [], list(range(30)))
    changed_at = rig.board().content_map.of_task(rig.board().setup.tasks[TASK]).listed.changed_at
    assert changed_at == orders.refreshed_at, "each refresh has moved `updatedAt`"

    until(30, "03:00")
    [warning] = rig.stored_notices()
    assert (warning["cause"], warning["name"], warning["owner"]) == ("unused", TASK, "ann")
    assert "From 2027-02-06 0" in warning["detail"] and "runs only every 7" in warning["detail"]
    assert state(rig) == "warned"

    rig.until(warning["at"] + 3 * DAY - 1)
    assert (state(rig), refreshed_on()) == ("warned", list(range(33)))
    rig.wait(1)
    assert state(rig) == "slowed"

    until(41, "10:07")
    assert refreshed_on()[33:] == [39]
    week = [*["skipped:unused"] * 6, "succeeded"]
    assert rig.states()[33:] == [*week, *week[:2]]
    assert use(rig).saved_hours == pytest.approx(8 * 20 * MINUTE / HOUR, abs=0.05)
    assert freshness_of(rig, BOARD).explanation.endswith("since nobody uses its content.")

    tableau.view(board)
    viewed_at = rig.now
    rig.wait(15 * MINUTE)
    assert (state(rig), refreshed_on()[34:]) == ("used", [41])
    rig.wait(3 * HOUR)
    assert (freshness_of(rig, BOARD).state, rig.states()[-1]) == ("fresh", "succeeded")
    assert viewed_at <= rig.board().task_state(TASK).refreshes.data_as_of <= viewed_at + 15 * MINUTE

    until(43, "12:00")
    assert (refreshed_on()[34:], rig.stored_notices()) == ([41, 42, 43], [warning])
