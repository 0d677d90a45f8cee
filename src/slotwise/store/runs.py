"""Runs as rows, and the look-ups of single runs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, select

from slotwise.core.runs import ACTIVE, Run
from slotwise.store.database import Transaction, upsert
from slotwise.store.tables.work import outputs, runs

_RUN = TypeAdapter(Run)
_FIELDS = [column.name for column in runs.c if column.name not in ("keeper", "particulars")]
_NOT_PARTICULARS = set(_FIELDS)
_CHANGING = [
    *("kind", "environment", "status", "reason", "detail", "started_at", "ended_at", "owner"),
    *("coalesced_into", "keeper", "particulars"),
]


@dataclass(frozen=True, slots=True)
class Output:
    run_id: int
    site: str
    attempt_id: str
    text: str
    complete: bool


def to_row(run: Run) -> dict[str, Any]:
    row = {name: getattr(run, name) for name in _FIELDS}
    row["keeper"] = run.attempt.keeper if run.attempt and run.status in ACTIVE else None
    row["particulars"] = _RUN.dump_python(
        run, mode="json", exclude=_NOT_PARTICULARS, exclude_defaults=True
    )
    return row


def from_row(row: Row[Any]) -> Run:
    return _RUN.validate_python({**row._mapping, **row.particulars})


def save_runs(transaction: Transaction, changed: Collection[Run]) -> None:
    if changed:
        statement = upsert(transaction.connection, runs)
        transaction.connection.execute(
            statement.on_conflict_do_update(
                index_elements=["id"],
                set_={name: statement.excluded[name] for name in _CHANGING},
                where=runs.c.ended_at.is_(None),
            ),
            [to_row(run) for run in changed],
        )


def get_run(connection: Connection, run_id: int) -> Run | None:
    row = connection.execute(select(runs).where(runs.c.id == run_id)).first()
    return from_row(row) if row else None


def live_runs(connection: Connection) -> list[Run]:
    rows = connection.execute(select(runs).where(runs.c.ended_at.is_(None)).order_by(runs.c.id))
    return [from_row(row) for row in rows]


def runs_kept_by(connection: Connection, keeper: str) -> list[Run]:
    """The runs at work on one node."""
    return [
        from_row(row) for row in connection.execute(select(runs).where(runs.c.keeper == keeper))
    ]


def latest_with_key(connection: Connection, name: str, actor: str | None, key: str) -> int | None:
    site = name.partition("/")[0]
    ids = connection.scalars(
        select(runs.c.id).where(
            runs.c.site == site, runs.c.name == name, runs.c.actor == actor, runs.c.key == key
        )
    )
    return max(ids, default=None)


def save_outputs(transaction: Transaction, new: Sequence[Output]) -> None:
    """A late copy of the output so far never replaces the complete one."""
    if new:
        statement = upsert(transaction.connection, outputs)
        transaction.connection.execute(
            statement.on_conflict_do_update(
                index_elements=list(outputs.primary_key),
                set_={"text": statement.excluded.text, "complete": statement.excluded.complete},
                where=~outputs.c.complete,
            ),
            [{column.name: getattr(each, column.name) for column in outputs.c} for each in new],
        )


def outputs_of(connection: Connection, run_id: int) -> dict[str, str]:
    """By attempt id. An attempt that printed nothing has none."""
    rows = connection.execute(select(outputs).where(outputs.c.run_id == run_id))
    return {row.attempt_id: row.text for row in rows}
