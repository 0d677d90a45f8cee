"""What counts as an input, whichever way the Metadata API's unconfirmed behaviour goes."""

import json
import math
from contextlib import closing

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.standin import CustomSql, Database, Fault, StandIn, VirtualConnection
from slotwise.tableau import lineage, metadata
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import BadReply, TableauThrottled
from slotwise.tableau.lineage import Item, Subject
from slotwise.tableau.remote_tables import remote_table
from tests.support.tableau import connected_app_keys, environment_body

DW, CRM = Database("dw", host="DB1"), Database("crm", "sqlserver", "sql1")
A, B, C = (DW.table(f"s.{name}") for name in "abc")


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        yield tableau


@pytest.fixture
def fin(tableau):
    return tableau.add_site("fin")


@pytest.fixture
def read(tableau, tmp_path):
    """It signs in as a connected app, and may change nothing."""
    keys = connected_app_keys(tableau.add_connected_app(), tmp_path) | {"watch_only": True}
    spec = TableauEnvironment.model_validate(environment_body(tableau, tmp_path) | keys)
    with closing(EnvironmentSessions(spec)) as sessions:

        def read(*contents, is_shown=False):
            subjects = [Subject(Item(it.type, it.id), is_shown) for it in contents]
            found = lineage.read_lineage(sessions.site("fin"), subjects)
            return [found[it] for it in subjects]

        yield read


def inputs(reading):
    assert reading.problem == ""
    tables = [it.name.removeprefix("dw.s.") for it in reading.tables]
    return tables + sorted(it.title for it in reading.upstream)


@pytest.mark.parametrize("either_way", [True, False])
def test_what_each_kind_of_task_reads(tableau, fin, read, either_way):
    tableau.switches.shortcuts_reach_through = either_way
    tableau.switches.flow_outputs_have_extracts = not either_way
    extract = fin.add_datasource("Extract").reading(CustomSql(DW, (A,)))
    live = fin.add_datasource("Live").reading(B)
    live.has_extract = False
    middle, output = fin.add_datasource("Middle"), fin.add_datasource("Output")
    first = fin.add_flow("First").reading(A, middle).writing(C, middle)
    second = fin.add_flow("Second").reading(middle).writing(output)
    book = fin.add_workbook("Book").reading(extract, live)
    book.reads_live = [output, CRM.table("dbo.leads")]
    of_table = fin.add_datasource("Of table").reading(C)
    on_table = fin.add_workbook("On table").reading(of_table)

    found = read(extract, book, first, on_table)
    assert list(map(inputs, found)) == [["a"], ["b", "Extract"], ["a"], ["Of table"]]
    assert str(found[0].tables[0].host) == "postgres://db1:5432"
    assert found[3].upstream[0].written_by == ()
    [shown] = read(book, is_shown=True)
    assert inputs(shown) == ["crm.dbo.leads", "Book", "Output"]
    assert {it.title: it.written_by for it in shown.upstream}["Output"] == (second.id,)
    assert "Middle" in inputs(*read(second))
    log = DW.table("log")
    assert inputs(*read(fin.add_flow("Append").reading(A, log).writing(log))) == ["a"]


def test_what_may_hide_an_input_is_a_problem_and_the_rest_is_still_read(fin, read):
    unindexed = fin.add_datasource("New")
    unindexed.indexed = False
    hiding = {
        lineage.CUSTOM_SQL: CustomSql(DW),
        lineage.VIRTUAL: VirtualConnection("Shared"),
        lineage.FILE: Database("plan.xlsx", "excel-direct", is_file=True).table("Sheet1"),
    }
    for add in (fin.add_datasource, fin.add_workbook, fin.add_flow):
        found = read(*(add("Some").reading(A, it) for it in hiding.values()))
        assert [it.problem for it in found] == list(hiding)
        assert {it.tables[0].name for it in found} == {"dw.s.a"}
        assert read(add("Empty"))[0].problem == lineage.NO_TABLES
    assert [(it.problem, it.may_pass) for it in read(unindexed)] == [(lineage.NOT_INDEXED, True)]


