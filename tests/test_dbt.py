"""Reading dbt's files. `tests/dbt` does it with real dbt."""

import os

import pytest

from slotwise.core.model.loads import Load, Report, Way
from slotwise.dbt import DbtError, artifacts, read_report, warning_about
from tests.support.dbt import node, summary, write_target

RAW, OTHER = "source.p.landing.raw", "source.p.landing.other"
ORDERS, PEOPLE, STEP = "model.p.orders", "seed.p.people", "model.p.step"
VIEW, TOP, DYNAMIC = "model.p.view", "model.p.top", "model.p.dynamic"
OF_RAW = {"kwargs": {"model": "{{ get_where_subquery(source('landing', 'raw')) }}"}}
NODES = [
    node(RAW, source_name="landing", identifier="raw_v2"),
    node(OTHER, source_name="landing"),
    node(ORDERS, RAW),
    node(PEOPLE, materialized="seed"),
    node(STEP, ORDERS, OTHER, materialized="ephemeral"),
    node(VIEW, STEP, materialized="view"),
    node(DYNAMIC, PEOPLE, materialized="dynamic_table"),
    node(TOP, VIEW, DYNAMIC, materialized="view"),
    node("test.p.related", PEOPLE, ORDERS, attached_node=ORDERS),
    node("test.p.singular", PEOPLE, ORDERS, RAW),
    node("test.p.singular_of_source", RAW),
    node("test.p.of_source", PEOPLE, OTHER, RAW, test_metadata=OF_RAW),
    node("test.p.of_step", STEP, attached_node=STEP),
]
VIEWS = ["top tested", "view tested"]  # described, for the core to load with their tables


@pytest.fixture
def read(tmp_path):
    def read(statuses, nodes=NODES, **more):
        return read_report(write_target(tmp_path, nodes, statuses, **more), "wh")

    return read


def test_a_built_model_is_a_load_of_its_alias_at_the_time_that_it_ended(read):
    timing = [{"completed_at": "2026-01-01T00:00:00Z"}, {"completed_at": "2026-01-01T00:00:05"}]
    nodes = [node(ORDERS, alias="Sales", database=None, new_field=1)]
    report = read({ORDERS: {"status": "success", "timing": timing}}, nodes, invocation="abc")
    load = Load("wh/s.Sales", at=1767225605, selects_from=())
    assert report == Report((load,), Way.DBT, "dbt/wh/abc")


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ({ORDERS: "success"}, ["orders loaded", *VIEWS]),
        ({ORDERS: "a new word"}, ["orders loaded", *VIEWS]),
        ({ORDERS: "error"}, ["orders failed"]),
        ({ORDERS: "Skipped"}, ["orders failed"]),
        ({ORDERS: "partial success"}, ["orders failed"]),
        ({ORDERS: "no-op"}, []),
        ({STEP: "success"}, []),
        ({VIEW: "success"}, ["top tested", "view loaded"]),
        ({ORDERS: "success", VIEW: "error"}, ["orders loaded", "top tested", "view failed"]),
        ({PEOPLE: "success"}, ["dynamic tested", "people loaded", "top tested"]),
        ({ORDERS: "success", "test.p.related": "fail"}, ["orders loaded!", *VIEWS]),
        ({"test.p.related": "error"}, ["orders tested!"]),
        ({"test.p.related": "skipped"}, []),
        ({"test.p.singular": "fail"}, ["orders tested!", "people tested!"]),
        ({"test.p.singular_of_source": "fail"}, ["raw_v2 tested!"]),
        ({"test.p.of_source": "fail"}, ["raw_v2 tested!"]),
        ({"test.p.of_step": "fail"}, []),
        ({"unit_test.p.orders.adds_up": "fail", "operation.p.hook": "error"}, []),
    ],
)
def test_what_each_result_loads(read, statuses, expected):
    assert summary(read(statuses)) == expected


@pytest.mark.parametrize("status", ["pass", "warn"])
def test_a_test_that_does_not_fail_clears_its_earlier_failure(read, status):
    (load,) = read({"test.p.related": status}).loads
    assert (load.failed_tests, load.passed_tests) == ((), ("test.p.related",))


def test_long_names_of_tests_are_cut_but_stay_apart(read):
    ids = [f"test.p.accepted_values_{'x' * 5000}.{digest}" for digest in ("aaaa", "bbbb")]
    nodes = [node(ORDERS), *(node(it, ORDERS) for it in ids)]
    (load,) = read(dict.fromkeys(ids, "fail"), nodes).loads
    assert [len(it) for it in set(load.failed_tests)] == [200, 200]


def test_a_view_selects_from_every_table_and_view_under_it(read):
    loads = read({TOP: "success", ORDERS: "error", "test.p.of_source": "pass"}).loads
    under = ("dynamic", "orders", "other", "people", "view")
    assert {it.table: it.selects_from for it in loads} == {
        "wh/db.s.top": tuple(f"wh/db.s.{it}" for it in under),
        "wh/db.s.orders": (),
        "wh/db.s.raw_v2": None,
    }


@pytest.mark.parametrize("args", [{"empty": True}, {"sample": {"start": "2026-01-01"}}])
def test_a_table_that_was_built_without_its_rows_has_failed(read, args):
    assert summary(read({ORDERS: "success"}, **args)) == ["orders failed"]


@pytest.mark.parametrize("which", ["compile", "show", "generate", "run-operation"])
def test_a_call_that_builds_nothing_loads_nothing_and_is_warned_of(read, which):
    report = read({ORDERS: "success"}, which=which)
    assert report.loads == ()
    assert "replaces the results" in warning_about(report)


def test_tests_alone_are_warned_of_and_a_build_is_not(read):
    assert warning_about(read({"test.p.related": "pass"}, which="test"))
    assert warning_about(read({ORDERS: "success"}, which="a new command")) is None


def test_a_projects_folder_stands_for_its_target(tmp_path):
    (tmp_path / "dbt_project.yml").touch()
    write_target(tmp_path / "target", NODES, {ORDERS: "error"})
    assert summary(read_report(tmp_path, "wh")) == ["orders failed"]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([], "lacks 'model.p.orders'"),
        ([node(ORDERS, relation_name="dev.orders")], "has another table for 'model.p.orders'"),
        ([node(ORDERS, alias="x" * 2000)], "has no usable name"),
    ],
)
def test_a_manifest_that_does_not_name_the_table_that_was_built_is_refused(read, nodes, cause):
    with pytest.raises(DbtError, match=cause):
        read({ORDERS: {"status": "success", "relation_name": "prod.orders"}}, nodes)


@pytest.mark.parametrize("name", ["manifest.json", "run_results.json"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.unlink(), "There is no"),
        (lambda file: file.unlink() or os.mkfifo(file), "There is no"),
        (lambda file: file.write_text(file.read_text()[:-9]), "not whole, valid JSON"),
        (lambda file: file.write_bytes(b"\xff"), "not whole, valid JSON"),
        (lambda file: file.write_text("[" * 100_000), "not whole, valid JSON"),
        (lambda file: file.write_text("[]"), "should be an object"),
        (lambda file: file.write_text('{"metadata": {}}'), "(nodes|results)': Field required"),
        (lambda file: os.truncate(file, artifacts.MAX_FILE_MB * 10**6 + 1), "limit of 500 MB"),
    ],
)
def test_a_malformed_folder_is_refused_with_its_cause(tmp_path, name, spoil, cause):
    spoil(write_target(tmp_path, NODES, {ORDERS: "success"}) / name)
    with pytest.raises(DbtError, match=cause) as refusal:
        read_report(tmp_path, "wh")
    assert name in str(refusal.value)
