"""A site's own setting for unused content, through an import, a cutover and a sync."""

import pytest

from slotwise.config.keys import Key
from slotwise.core.model.clock import DAY, HOUR
from slotwise.handover.report import Level
from slotwise.store.cluster.requests import SeedDurations

FINANCE, PROD = Key("site", "finance"), Key("environment", "prod")
THEIRS, OURS = {"after": "45d", "every": "never"}, {"after": "60d", "every": "7d"}


@pytest.fixture
def nightly(bench):
    bench.finance.auto_suspend_refresh, bench.finance.auto_suspend_days = True, 45
    return bench.schedule()


@pytest.fixture
def weekly(bench):
    return bench.schedule("Weekly", frequency="Weekly", weekdays=("Monday",))


@pytest.fixture
def orders(bench, nightly, weekly):
    bench.refresh(nightly, "Finance/Growing", incremental=True)
    bench.refresh(weekly, "Finance/Rare")
    return bench.refresh(nightly)


def spared(bench):
    return [it.removeprefix("finance/") for it in bench.names() if "unused" in bench.task(it)]


def notes(report, level):
    return [it.text for it in report.notes if (it.level, it.about) == (level, "finance")]


def test_the_setting_becomes_a_rule_for_just_the_work_that_tableau_would_stop(bench, orders):
    bench.refresh(bench.schedule("Other"), site=bench.tableau.add_site("sales"), incremental=True)
    assert "unused for 45 days" in notes(bench.take(), Level.CHECK)[0]
    assert bench.documents()[FINANCE] == {"unused": THEIRS}
    assert bench.documents()[Key("site", "sales")] == {}
    assert spared(bench) == ["Growing (incremental)", "Rare"]
    again = bench.read()
    assert (again.changed, notes(again, Level.KEPT)) == (0, [])


def test_work_that_was_imported_earlier_is_in_doubt_until_it_is_imported_again(bench, orders):
    def is_in_doubt():
        return any("stops unused refreshes" in it for it in bench.plan().doubts)

    bench.finance.auto_suspend_refresh = False
    bench.take()
    bench.edit(Key("task", "finance/Own"), {"environment": "prod", "workbook": "A/Own"})
    assert not is_in_doubt()
    bench.finance.auto_suspend_refresh = True
    assert is_in_doubt()
    assert notes(bench.take(), Level.CHECK)[0].endswith("from this Tableau: finance/Own.")
    assert (is_in_doubt(), spared(bench)) == (False, ["Growing (incremental)", "Rare"])


@pytest.mark.parametrize(
    ("key", "rule"), [(FINANCE, OURS), (FINANCE, False), (FINANCE, True), (PROD, OURS)]
)
def test_an_admins_choice_is_kept_and_the_difference_is_noted(bench, orders, key, rule):
    bench.edit(key, bench.documents().get(key, {}) | {"unused": rule})
    report = bench.take()
    assert "unused:" not in report.file
    assert notes(report, Level.KEPT)[0].startswith("Tableau stops refreshes that are unused for 45")


def test_a_sync_leaves_the_rule_and_spares_work_that_is_new_or_has_become_rare(
    bench, nightly, weekly, orders
):
    bench.take()
    bench.cut_over()
    bench.cut_over("Weekly")
    bench.change_task("finance/Rare", unused=True)
    bench.finance.auto_suspend_refresh = False
    bench.refresh(nightly, "Finance/Full")
    bench.refresh(weekly, "Finance/New")
    bench.timetable.work[orders] = weekly
    bench.sync()
    assert bench.documents()[FINANCE] == {"unused": THEIRS}
    assert spared(bench) == ["Growing (incremental)", "New", "Orders"]
    again = bench.sync()
    assert (again.changed, again.findings) == ([], [])
    assert notes(bench.read(), Level.KEPT)[0].startswith("Tableau stops no unused refreshes.")


def test_a_setting_that_cannot_be_read_is_noted_and_stops_nothing(bench, orders):
    bench.finance.auto_suspend_days = 0
    assert "a cutover starts them again" in notes(bench.take(), Level.UNSEEN)[0]
    assert (bench.documents()[FINANCE], spared(bench)) == ({}, [])


def test_the_history_of_an_import_says_how_old_the_data_is(bench):
    orders = bench.refresh(bench.schedule())
    bench.wait(2 * DAY - HOUR)
    bench.take()
    bench.rig.ask(SeedDurations(bench.durations))
    last = max((it for it in bench.tableau.jobs() if it.content is orders.content), key=began)
    assert bench.rig.board().task_state("finance/Orders").refreshes.data_as_of == int(began(last))


def began(job):
    return job.started_at
