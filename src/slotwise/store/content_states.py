"""Saves and loads what Tableau says of its content."""

from collections.abc import Mapping

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, delete, func, select

from slotwise.core.model.content import ContentKey, ContentState
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.runs.storage import THIS_REVISION
from slotwise.store.tables.freshness import content_states

_CONTENT = TypeAdapter(ContentState)
_STATES = BulkWriter(content_states, replacing(), revision=THIS_REVISION)
_DELETE = delete(content_states).where(
    *(it == bindparam(it.name) for it in content_states.primary_key)
)


def save_content(connection: Connection, changed: Mapping[ContentKey, ContentState | None]) -> None:
    """None stands for an item that is gone."""
    rows = (
        {**key._asdict(), "state": _CONTENT.dump_python(it, mode="json", exclude_defaults=True)}
        for key, it in changed.items()
        if it
    )
    _STATES.write(connection, rows)
    if gone := [key._asdict() for key, it in changed.items() if it is None]:
        connection.execute(_DELETE, gone)


def reload_content(
    connection: Connection, known: dict[ContentKey, ContentState], revision: int
) -> dict[ContentKey, ContentState]:
    """All the content. Only what changed since `known`, at `revision`, is read again."""
    rows = connection.execute(select(content_states).where(content_states.c.revision > revision))
    changed = {ContentKey(*key): _CONTENT.validate_python(it) for *key, it, _ in rows}
    found = known | changed if changed else known
    if not known or len(found) == connection.scalar(select(func.count(content_states.c.id))):
        return found  # it has every stored item, so none is gone
    present = set(map(tuple, connection.execute(select(*content_states.primary_key))))
    return {key: it for key, it in found.items() if key in present}
