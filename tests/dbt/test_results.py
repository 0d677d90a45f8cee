"""What real dbt writes. Each call takes seconds, so a test tells a story of several."""

import shutil

import pytest

from slotwise.dbt import DbtError, warning_about
from tests.support.dbt import summary

ORDERS = "wh/shop.analytics.orders"


def by_table(report):
    return {load.table: load for load in report.loads}


def test_a_failing_model_is_mended_and_retried_and_then_fails_a_test(project):
    model = project.folder / "models" / "orders.sql"
    sound = model.read_text()
    model.write_text("select * from no_such_table")
    failed = project.dbt("build", status=1)
    assert summary(failed) == [
        "customer_history loaded",
        "customers loaded",
        "order_history failed",
        "order_view failed",
        "orders failed",
        "payments tested",
    ]

    model.write_text(sound)
    retried = project.dbt("retry")
    assert summary(retried) == ["order_history loaded", "order_view loaded", "orders loaded"]
    assert retried.key != failed.key
    assert len(by_table(retried)[ORDERS].passed_tests) == 2  # of which one warns
    assert by_table(retried)["wh/shop.analytics.order_history"].passed_tests == (
        "test.shop.no_refunds",
    )

    tested = by_table(project.dbt("build", "-s", "orders", "--vars", "customer: 9", status=1))
    (name,) = tested[ORDERS].failed_tests
    assert name.startswith("test.shop.known_customer.")
    assert tested.keys() == {ORDERS, "wh/shop.analytics.order_view"}
    view = tested["wh/shop.analytics.order_view"]
    assert view.selects_from == (ORDERS, "wh/shop.landing.payments")

    only_tests = project.dbt("test", status=1)
    assert summary(only_tests) == ["order_history tested", "orders tested!", "payments tested"]
    assert warning_about(only_tests)


def test_calls_that_do_not_load_the_real_rows(project):
    emptied = project.dbt("run", "--empty")
    assert summary(emptied) == ["order_history failed", "order_view failed", "orders failed"]
    assert project.dbt("source", "freshness") == emptied  # it leaves the results as they were

    state = shutil.copytree(project.folder / "target", project.folder / "state")
    with pytest.raises(DbtError, match="has another table"):
        project.dbt("parse", "--target", "dev")
    cloned = project.dbt("clone", "-s", "orders", "--state", state, "--target", "dev")
    assert by_table(cloned)["wh/shop.scratch.orders"].outcome == "loaded"

    assert project.dbt("show", "-s", "order_log", "--indirect-selection", "empty").loads == ()
