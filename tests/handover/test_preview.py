import math

import pytest

from slotwise.config.keys import Key
from slotwise.core.model.refusals import Conflict, NotFound
from slotwise.standin import Fault
from slotwise.standin.timetable import Subscription


def test_it_shows_every_site_and_each_subscription_that_follows_a_refresh(bench):
    nightly, sales = bench.schedule(), bench.tableau.add_site("sales")
    for site, path in [(bench.finance, "F/A"), (bench.finance, "F/B"), (sales, "S/C")]:
        bench.refresh(nightly, path, site)
    fresh = Subscription(sales, bench.tableau.admin, "Fresh", "view-id", after_refresh=True)
    bench.timetable.work[fresh] = nightly
    bench.take()

    plan = bench.plan()

    assert plan.sites == {"finance": 2, "sales": 2}
    assert plan.after_refresh == ["sales: the subscription 'Fresh' of admin"]
    assert (plan.blockers, len(plan.doubts)) == ([], 1)


def test_work_that_is_not_here_refuses_the_schedule(bench):
    nightly = bench.schedule()
    bench.refresh(nightly)
    assert bench.plan().blockers == ["Nothing of it is here. Import it, and apply the result."]
    bench.refresh(nightly, "Sales/Leads", bench.tableau.add_site("sales"))
    bench.take(sites=["finance"])
    assert "Not imported: sales: the full refresh of 'Sales/Leads'" in bench.plan().blockers[0]


def test_a_site_that_cannot_be_read_refuses_every_schedule_that_it_could_use(bench):
    bench.refresh(bench.schedule())
    bench.tableau.add_site("sales")
    bench.take()
    fault = bench.tableau.inject(Fault("list_flow_tasks", "sales", math.inf, code=500000))
    assert bench.plan().blockers == []
    fault.on = "list_extract_tasks"
    assert bench.plan().blockers[0].startswith("sales: ")


def test_only_a_server_administrator_may_cut_over(make_bench):
    def site_admin(tableau):
        return tableau.add_user("sam", [tableau.add_site("finance")], admin=True)

    bench = make_bench(site_admin)
    bench.known_sites = ["finance"]
    bench.refresh(bench.schedule())
    bench.take()
    assert bench.names() == ["finance/Orders"]
    assert "Only a server administrator" in bench.plan().blockers[0]


def test_a_user_who_sees_only_their_own_tasks_is_told_so(make_bench):
    bench = make_bench(lambda tableau: tableau.add_user("ann", [tableau.add_site("finance")]))
    bench.known_sites = ["finance"]
    bench.refresh(bench.schedule())
    assert "other people's tasks" in str(bench.read(sites=["finance"]).notes[0])


def test_changes_since_the_import_are_doubts(bench):
    nightly = bench.schedule()
    changed, gone = bench.refresh(nightly), bench.refresh(nightly, "Finance/Stock")
    bench.take()
    changed.incremental = True
    bench.timetable.remove(gone)
    bench.tableau.add_site("old").active = False

    assert [doubt.partition(":")[0] for doubt in bench.plan().doubts] == [
        "The site 'old' is suspended, so its tasks cannot be read.",
        "Changed in Tableau since the import",
        "No longer run by Tableau, so would be disabled here",
    ]


def test_a_schedule_that_is_disabled_here_is_doubted(bench):
    bench.refresh(bench.schedule())
    bench.take()
    key = Key("schedule", "Nightly")
    bench.edit(key, bench.documents()[key] | {"enabled": False})
    assert "nothing would fire" in bench.plan().doubts[0]


def test_a_schedule_is_picked_by_either_name_or_its_id(bench):
    first, second = bench.schedule(), bench.schedule()
    bench.refresh(first)
    bench.refresh(second, "Finance/Stock")
    bench.take()

    assert bench.plan(second.id).id == second.id
    assert bench.plan("Nightly (2)").id == max(first.id, second.id)
    with pytest.raises(Conflict, match="several"):
        bench.plan("Nightly")
    with pytest.raises(NotFound, match='Did you mean "Nightly"'):
        bench.plan("Nihgtly")


def test_work_that_tableau_may_not_let_slotwise_start_is_doubted(bench):
    bench.tableau.switches.api_version = (3, 24)
    bench.refresh(bench.schedule(), incremental=True)
    bench.take()
    bench.finance.run_now_enabled = False

    run_now, incremental = bench.plan().doubts

    assert run_now.startswith("Run Now is off") and run_now.endswith(": finance.")
    assert "run through their tasks in Tableau" in incremental


def test_content_that_has_moved_and_a_task_that_is_disabled_here_are_doubted(bench):
    nightly = bench.schedule()
    moved = bench.refresh(nightly)
    bench.refresh(nightly, "Finance/Stock")
    bench.take()
    moved.content.project = bench.finance.project("Archive")
    bench.change_task("finance/Stock", enabled=False)

    assert bench.plan().doubts == [
        "Disabled here, so would fire on neither side: finance/Stock.",
        "Changed in Tableau since the import: finance/Orders (datasource). Import again.",
    ]
