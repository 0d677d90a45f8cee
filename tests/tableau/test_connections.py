import pytest

from slotwise.config.sources import host
from slotwise.tableau import wire
from slotwise.tableau.connections import MAX_HOSTS, hosts_of, read_hosts

CLUSTER = """(DESCRIPTION = (ADDRESS_LIST = (ADDRESS = (PROTOCOL=TCP)(HOST = RAC1)(PORT = 1522))
    (ADDRESS=(PORT=1523)(HOST=rac2.example.com)))(CONNECT_DATA=(SERVICE_NAME=erp)))"""


@pytest.mark.parametrize(
    ("connector", "address", "port", "expected"),
    [
        ("oracle", " ORA1.Example.COM. ", "", "ora1.example.com:1521"),
        ("oracle", "ora1", "1522", "ora1:1522"),
        ("oracle", "ora1:1523", "1521", "ora1:1523"),
        ("oracle", "ora1", "none", "ora1:1521"),
        ("oracle", "ora1:99999", "0", "ora1:1521"),
        ("oracle", "ora1:1522/erp.example.com", "", "ora1:1522"),
        ("oracle", "//ora1/erp", "", "ora1:1521"),
        ("oracle", "scott/tiger@ora1:1522/erp", "", "ora1:1522"),
        ("oracle", CLUSTER, "", "rac1:1522 rac2.example.com:1523"),
        ("sqlserver", "SQL1,1444", "", "sql1:1444"),
        ("sqlserver", "tcp:sql1, 1444", "", "sql1:1444"),
        ("sqlserver", r"SQL1\Finance", "", "sql1"),
        ("sqlserver", r"sql1\finance,50123", "", "sql1:50123"),
        ("postgres", "pg1:5433,pg2", "", "pg1:5433 pg2:5432"),
        ("postgres", "[FD00::1]:5433", "", "[fd00::1]:5433"),
        ("postgres", "fd00::1", "", "[fd00::1]:5432"),
        ("mysql_odbc", "10.0.0.7", "", "10.0.0.7:3306"),
        ("snowflake", "https://acme.snowflakecomputing.com/", "", "acme.snowflakecomputing.com"),
        ("odata", "https://ann:s3;cr/t@api.example.com:8443/v1?k=a@b", "", "api.example.com:8443"),
        ("genericjdbc", "jdbc:sqlserver://sql1:1444;user=ann@corp;password=x", "", "sql1:1444"),
        ("genericjdbc", "jdbc:oracle:thin:@ora1:1522:ERP", "", "ora1:1522"),
        ("genericjdbc", "jdbc:oracle:thin:scott/tiger@//ora1:1522/erp", "", "ora1:1522"),
        ("oracle", "scott/a=b@ora1", "", ""),
        ("oracle", "", "1521", ""),
        ("oracle", "<b>ora1</b>", "", ""),
        pytest.param("oracle", "a" * 100_000, "", "", id="long"),
        ("textscan", "files.example.com", "", ""),
        ("cloudfile:box-excel-direct", "box.example.com", "", ""),
        ("hyper", "localhost", "", ""),
        ("sqlproxy", "tableau.example.com", "443", ""),
        ("tableau-server-site", "https://tableau.example.com", "", ""),
    ],
)
def test_an_address_gives_hosts_that_an_admin_can_copy(connector, address, port, expected):
    found = list(hosts_of(connector, address, port))
    assert [str(it) for it in found] == [f"{connector}://{it}" for it in expected.split()]
    assert [host(str(it)) for it in found] == found


@pytest.mark.parametrize(
    ("written", "connector", "address", "matches"),
    [
        ("ora1", "oracle", "ORA1:1600", True),
        ("ora1", "oracle", "ora1.example.com", False),
        ("ora1:1521", "oracle", "ora1", True),
        ("ora1:1522", "oracle", "ora1", False),
        ("sql1:50123", "sqlserver", r"sql1\finance", True),
        (r"SQL1\finance", "sqlserver", r"sql1\finance", True),
        ("https://x.example.com/", "snowflake", "https://x.example.com", True),
        ("hana:30015", "saphana", "hana", True),
        ("mssql://db", "sqlserver", "db", True),
        ("postgresql://db:5432", "postgres", "db", True),
        ("postgresql+psycopg://db", "postgres", "db", True),
        ("mysql://db", "mysql_odbc", "db", True),
        ("postgres://db", "sqlserver", "db", False),
        ("oracle://db", "genericodbc", "db", True),
        ("oracle://db", "<odd>", "db", True),
    ],
)
def test_a_host_matches_unless_it_is_known_to_differ(written, connector, address, matches):
    [used] = hosts_of(connector, address)
    assert host(written).matches(used) is matches


def test_hosts_are_distinct_and_bounded():
    rows = [f'<connection type="x" serverAddress="h{n // 2}"/>' for n in range(4 * MAX_HOSTS)]
    reply = f"<tsResponse><connections>{''.join(rows)}</connections></tsResponse>"
    hosts = read_hosts(wire.parse(reply.encode()))
    assert len(set(hosts)) == len(hosts) == MAX_HOSTS


def test_an_empty_reply_is_not_taken_for_no_connections():
    with pytest.raises(ValueError, match="no connections"):
        read_hosts(wire.parse(b"<tsResponse/>"))
