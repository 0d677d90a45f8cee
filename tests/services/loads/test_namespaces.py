import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotwise.config.sources import host
from slotwise.core.model.setup import Setup, Source
from slotwise.services.loads.namespaces import host_of, source_map_of, sources_of


def matches(namespace, written):
    setup = Setup(sources={"dw": Source("dw", (host(written),))})
    return sources_of(source_map_of(setup), host_of(namespace)) == ["dw"]


@pytest.mark.parametrize(
    ("namespace", "written"),
    [
        ("postgres://DW.example.com:5432", "dw.example.com"),
        ("postgres://dw.example.com:5432", "postgresql://dw.example.com:5432"),
        ("postgres://a.example.com:5432,b.example.com:5432", "a.example.com:5432"),
        ("postgres://10.0.0.1,10.0.0.2", "10.0.0.1"),
        ("postgres://[::1]:5432", "[::1]"),
        ("jdbc:sqlserver://dw,1444;databaseName=x", "mssql://dw:1444"),
        ("mssql://dw\\reports:1433", "dw"),
        ("snowflake://acme-prod", "acme-prod"),
        ("snowflake://acme-prod", "acme-prod.snowflakecomputing.com"),
        ("redshift://main.eu-west-1:5439", "main.eu-west-1"),
        ("bigquery", "bigquery"),
        ("file", "file"),
        ("file:///tmp/warehouse", "file"),
        ("file:/tmp/warehouse", "file"),
        ("s3://acme-lake/warehouse/", "s3://acme-lake"),
        ("azurecosmos://acme.example.com/dbs/sales", "acme.example.com"),
        ("abfss://raw@acme.dfs.core.windows.net", "acme.dfs.core.windows.net"),
        ("arn:aws:glue:eu-west-1:123456789012", "arn.aws.glue.eu-west-1.123456789012"),
        ("spanner://acme:main", "spanner://acme.main"),
    ],
)
def test_a_namespace_is_matched_with_a_host(namespace, written):
    assert matches(namespace, written)


@pytest.mark.parametrize(
    ("namespace", "written"),
    [
        ("postgres://dw:5433", "dw:5432"),
        ("gs://acme-lake", "s3://acme-lake"),
        ("s3://other/acme-lake", "acme-lake"),
        ("postgres://acme", "acme.snowflakecomputing.com"),
    ],
)
def test_another_port_kind_or_name_is_not(namespace, written):
    assert not matches(namespace, written)


@pytest.mark.parametrize(
    "namespace",
    ["mysql://ann:secret@dw", "mysql://ann:secret/1;@dw", "mysql://dw?password=secret"],
)
def test_a_password_is_dropped(namespace):
    assert str(host_of(namespace)) == "mysql://dw"


@settings(max_examples=50)
@given(st.lists(st.sampled_from([*"a1:/@.,[]\\ \0é-", "://", "x" * 300, "\ud800"])).map("".join))
def test_any_namespace_is_matched_by_the_host_that_is_listed_for_it(namespace):
    listed = str(host_of(namespace))
    assert matches(namespace, listed)
    assert matches(listed, listed)
