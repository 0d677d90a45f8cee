"""Tableau's own client queries the stand-in's Metadata API."""

import pytest

from slotwise.standin import Database, StandIn
from tests.standin.official_client import sign_in

PAGED = """query($first: Int, $afterToken: String) {
    publishedDatasourcesConnection(first: $first, after: $afterToken) {
        nodes { name } pageInfo { hasNextPage endCursor } } }"""
TABLES = """{ publishedDatasources { upstreamTables {
    fullName database { ... on DatabaseServer { hostName } } } } }"""


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        for name in "abc":
            table = Database("dw", host="db1").table(f"sales.{name}")
            tableau.add_site("fin").add_datasource(name).reading(table)
        tableau.add_site("hr").add_datasource("other")
        yield tableau


def codes(reply):
    return [it["extensions"]["code"] for it in reply.get("errors", ())]


def test_it_pages_through_one_site_and_its_cursor_is_no_good_on_another(tableau):
    pages = sign_in(tableau, "fin").metadata.paginated_query(PAGED, {"first": 2})["pages"]
    found = [page["data"]["publishedDatasourcesConnection"] for page in pages]
    assert [[row["name"] for row in it["nodes"]] for it in found] == [["a", "b"], ["c"]]
    cursor = {"first": 2, "afterToken": found[0]["pageInfo"]["endCursor"]}
    assert codes(sign_in(tableau, "hr").metadata.query(PAGED, cursor)) == ["INVALID_ARGUMENT"]


def test_a_reply_over_the_limit_has_data_and_an_error(tableau):
    tableau.switches.metadata_node_limit = 4
    reply = sign_in(tableau, "fin").metadata.query(TABLES)
    first = {"fullName": "[sales].[a]", "database": {"hostName": "db1"}}
    assert [it["upstreamTables"] for it in reply["data"]["publishedDatasources"]] == [
        [first],
        [],
        [],
    ]
    assert codes(reply) == ["NODE_LIMIT_EXCEEDED"]


def test_a_query_is_checked_against_the_schema(tableau):
    query = "{ publishedDatasources { upstreamDatabases { hostName } } }"
    reply = sign_in(tableau, "fin").metadata.query(query)
    assert "data" not in reply
    assert "hostName" in reply["errors"][0]["message"]
