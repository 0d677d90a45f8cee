"""The estate on which the benchmark times the Freshness pages."""

from contextlib import closing

from benchmarks.tableau_estate import TableauEstate
from slotwise.core.freshness.findings import State
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.freshness.report import list_freshness
from slotwise.services.freshness.unused import unused_report
from slotwise.standin import StandIn


def test_it_has_its_full_size_and_every_state(database):
    with StandIn() as tableau:
        estate = TableauEstate(tableau, 200)
        estate.store(database)
    admin = Caller("admin", is_admin=True)
    with closing(Backend(database)) as backend:
        page = list_freshness(backend, admin, limit=0)
        board = backend.snapshots.latest().board
        assert 40 <= unused_report(backend, admin).total <= 50
    assert page.total == 400
    assert all(page.counts.values())
    assert page.counts[State.FRESH] > page.total / 2
    assert len(board.tables.by_key) == 1000
    for name in estate.names:
        inputs = board.input_map.inputs_of(name)
        assert (sum(bool(it.tables) for it in inputs.known), inputs.gaps) == (5, [])
