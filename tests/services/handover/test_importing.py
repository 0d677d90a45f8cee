import json
import math
import threading

import pytest

from slotwise.background.drift import DriftWatcher
from slotwise.config.errors import ConfigError
from slotwise.config.keys import Key
from slotwise.config.planning import Change, plan_edit
from slotwise.core.model.refusals import Conflict
from slotwise.handover.report import ImportOptions
from slotwise.services.access import Caller
from slotwise.services.handover import cutover, errands, importing, overview
from slotwise.services.people.directory import load_directory
from slotwise.services.setup import definitions, files
from slotwise.standin import Fault, StandIn
from slotwise.store import errands as stored_errands
from tests.support.handover import check_a_minute_later, distant_schedule
from tests.support.installations import contents
from tests.support.server import in_process
from tests.support.tableau import environment_body
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ADMIN = Caller("admin", is_admin=True)
FINANCE, ORDERS = Key("site", "finance"), Key("task", "finance/Orders")
NIGHTLY, DAILY = Key("schedule", "Nightly"), {"daily": "01:00"}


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


def read(backend, **options):
    options = ImportOptions(timezone="UTC", **options)
    errand = importing.start_import(backend, ADMIN, "prod", options)
    eventually(lambda: errands.get_errand(backend, ADMIN, errand.id).ended)
    return errand.id


def test_an_import_gives_a_stored_site_tableaus_rule_and_the_age_of_its_data(server, tableau):
    backend, finance = server.backend, tableau.add_site("finance")
    finance.auto_suspend_refresh = True
    orders = finance.add_datasource("Finance/Orders")
    tableau.timetable.refresh(tableau.timetable.add(distant_schedule("Nightly")), orders)
    job = tableau.submit(orders)
    eventually(lambda: job.ended_at)
    server.apply("sites: {finance: {notify: [bi@example.com]}}")
    importing.apply_import(backend, ADMIN, read(backend))
    rule = {"after": "32d", "every": "never"}
    assert backend.documents()[FINANCE] == {"notify": ["bi@example.com"], "unused": rule}
    as_of = backend.snapshots.latest().board.task_state(ORDERS.name).refreshes.data_as_of
    assert as_of == int(job.started_at)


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

    def drift():
        return [each.detail for each in overview.handover_state(backend, ADMIN).drift]

    nightly.active = False  # as for a moment in each cutover
    assert check_a_minute_later(backend)
    cutover.set_cut_over(backend, ADMIN, "prod", nightly.id, True, None)
    assert [it["subject"] for it in server.get("/audit", site="finance", action="cut")] == [
        "Nightly"
    ]
    assert (check_a_minute_later(backend), drift()) == (False, [])

    nightly.active = True
    assert not DriftWatcher(backend, lambda: False).run_once()  # a former leader notes nothing
    assert [check_a_minute_later(backend) for _ in range(3)] == [True, False, False]
    assert "active in both" in drift()[0]
    for address in ("ops@example.com", "ann@example.com"):
        (mail,) = eventually(lambda address=address: smtp.to(address))
        assert mail["Subject"].endswith("Tableau and Slotwise disagree on schedule Nightly")
        text = mail.get_body(["plain"]).get_content()
        assert ("finance/Orders runs only in Tableau" in text, "times; the last" in text) == (
            True,
            False,
        )

    cutover.set_cut_over(backend, ADMIN, "prod", nightly.id, False, None)
    assert drift() == []


def test_a_finding_goes_once_it_is_fixed_even_if_another_site_cannot_be_read(
    server, tableau, orders
):
    backend, nightly = server.backend, tableau.timetable.work[orders]
    importing.apply_import(backend, ADMIN, read(backend))
    nightly.active = False
    for _ in range(2):
        check_a_minute_later(backend)
    assert "active in neither" in overview.handover_state(backend, ADMIN).drift[0].detail

    tableau.add_site("sales")
    tableau.inject(Fault("list_extract_tasks", "sales", math.inf, code=403004))
    nightly.active = True
    check_a_minute_later(backend)
    assert overview.handover_state(backend, ADMIN).drift == []


def test_an_import_that_a_restart_cut_off_has_failed_at_once(tmp_path):
    with in_process(tmp_path / "home") as server:
        errand = errands.start(
            server.backend, ADMIN, "import", "prod", lambda _: threading.Event().wait()
        )
        assert not errands.get_errand(server.backend, ADMIN, errand.id).ended
    with in_process(tmp_path / "home") as server:
        assert "has stopped" in errands.get_errand(server.backend, ADMIN, errand.id).error


def test_an_import_that_was_applied_from_its_file_offers_no_apply(server, orders):
    import_id, admin = read(server.backend), server.as_user("root", admin=True)
    page = f"/admin/handover/imports/{import_id}"
    assert f"{page}/apply" in admin.get(page).text
    server.apply(importing.import_report(server.backend, ADMIN, import_id).file)
    assert f"{page}/apply" not in admin.get(page).text


@pytest.fixture
def orders(tableau):
    finance = tableau.add_site("finance")
    ann = tableau.add_user("ann", [finance]).user
    ann.email = "ann@example.com"
    content = finance.add_datasource("Finance/Orders", owner=ann)
    return tableau.timetable.refresh(tableau.timetable.add(distant_schedule("Nightly")), content)


def edit(backend, edits):
    definitions.edit(backend, ADMIN, lambda current: plan_edit(current, edits))


