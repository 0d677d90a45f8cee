import json
import threading

import pytest

from slotwise.background.drift import DriftWatcher
from slotwise.core.model.refusals import Conflict
from slotwise.handover.report import ImportOptions
from slotwise.services.access import Caller
from slotwise.services.handover import cutover, errands, importing
from slotwise.standin import StandIn
from slotwise.store import errands as stored_errands
from tests.support.handover import distant_schedule
from tests.support.server import in_process
from tests.support.tableau import environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ADMIN = Caller("admin", is_admin=True)


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        yield tableau


@pytest.fixture
def server(tmp_path, database_url, tableau, smtp):
    with in_process(tmp_path / "home", database_url) as server:
        file = {"environments": {"prod": environment_body(tableau, tmp_path)}}
        file["notifications"] = {"admins": ["ops@example.com"], "mail": smtp.settings()}
        server.apply(json.dumps(file))
        yield server


def read(backend):
    errand = importing.start_import(backend, ADMIN, "prod", ImportOptions(timezone="UTC"))
    eventually(lambda: errands.get_errand(backend, ADMIN, errand.id).ended)
    return errand.id


def test_drift_is_mailed_once_to_the_admins_and_the_owner(server, tableau, smtp):
    backend, finance = server.backend, tableau.add_site("finance")
    ann = tableau.add_user("ann@example.com", [finance]).user
    nightly = tableau.timetable.add(distant_schedule("Nightly"))
    orders = finance.add_datasource("Finance/Orders", owner=ann)
    tableau.timetable.refresh(nightly, orders)
    job = tableau.submit(orders)
    eventually(lambda: job.ended_at)
    importing.apply_import(backend, ADMIN, read(backend))
    assert "finance/Orders" in backend.snapshots.latest().board.queues["prod"].estimates.known
    watcher = DriftWatcher(backend, lambda: True)

    def drift():
        return [each.detail for each in cutover.handover_state(backend, ADMIN).drift]

    nightly.active = False  # as for a moment in each cutover
    assert watcher.run_once()
    cutover.set_cut_over(backend, ADMIN, "prod", nightly.id, True, None)
    assert (watcher.run_once(), drift()) == (False, [])

    nightly.active = True
    assert not DriftWatcher(backend, lambda: False).run_once()  # a former leader notes nothing
    assert [watcher.run_once() for _ in range(3)] == [True, False, False]
    assert "active in both" in drift()[0]
    for address in ("ops@example.com", "ann@example.com"):
        (mail,) = eventually(lambda address=address: smtp.to(address))
        assert mail["Subject"].endswith("Tableau and Slotwise disagree on schedule Nightly")
        text = mail.get_body(["plain"]).get_content()
        assert ("finance/Orders runs twice" in text, "times; the last" in text) == (True, False)

    nightly.active = False
    assert (watcher.run_once(), drift()) == (False, [])


def test_an_old_import_is_not_applied_over_later_edits(server, tableau):
    orders = tableau.add_site("finance").add_datasource("Finance/Orders")
    tableau.timetable.refresh(tableau.timetable.add(distant_schedule("Nightly")), orders)
    import_id = read(server.backend)
    own = {"environment": "prod", "datasource": "Finance/Mine"}
    server.apply(json.dumps({"sites": {"finance": {"tasks": {"Orders": own}}}}))

    with pytest.raises(Conflict, match="Import again"):
        importing.apply_import(server.backend, ADMIN, import_id)


def test_errands_are_bounded_and_one_whose_node_fell_silent_has_failed(server):
    backend, release = server.backend, threading.Event()

    def start():
        work = lambda _: release.wait(60) and ImportOptions(timezone="UTC")  # noqa: E731
        return errands.start(backend, ADMIN, "import", "prod", work)

    first, *rest = (start() for _ in range(4))
    with pytest.raises(Conflict, match="under way"):
        start()
    with backend.database.write() as transaction:
        stored_errands.change(transaction, first.id, heard_at=0.0)
    assert "has stopped" in errands.get_errand(backend, ADMIN, first.id).error
    with pytest.raises(Conflict, match="still being read"):
        errands.result_of(backend, ADMIN, "import", rest[0].id)
    release.set()
    eventually(
        lambda: all(it.ended and not it.error for it in errands.list_errands(backend, ADMIN))
    )
