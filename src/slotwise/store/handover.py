"""What a handover from Tableau stores: imported durations, and findings of drift.

Imported durations wait here until their tasks have been applied.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select, update

from slotwise.core.model.clock import Instant
from slotwise.core.model.notices import Notice
from slotwise.store.db.database import Transaction, upsert
from slotwise.store.notifications.outbox import add_notices
from slotwise.store.tables.handover import drift_findings as findings
from slotwise.store.tables.handover import imported_durations


class DriftFinding(NamedTuple):
    environment: str
    key: str
    detail: str
    found_at: Instant
    told: bool  # its notices have been sent


def save_imported_durations(
    transaction: Transaction, durations: Iterable[tuple[str, float, Instant]], now: Instant
) -> None:
    by_name = defaultdict(list)
    for name, duration_s, ended_at in durations:
        by_name[name].append([duration_s, ended_at])
    delete_imported_durations(transaction, by_name, before=0.0)
    rows = [{**_key(name), "durations": runs, "learnt_at": now} for name, runs in by_name.items()]
    if rows:
        connection = transaction.connection
        connection.execute(upsert(connection, imported_durations).on_conflict_do_nothing(), rows)


def load_imported_durations(connection: Connection) -> list[tuple[str, float, Instant]]:
    rows = connection.execute(select(imported_durations))
    return [
        (f"{row.site}/{row.task}", took_s, end) for row in rows for took_s, end in row.durations
    ]


def delete_imported_durations(
    transaction: Transaction, names: Collection[str], before: Instant
) -> None:
    """Delete the durations of the named tasks, and any that were imported before `before`."""
    transaction.connection.execute(
        delete(imported_durations).where(imported_durations.c.learnt_at < before)
    )
    if names:
        named = (
            imported_durations.c.site == bindparam("site"),
            imported_durations.c.task == bindparam("task"),
        )
        transaction.connection.execute(
            delete(imported_durations).where(*named), list(map(_key, names))
        )


def load_drift(connection: Connection) -> list[DriftFinding]:
    rows = connection.execute(select(findings).order_by(findings.c.found_at, findings.c.key))
    return [DriftFinding(*row) for row in rows]


def record_drift(
    transaction: Transaction,
    environment: str,
    found: Mapping[str, Sequence[Notice]],
    now: Instant,
    *,
    is_complete: bool,
) -> bool:
    """Store the findings of a check, and return whether any is new.

    A finding's notices are sent when it is seen for the second time. One that has been reported
    is forgotten only if `is_complete` says that the check was complete.
    """
    connection, here = transaction.connection, findings.c.environment == environment
    known = {each.key: each for each in load_drift(connection) if each.environment == environment}
    for key in known.keys() - found.keys():
        if is_complete or not known[key].told:
            connection.execute(delete(findings).where(here, findings.c.key == key))
    for key, notices in found.items():
        if key not in known:
            row = DriftFinding(environment, key, notices[0].detail, now, told=False)._asdict()
            connection.execute(upsert(connection, findings).on_conflict_do_nothing(), row)
        elif not known[key].told:
            unreported = update(findings).where(here, findings.c.key == key, ~findings.c.told)
            if connection.execute(unreported.values(told=True)).rowcount:
                add_notices(transaction, notices)
    return bool(found.keys() - known.keys())


def forget_drift_except(transaction: Transaction, environments: Collection[str]) -> None:
    """Delete the findings of every environment but these."""
    transaction.connection.execute(
        delete(findings).where(findings.c.environment.not_in(environments))
    )


def _key(name: str) -> dict[str, str]:
    site, _, task = name.partition("/")
    return {"site": site, "task": task}
