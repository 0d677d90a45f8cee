import unicodedata

import pytest

from slotwise.core.model.setup import Kind
from slotwise.executors.protocol import Refused
from slotwise.standin import Fault
from slotwise.tableau.content import CACHE_S
from tests.executors.contract import new_attempt, start
from tests.support.tableau import refresh


def refreshed(tableau, executor, path):
    start(executor, refresh(path))
    return tableau.jobs()[-1].content


@pytest.mark.parametrize(
    "parts",
    [
        ["EU", "Sales", "Orders"],
        ["Finance", "Orders, returns"],
        ["R&D", "P&L <draft>"],
        ["Finance", "Actual/Plan"],
        ["In/Out", "Orders"],
        ["Zürich", "Données 売上"],
        ["Finance", unicodedata.normalize("NFD", "Café")],
        ["Finance", "Orders [old]: 100% + more?"],
        ["Finance", "100% + more? #1"],
    ],
)
def test_content_is_found_by_its_path_whatever_its_name(tableau, finance, executor, parts):
    finance.add_datasource(["Elsewhere", parts[-1]])
    finance.add_workbook(parts)
    wanted = finance.add_datasource(parts)
    assert refreshed(tableau, executor, "/".join(parts)) is wanted


def test_content_is_found_by_its_id_or_by_a_name_that_is_unique(tableau, finance, executor):
    orders = finance.add_datasource("EU/Sales/Orders")
    assert refreshed(tableau, executor, orders.id.upper()) is orders
    assert refreshed(tableau, executor, "Orders") is orders


def test_a_workbook_is_refreshed_as_a_workbook(tableau, finance, orders, executor):
    workbook = finance.add_workbook("Finance/Orders")
    start(executor, new_attempt(Kind.EXTRACT, {"workbook": "Finance/Orders"}))
    assert [job.content for job in tableau.jobs()] == [workbook]


def test_an_ambiguous_name_is_refused_naming_both(tableau, finance, executor):
    finance.add_datasource("EU/Sales/Orders")
    finance.add_datasource("US/Sales/Orders")
    with pytest.raises(Refused, match=r"'EU/Sales/Orders'.*'US/Sales/Orders'"):
        start(executor, refresh("Orders"))
    assert tableau.jobs() == []


def test_a_path_that_slashes_make_ambiguous_is_refused_with_the_ids(finance, executor):
    one, other = finance.add_datasource(["A", "B/C"]), finance.add_datasource(["A", "B", "C"])
    with pytest.raises(Refused) as refusal:
        start(executor, refresh("A/B/C"))
    assert one.id in str(refusal.value)
    assert other.id in str(refusal.value)


@pytest.mark.parametrize(
    "typed", ["Finance/Orders", "archive/finance/orders", "Archive/Finance/Ordrs"]
)
def test_a_near_miss_is_suggested_and_never_refreshed(finance, executor, typed):
    finance.add_datasource("Archive/Finance/Orders")
    with pytest.raises(Refused, match=r"Did you mean 'Archive/Finance/Orders'\?"):
        start(executor, refresh(typed))


def test_an_unknown_id_is_refused(finance, executor):
    with pytest.raises(Refused, match="has no data source"):
        start(executor, refresh(finance.id))


@pytest.mark.parametrize("path", ["Finance/Orders", "Finance/P&L"])
@pytest.mark.parametrize("old_one", ["deleted", "moved", "renamed"])
def test_republished_content_is_found_again(tableau, finance, executor, path, old_one):
    old = finance.add_datasource(path)
    assert refreshed(tableau, executor, path) is old
    if old_one == "deleted":
        finance.remove(old)
    elif old_one == "moved":
        old.project = finance.project("Archive")
    else:
        old.name = "Old"
    new = finance.add_datasource(path)
    assert refreshed(tableau, executor, path) is new


def test_a_renamed_parent_project_is_noticed_when_the_cache_expires(
    tableau, finance, executor, timer
):
    finance.add_datasource("EU/Sales/Orders")
    start(executor, refresh("EU/Sales/Orders"))
    finance.project("EU").name = "Europe"
    timer.now += CACHE_S
    with pytest.raises(Refused, match="Europe/Sales/Orders"):
        start(executor, refresh("EU/Sales/Orders"))


@pytest.mark.parametrize("path", ["Finance/Orders", "Finance/P&L"])
def test_a_second_start_costs_one_lookup(tableau, finance, executor, path):
    for number in range(1100):
        finance.add_datasource(f"Finance/Item {number}")
    finance.add_datasource(path)
    start(executor, refresh(path))
    tableau.counts.clear()
    start(executor, refresh(path))
    assert tableau.counts.total() == 2


def test_a_total_that_counts_rows_never_sent_does_no_harm(tableau, finance, executor):
    for number in range(999):
        finance.add_datasource(f"Finance/Item {number}")
    last = finance.add_datasource("Finance/P&L")
    tableau.switches.phantom_rows = 9
    assert refreshed(tableau, executor, "Finance/P&L") is last
    assert [each.status for each in tableau.requests("list_content")] == [200, 400]


def test_a_refused_filter_falls_back_on_the_whole_list(tableau, orders, executor):
    tableau.inject(Fault("list_content", code=400065))
    assert refreshed(tableau, executor, "Finance/Orders") is orders


PATHS = ["Fin/Sales", "Fin/Sales  ", " Fin/Sales", "Fin/sales", "Fin/Caf\u00e9", "Fin/Cafe\u0301"]


def test_names_that_look_alike_are_told_apart(tableau, finance, executor):
    items = [finance.add_datasource(path) for path in PATHS]
    for path in PATHS:
        start(executor, refresh(path))
    assert [job.content for job in tableau.jobs()] == items


def test_content_that_is_gone_is_not_replaced_by_its_near_namesake(tableau, finance, executor):
    finance.add_datasource("Fin/Sales")
    with pytest.raises(Refused, match="Did you mean 'Fin/Sales'"):
        start(executor, refresh("Fin/Sales  "))
    assert tableau.jobs() == []
