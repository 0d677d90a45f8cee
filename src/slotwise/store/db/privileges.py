"""Checks a PostgreSQL database's encoding and the role's rights. Each refusal names its fix."""

from collections.abc import Collection

from sqlalchemy import Connection, Row, text

from slotwise.store.db.database import DatabaseError

_ENCODING = text(
    "SELECT current_setting('server_encoding'), quote_ident(current_database() || '_utf8'),"
    " quote_ident(current_user)"
)
_SCHEMA = text(
    "SELECT quote_ident(current_user) AS role, quote_ident(current_schema()) AS name,"
    " has_schema_privilege(current_schema(), 'CREATE') AS may_create,"
    " current_setting('search_path') AS path"
)
# The tables of these names, and the sequences that number their rows.
_RELATIONS = text(
    "WITH tables AS ("
    "  SELECT oid FROM pg_class WHERE relname = ANY(:names) AND pg_table_is_visible(oid))"
    " SELECT oid::regclass::text AS name, relkind = 'S' AS is_sequence,"
    "  pg_has_role(relowner, 'USAGE') AS is_owned,"
    "  CASE relkind WHEN 'S' THEN has_sequence_privilege(oid, 'USAGE, UPDATE') ELSE ("
    "   SELECT bool_and(has_table_privilege(oid, each))"
    "   FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) each) END AS is_usable"
    " FROM pg_class WHERE oid IN (SELECT oid FROM tables) OR relkind = 'S' AND oid IN ("
    "  SELECT objid FROM pg_depend WHERE refobjid IN (SELECT oid FROM tables))"
    " ORDER BY relname"
)


def require_utf8(connection: Connection) -> None:
    """Refuse other encodings, which cannot store all the text that a command may print."""
    if connection.dialect.name != "postgresql":
        return
    encoding, new_name, role = connection.execute(_ENCODING).one()
    if encoding != "UTF8":
        raise DatabaseError(
            f"The database's encoding is {encoding}, and Slotwise needs UTF-8. Make another with "
            f"`CREATE DATABASE {new_name} OWNER {role} ENCODING 'UTF8' LOCALE 'C' TEMPLATE "
            "template0`. If this one holds data, stop every node and run `slotwise backup "
            "move.zip`. Then set SLOTWISE_DB to the new one, and run `slotwise restore move.zip`."
        )


def require_table_access(connection: Connection, tables: Collection[str]) -> None:
    """Refuse a role that may not read and write the tables. It need not own them."""
    if connection.dialect.name != "postgresql":
        return
    schema = _schema(connection)
    relations = connection.execute(_RELATIONS, {"names": list(tables)})
    if unusable := ", ".join(it.name for it in relations if not it.is_usable):
        grant = f"GRANT ALL ON {unusable} TO {schema.role}"
        raise _missing_right(schema.role, "read and write Slotwise's tables", [grant])


def require_schema_changes(connection: Connection, tables: Collection[str]) -> None:
    if connection.dialect.name != "postgresql":
        return
    schema = _schema(connection)
    fixes = [] if schema.may_create else [_grant_schema(schema.name, schema.role)]
    fixes += [
        f"ALTER TABLE {it.name} OWNER TO {schema.role}"
        for it in connection.execute(_RELATIONS, {"names": list(tables)})
        if not (it.is_owned or it.is_sequence)  # a sequence goes with its table
    ]
    if fixes:
        raise _missing_right(
            schema.role, f"make or alter tables in the schema {schema.name}", fixes
        )


def _schema(connection: Connection) -> Row[tuple[str, str | None, bool | None, str]]:
    schema = connection.execute(_SCHEMA).one()
    if schema.name is None:  # PostgreSQL skips a schema that is absent or forbidden
        named = [it.strip() for it in schema.path.split(",")]
        name = next((it for it in named if it.strip('"') not in ("", "$user")), schema.role)
        fixes = [f"CREATE SCHEMA IF NOT EXISTS {name}", _grant_schema(name, schema.role)]
        raise _missing_right(schema.role, f"use the schema {name}", fixes)
    return schema


def _grant_schema(schema: str, role: str) -> str:
    return f"GRANT USAGE, CREATE ON SCHEMA {schema} TO {role}"


def _missing_right(role: str, action: str, fixes: list[str]) -> DatabaseError:
    return DatabaseError(
        f"The role {role} may not {action}. Connect to this database as a superuser, and run "
        f"`{'; '.join(fixes)}`."
    )
