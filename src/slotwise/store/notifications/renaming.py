"""Moves unsent notices, and the record of what was already told, to a task's new name."""

from sqlalchemy import Column, Connection, bindparam, delete, insert, select, update

from slotwise.core.model.renames import Renames
from slotwise.store.notifications.outbox import dump_notice, exclude_sender, load_notice
from slotwise.store.tables.outbox import addressed_notices, deadline_warnings, mentions, notices


def rename_notices(connection: Connection, renames: Renames) -> None:
    exclude_sender(connection)
    for table in (notices, addressed_notices):
        changed = []
        for row in connection.execute(select(*table.primary_key, table.c.notice)).mappings():
            notice = load_notice(row["notice"])
            if (renamed := renames.notice(notice)) != notice:
                key = {f"same_{it.name}": row[it.name] for it in table.primary_key}
                about = {"about": renamed.name} if "about" in table.c else {}
                changed.append({**key, **about, "notice": dump_notice(renamed)})
        if changed:
            same_key = (it == bindparam(f"same_{it.name}") for it in table.primary_key)
            connection.execute(update(table).where(*same_key), changed)
    _move_rows(connection, mentions.c.about, renames)
    _move_rows(connection, deadline_warnings.c.name, renames)


def _move_rows(connection: Connection, name: Column[str], renames: Renames) -> None:
    """Move the rows that are keyed by an old name, and drop those that a new name had."""
    rows = connection.execute(select(name.table)).mappings().all()
    moved = [
        {**row, name.name: new} for row in rows if (new := renames.new_names.get(row[name.name]))
    ]
    touched = {row[name.name] for row in rows} & {*renames.new_names, *renames.retired_names}
    if touched:
        gone = delete(name.table).where(name == bindparam("touched"))
        connection.execute(gone, [{"touched": each} for each in touched])
    if moved:
        connection.execute(insert(name.table), moved)
