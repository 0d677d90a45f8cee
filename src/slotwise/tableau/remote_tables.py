"""The name and the host of a table, from the Metadata API's row for it."""

import re

from slotwise.core.model.hosts import Host
from slotwise.core.model.lineage import RemoteTable
from slotwise.tableau.connections import hosts_of, is_server
from slotwise.tableau.metadata import Row

MAX_NAME_CHARS = 255  # Tableau's own limit
_BRACKETS = str.maketrans("", "", '"`[]')
_DATABASE_NAME = re.compile(r"[\w$# -]+")  # some connectors give an address in its place


def text_of(row: Row, key: str) -> str:
    return "".join(filter(str.isprintable, str(row.get(key) or "")[:MAX_NAME_CHARS]))


def is_file(table: Row) -> bool:
    """Whether it is a file or a web connector's data, of which no load can be reported."""
    kind = (table.get("database") or {}).get("__typename", "DatabaseServer")
    return kind != "DatabaseServer" or not is_server(_connector(table))


def remote_table(table: Row) -> RemoteTable:
    database, connector = table.get("database") or {}, _connector(table)
    address = text_of(database, "hostName")
    host = next(hosts_of(connector, address, text_of(database, "port")), None)
    if connector and database and not address:  # such as BigQuery
        host = Host(connector, scheme=connector)
    name = text_of(database, "name")
    is_name = _DATABASE_NAME.fullmatch(name) and name.lower() != address.lower()
    return RemoteTable(_fullest_name(table, name if is_name else ""), host)


def _connector(table: Row) -> str:
    database = table.get("database") or {}
    return (text_of(table, "connectionType") or text_of(database, "connectionType")).lower()


def _fullest_name(table: Row, database: str) -> str:
    name = (text_of(table, "fullName") or text_of(table, "name")).translate(_BRACKETS)
    if "." not in name and (schema := text_of(table, "schema")):
        name = f"{schema}.{name}"
    first, *rest = name.split(".")
    # Where a server has no schemas, the database comes in the schema's place.
    has_database = len(rest) > 1 or (rest and first.lower() == database.lower())
    return name if has_database or not database else f"{database}.{name}"