@pytest.mark.parametrize(
    ("switch", "value", "problem"),
    [
        ("hidden_tables", "nameless", lineage.HIDDEN),
        ("hidden_tables", "filtered", lineage.HIDDEN),
        ("hidden_tables", "absent", lineage.NO_TABLES),
        ("datasources_show_upstream", False, lineage.OLD_SCHEMA),
        ("metadata_api", "backfill", lineage.BACKFILL),
    ],
)
def test_a_server_that_says_less(tableau, fin, read, switch, value, problem):
    setattr(tableau.switches, switch, value)
    fin.hidden_tables.add(CRM.table("leads"))
    [found] = read(fin.add_datasource("Orders").reading(A, CRM.table("leads")))
    assert ([it.name for it in found.tables], found.problem) == (["dw.s.a"], problem)


@pytest.mark.parametrize("has_codes", [True, False])
def test_a_page_is_halved_until_only_the_item_that_is_too_big_is_partial(
    tableau, fin, read, has_codes
):
    switches = tableau.switches
    switches.metadata_node_limit, switches.metadata_page_limit = 7, 4
    switches.limits_have_codes = has_codes
    small = [fin.add_datasource(str(it)).reading(A) for it in range(5)]
    big = fin.add_datasource("Big").reading(*(DW.table(f"t{it}") for it in range(9)))
    *whole, partial = read(*small, big)
    assert (list(map(inputs, whole)), partial.problem) == ([["a"]] * 5, lineage.PARTIAL)


def test_a_short_page_is_followed_by_the_next_but_not_for_ever(tableau, fin, read):
    orders = fin.add_datasource("Orders").reading(A)
    page = {"nodes": [], "pageInfo": {"hasNextPage": True, "endCursor": "next"}}
    body = json.dumps({"data": {"publishedDatasourcesConnection": page}}).encode()
    tableau.inject(Fault("metadata", body=body, times=math.inf))
    with pytest.raises(BadReply, match="over 40 queries"):
        read(orders)
    assert json.loads(tableau.requests("metadata")[-1].body)["variables"]["after"] == "next"


def test_refusals_whatever_their_status(tableau, fin, read):
    orders, switches = fin.add_datasource("Orders"), tableau.switches
    for status in (200, 401, 403, 503):
        switches.metadata_refusal_status = status
        for state, text in {
            "off": "turned off",
            "absent": "turned off",
            "denied": "not let",
        }.items():
            switches.metadata_api = state
            with pytest.raises(metadata.MetadataRefused, match=text):
                read(orders)
        switches.metadata_api = "busy"
        with pytest.raises(TableauThrottled):
            read(orders)


def test_an_ended_session_or_a_fault_is_no_refusal_even_in_json(tableau, fin, read):
    orders, body = fin.add_datasource("Orders").reading(A), b'{"errors": [{"message": "No."}]}'
    tableau.inject(Fault("metadata", status=401, body=body))
    assert inputs(*read(orders)) == ["a"]
    tableau.inject(Fault("metadata", status=500, body=body))
    with pytest.raises(BadReply):
        read(orders)


def test_a_reply_of_another_shape_is_not_taken_for_an_answer(tableau, fin, read):
    orders = fin.add_datasource("Orders")
    odd_row = {"data": {"rows": [{"luid": orders.id, "upstreamTables": [7]}]}}
    for body in (b"<html>", b"[]", b'{"data": {"rows": 7}}', json.dumps(odd_row).encode()):
        tableau.inject(Fault("metadata", body=body))
        with pytest.raises(BadReply):
            read(orders)


@pytest.mark.parametrize(
    ("full_name", "schema", "database", "connector", "address", "expected"),
    [
        ("[public].[t]", "", "dw", "postgres", "db1", "dw.public.t postgres://db1:5432"),
        ("[A].[B].[T]", "B", "other", "snowflake", "x.com", "A.B.T snowflake://x.com"),
        ("[my-p.set].[t]", "set", "billing", "bigquery", "", "my-p.set.t bigquery://bigquery"),
        ("[t]", "", "shop", "mysql", "m1", "shop.t mysql://m1:3306"),
        ("[shop].[t]", "shop", "shop", "mysql", "m1", "shop.t mysql://m1:3306"),
        (None, "HR", "ora1:1521", "oracle", "ora1", "HR.t oracle://ora1:1521"),
        ("[t\0]", "", "My DSN", "genericodbc", "My DSN", "t None"),
    ],
)
def test_a_tables_name_and_host(full_name, schema, database, connector, address, expected):
    server = {"name": database, "connectionType": connector, "hostName": address, "port": -1}
    table = remote_table({"name": "t", "fullName": full_name, "schema": schema, "database": server})
    assert f"{table.name} {table.host}" == expected
