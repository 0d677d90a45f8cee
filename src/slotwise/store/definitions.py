"""The stored set-up: one document for each environment, schedule, site, task and chain."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select, update

from slotwise.config.documents import SETTINGS, Key
from slotwise.store.database import Transaction, upsert
from slotwise.store.tables.work import definitions, installation

SETUP = "setup"


def setup_revision(connection: Connection) -> int:
    """A number that each edit raises."""
    return int(connection.execute(select(installation.c.setup_revision)).scalar_one())


def load_documents(connection: Connection) -> dict[Key, dict[str, Any]]:
    rows = connection.execute(
        select(definitions.c.section, definitions.c.name, definitions.c.body).order_by(
            *definitions.primary_key
        )
    )
    return {Key(section, name): body for section, name, body in rows}


def load_settings(connection: Connection) -> dict[Key, dict[str, Any]]:
    """The one document that holds the top-level keys, if there is one."""
    query = select(definitions.c.body).filter_by(section=SETTINGS.section)
    return {SETTINGS: body for body in connection.scalars(query)}


def save_documents(
    transaction: Transaction, edits: Mapping[Key, dict[str, Any] | None], revision: int
) -> None:
    connection = transaction.connection
    written, deleted = [], []
    for key, body in edits.items():
        row = {"section": key.section, "site": key.site or "", "name": key.name}
        if body is None:
            deleted.append(row)
        else:
            written.append({**row, "body": body, "revision": revision})
    if written:
        statement = upsert(connection, definitions)
        connection.execute(
            statement.on_conflict_do_update(
                index_elements=list(definitions.primary_key),
                set_={"body": statement.excluded.body, "revision": statement.excluded.revision},
            ),
            written,
        )
    if deleted:
        same_key = [column == bindparam(column.name) for column in definitions.primary_key]
        connection.execute(delete(definitions).where(*same_key), deleted)
    connection.execute(update(installation).values(setup_revision=revision))
    transaction.ring(SETUP)