def assert_refused(backend, import_id, why):
    before = backend.documents()
    with pytest.raises(Conflict, match=why) as refusal:
        importing.apply_import(backend, ADMIN, import_id)
    assert importing.review_import(backend, ADMIN, import_id) == ([], str(refusal.value))
    assert backend.documents() == before


def test_an_old_import_is_not_applied_over_later_edits(server, orders):
    import_id = read(server.backend)
    own = {"environment": "prod", "datasource": "Finance/Mine"}
    server.apply(json.dumps({"sites": {"finance": {"tasks": {"Orders": own}}}}))

    assert_refused(server.backend, import_id, "finance/Orders. Import again")


def test_an_import_brings_back_nothing_that_was_deleted_or_put_back_since(server, orders):
    backend = server.backend
    first, second = read(backend), read(backend)
    importing.apply_import(backend, ADMIN, first)
    assert_refused(backend, second, "applied already")
    edit(backend, {ORDERS: None, NIGHTLY: None})
    for import_id in (first, second):
        assert_refused(backend, import_id, "Nightly; finance/Orders")

    third = read(backend)
    edit(backend, {FINANCE: None})
    assert_refused(backend, third, "began: finance")

    importing.apply_import(backend, ADMIN, read(backend))
    orders.priority, before = 70, backend.documents()[ORDERS]
    importing.apply_import(backend, ADMIN, change := read(backend))
    edit(backend, {ORDERS: before})
    assert_refused(backend, change, "finance/Orders")


def test_an_import_is_applied_beside_other_edits_and_counts_as_no_file(server, orders):
    backend, import_id = server.backend, read(server.backend)
    edit(backend, {FINANCE: {"notify": ["cfo@example.com"]}, Key("schedule", "Mine"): DAILY})
    review = importing.review_import(backend, ADMIN, import_id)
    files_said = contents(backend.database)["file_records"]

    changes = importing.apply_import(backend, ADMIN, import_id)

    assert review == (changes, None)
    assert [it.name for it in changes] == ["Nightly", "finance/Orders"]
    assert backend.documents()[FINANCE] == {"notify": ["cfo@example.com"]}
    assert contents(backend.database)["file_records"] == files_said


def test_an_import_that_needs_a_schedule_deleted_since_is_refused(server, tableau, orders):
    backend = server.backend
    importing.apply_import(backend, ADMIN, read(backend))
    stock = orders.content.site.add_datasource("Finance/Stock")
    tableau.timetable.refresh(tableau.timetable.work[orders], stock)
    import_id = read(backend)
    edit(backend, {ORDERS: None, NIGHTLY: None})
    assert_refused(backend, import_id, 'unknown schedule "Nightly"')


@pytest.mark.parametrize("typed", [[], ["FINANCE", "finance"]])
def test_an_import_uses_the_name_that_a_site_has_here(server, orders, typed):
    edit(server.backend, {Key("site", "Finance"): {}})
    importing.apply_import(server.backend, ADMIN, read(server.backend, sites=typed))
    assert list(server.backend.setup().tasks) == ["Finance/Orders"]


def test_an_owners_address_counts_while_their_work_is_here(server, tableau, orders):
    backend = server.backend

    def address():
        return load_directory(backend).by_name.get("ann")

    import_id = read(backend)
    assert address() is None
    importing.apply_import(backend, ADMIN, import_id)
    assert address() == "ann@example.com"
    assert "ann@" not in files.export_file(backend, ADMIN)

    orders.content.owner.email = "ann@example.org"
    read(backend)
    assert address() == "ann@example.org"

    edit(backend, {ORDERS: backend.documents()[ORDERS] | {"retries": 2}})
    orders.content.owner = tableau.admin
    read(backend)
    assert address() == "ann@example.org"  # she is still the owner here
    edit(backend, {ORDERS: None})
    assert address() is None


def test_a_stored_pair_with_one_id_is_shown_at_once_and_mailed(server, orders, smtp):
    backend, copy = server.backend, Key("task", "finance/Copy")
    importing.apply_import(backend, ADMIN, read(backend))
    body = backend.documents()[ORDERS]
    with pytest.raises(ConfigError, match="has this id too"):
        edit(backend, {copy: body})
    definitions.edit(backend, ADMIN, lambda _: [Change(copy, None, body)])  # as release 0.1.0 could

    [sentence] = overview.handover_state(backend, ADMIN).duplicates
    assert [check_a_minute_later(backend), check_a_minute_later(backend)] == [True, False]
    (mail,) = eventually(lambda: smtp.to("ops@example.com"))
    assert sentence in mail.get_body(["plain"]).get_content()

    edit(backend, {copy: None})
    state = overview.handover_state(backend, ADMIN)
    assert (state.duplicates, state.drift) == ([], [])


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


def test_an_import_that_is_applied_as_a_file_sets_the_estimates_without_waiting_for_a_sync(
    server, tableau, orders
):
    backend, job = server.backend, tableau.submit(orders.content)
    eventually(lambda: job.ended_at)
    watcher = DriftWatcher(backend, lambda: True)
    watcher._tick()
    server.apply(importing.import_report(backend, ADMIN, read(backend)).file)
    lists = tableau.counts["list_extract_tasks"]

    watcher._tick()

    assert ORDERS.name in backend.snapshots.latest().board.queues["prod"].estimates.known
    assert tableau.counts["list_extract_tasks"] == lists
