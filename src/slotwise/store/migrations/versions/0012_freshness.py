"""Keeps Tableau's content with its use, and a record of each refresh.

Each task's and chain's last results, and a month of its successes, are filled in from its runs.
There may be millions, so each step is one statement over all of them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

HISTORY_S = 30 * 86400.0
BATCH_ROWS = 500


def _table(name: str, columns: str, document: str | None = None) -> sa.TableClause:
    documents = [sa.column(document, sa.JSON())] if document else []
    return sa.table(name, *map(sa.column, columns.split()), *documents)


_runs = _table(
    "runs",
    "id name kind trigger status reason due_at queued_at started_at ended_at coalesced_into",
    "particulars",
)
_definitions = _table("definitions", "section name", "body")
_states = _table("task_states", "site name", "state")
_durations = _table("durations", "environment name", "state")
_external_jobs = _table("ended_outside_jobs", "environment ended_at result")
_refreshes = _table("refreshes", "series started_at ended_at behind_since")
# Only during the upgrade: the work whose runs count. Those before the first are of a deleted task.
_work = _table("upgrading_work", "name first_run_id series")

_DID_WORK = (_runs.c.status == "succeeded") | (
    (_runs.c.status == "coalesced") & _runs.c.coalesced_into.is_(None)
)


def upgrade() -> None:
    _create_tables()
    connection = op.get_bind()
    is_work = _definitions.c.section.in_(("task", "chain"))
    rows = connection.execute(sa.select(_definitions).where(is_work))
    if bodies := {it.name: it.body for it in rows}:
        _fill_in(bodies)


def _create_tables() -> None:
    op.create_table(
        "content_states",
        sa.Column("environment", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("state", sa.JSON(), nullable=False),
        sa.Column("revision", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("environment", "site", "id", name=op.f("content_states_key")),
    )
    op.create_index(op.f("content_states_by_revision"), "content_states", ["revision"])
    op.create_table(
        "refreshes",
        sa.Column("series", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=False),
        sa.Column("behind_since", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("series", "started_at", name=op.f("refreshes_key")),
    )
    op.create_index(op.f("refreshes_by_ended_at"), "refreshes", ["ended_at"])


def _fill_in(bodies: dict[str, Any]) -> None:
    connection = op.get_bind()
    states = {it.name: it.state for it in connection.execute(sa.select(_states))}
    _list_work(bodies, states)
    _copy_history()
    found: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, started_at, ended_at in (*_last_successes(bodies), *_last_external_successes(bodies)):
        if started_at > found[name].get("data_as_of", 0.0):
            found[name] = {"data_as_of": started_at, "ended_at": ended_at, "series": _series(name)}
    worked_at = _last_with_nothing_to_do()
    for name, failed_at in _failures():
        known = found[name]
        if failed_at > max(known.get("ended_at", 0.0), worked_at.get(name, 0.0)):
            known["failed_since"] = min(failed_at, known.get("failed_since", failed_at))
            known["last_failed_at"] = max(failed_at, known.get("last_failed_at", failed_at))
    for name in connection.scalars(sa.select(_work.c.name)).all():
        state = states.get(name, {})
        if found[name] and "schedule" in bodies[name] and not state.get("unmet_firings"):
            found[name]["met_until"] = state.get("cursor")
    op.drop_table(_work.name)
    _save(states, found)


def _series(name: str) -> str:
    return f"{name}@{revision}"


def _list_work(bodies: dict[str, Any], states: dict[str, Any]) -> None:
    """Work that Tableau still fires is left out, since a run here need not have been its last."""
    connection = op.get_bind()
    cutovers = set(connection.scalars(sa.select(_table("cutovers", "origin"))))
    first_ids = {name: it.get("first_run_id", 0) for name, it in states.items()}
    rows = [
        {"name": name, "first_run_id": first_ids.get(name, 0), "series": _series(name)}
        for name, body in bodies.items()
        if not (tie := body.get("imported")) or "{environment}/{schedule}".format(**tie) in cutovers
    ]
    table = op.create_table(
        _work.name,
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("first_run_id", sa.BigInteger()),
        sa.Column("series", sa.Text()),
    )
    op.bulk_insert(table, rows)
    if connection.dialect.name == "postgresql":  # after a restore, it takes the runs to be few
        op.execute(f"ANALYZE runs, {_work.name}")


def _of_work(*columns: sa.ColumnElement[Any]) -> sa.Select[*tuple[Any, ...]]:
    is_its_run = (_runs.c.name == _work.c.name) & (_runs.c.id >= _work.c.first_run_id)
    return sa.select(*columns).select_from(_runs.join(_work, is_its_run))


def _particular(*path: str | int) -> Any:
    document: sa.ColumnElement[Any] = _runs.c.particulars
    if op.get_bind().dialect.name == "postgresql":
        # It refuses to look into JSON that has a NUL or half a surrogate. No text is read here.
        harmless = sa.func.replace(sa.cast(document, sa.Text), "\\u", "\\t")
        document = sa.cast(harmless, sa.JSON)
    return document[path]


def _began_at() -> sa.ColumnElement[float]:
    began_at = _particular("attempt", "began_at").as_float()
    return sa.func.coalesce(began_at, _runs.c.started_at, _runs.c.ended_at)


def _copy_history() -> None:
    """A run that a load started was queued when that load came."""
    connection = op.get_bind()
    until = connection.scalar(sa.select(_table("lease", "led_until"))) or 0.0
    behind_since = sa.case((_runs.c.trigger == "load", _runs.c.queued_at), else_=_runs.c.due_at)
    successes = (
        _of_work(
            _work.c.series,
            _began_at().label("started_at"),
            _runs.c.ended_at,
            behind_since.label("behind_since"),
        )
        .where(_DID_WORK, _runs.c.ended_at >= until - HISTORY_S)
        .where((_runs.c.kind == "extract") | behind_since.is_not(None))
        .subquery()
    )
    key = successes.c.series, successes.c.started_at  # two runs may have followed one job
    rows = sa.select(*key, sa.func.min(successes.c.ended_at), sa.func.min(successes.c.behind_since))
    connection.execute(_refreshes.insert().from_select(_refreshes.c.keys(), rows.group_by(*key)))


def _last_successes(bodies: dict[str, Any]) -> Iterator[tuple[str, float, float]]:
    """One on other content than the task now names does not count."""
    last = _of_work(sa.func.max(_runs.c.id)).where(_DID_WORK).group_by(_runs.c.name)
    query = sa.select(_runs.c.name, _began_at(), _runs.c.ended_at, _runs.c.particulars)
    rows = op.get_bind().execute(query.where(_runs.c.id.in_(last.correlate(None))))
    for name, started_at, ended_at, particulars in rows:
        body, target = bodies[name], particulars.get("target")
        ends = (f"/{it}/{body[it]}" for it in ("datasource", "workbook", "flow") if it in body)
        if target is None or target.endswith(tuple(ends)):
            yield name, started_at, ended_at


def _last_external_successes(bodies: dict[str, Any]) -> Iterator[tuple[str, float, float]]:
    """A recorded job names no task, but the estimates of the task that it taught have its end."""
    connection = op.get_bind()
    taught = [
        (it.name, it.environment, it.state.get("last_at"), it.state.get("last_s", 0.0))
        for it in connection.execute(sa.select(_durations))
        if bodies.get(it.name, {}).get("environment") == it.environment
    ]
    jobs = sa.select(*_external_jobs.c["environment", "ended_at"]).filter_by(result="succeeded")
    for start in range(0, len(taught), BATCH_ROWS):
        batch = taught[start : start + BATCH_ROWS]
        is_wanted = _external_jobs.c.ended_at.in_([ended_at for _, _, ended_at, _ in batch])
        recorded = set(map(tuple, connection.execute(jobs.where(is_wanted))))
        for name, environment, ended_at, took_s in batch:
            if (environment, ended_at) in recorded:
                yield name, ended_at - took_s, ended_at


def _last_with_nothing_to_do() -> dict[str, float]:
    """A command that ran and found nothing to do is no longer failing."""
    query = _of_work(_runs.c.name, sa.func.max(_runs.c.ended_at)).group_by(_runs.c.name)
    has_run = _particular("attempt", "id").as_string().is_not(None)
    rows = op.get_bind().execute(query.where(_runs.c.reason == "nothing_to_do", has_run))
    return {row[0]: row[1] for row in rows}


def _failures() -> Iterator[Any]:
    """A run has failed if it was tried in vain, even if its retry was cancelled or replaced."""
    was_retried = _particular("earlier_attempts", 0, "id").as_string().is_not(None)
    has_attempt = _particular("attempt", "id").as_string().is_not(None)
    was_tried = (_runs.c.kind == "chain") | has_attempt | was_retried
    has_failed = _runs.c.status.in_(("failed", "lost"))
    was_dropped = (_runs.c.status == "cancelled") | _runs.c.coalesced_into.is_not(None)
    query = _of_work(_runs.c.name, _runs.c.ended_at).where(_runs.c.ended_at.is_not(None))
    query = query.where((has_failed & was_tried) | (was_dropped & was_retried))
    return iter(op.get_bind().execute(query))


def _save(states: dict[str, Any], found: dict[str, dict[str, Any]]) -> None:
    """Work with no state has never fired here, so it may still be cut over from any time."""
    changed, added = [], []
    for name, refreshes in found.items():
        site = name.partition("/")[0]
        if refreshes and name in states:
            state = states[name] | {"refreshes": refreshes}
            changed.append({"its_site": site, "its_name": name, "state": state})
        elif refreshes:
            state = {"name": name, "site": site, "cursor": 0.0, "refreshes": refreshes}
            added.append({"site": site, "name": name, "state": state})
    same = _states.update().filter_by(site=sa.bindparam("its_site"), name=sa.bindparam("its_name"))
    for statement, rows in ((same, changed), (_states.insert(), added)):
        if rows:
            op.get_bind().execute(statement, rows)
