"""Searches runs by a filter. Pages are found by id, so an old page costs no more than the first."""

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, and_, bindparam, func, or_, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Status
from slotwise.store.accounts.names import is_one_of
from slotwise.store.runs.storage import from_row, get_runs
from slotwise.store.tables.work import runs

MAX_RUN_ID = 2**63 - 1
_QUEUED_AT_FROM = (
    select(runs.c.queued_at).where(runs.c.id >= bindparam("id")).order_by(runs.c.id).limit(1)
)


@dataclass(frozen=True, slots=True)
class RunVisibility:
    """The runs that one caller may see: all those of some sites, and their own in others."""

    whole_sites: Collection[str]
    own_sites: Collection[str]
    owner_names: Collection[str]  # with case folded
    # By site: the last run from before it was added.
    hidden_through: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RunFilter:
    """Selects runs. Every field that is set must match."""

    site: str | None = None
    name: str | None = None  # may hold * and ?
    statuses: Collection[Status] = ()
    kind: Kind | None = None
    environment: str | None = None
    since: Instant | None = None  # queued then or later
    before_id: int | None = None
    from_id: int | None = None


def find_runs(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None, limit: int
) -> list[Run]:
    """Return the matching runs, newest first. With no `visibility`, every run is visible."""
    query = select(runs).where(*filter_conditions(connection, wanted, visibility))
    has_better_index = _is_exact(wanted.name) or (
        Status.SUCCEEDED in wanted.statuses and (wanted.site or visibility)  # most runs succeed
    )
    status = unindexed(runs.c.status) if has_better_index else runs.c.status
    # One walk down the index for each status: `IN` would sort all their rows.
    queries = [query.where(status == each) for each in set(wanted.statuses)] or [query]
    rows = [
        row
        for each in queries
        for row in connection.execute(each.order_by(runs.c.id.desc()).limit(limit))
    ]
    return [from_row(row) for row in sorted(rows, key=lambda row: -row.id)[:limit]]


def search_floor(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None, max_rows: int
) -> Run | None:
    """Return the run at which a search should stop, having read `max_rows`, or None for no limit.

    A filter that few runs match would otherwise read the whole history to fill one page.
    """
    filters = (wanted.site, wanted.name, wanted.statuses, wanted.kind, wanted.environment)
    is_pattern = wanted.name is not None and not _is_exact(wanted.name)
    if visibility is None and not is_pattern and sum(map(bool, filters)) <= 1:
        return None  # one index finds exactly the matching runs
    # Counting the runs of a hidden name would reveal that it exists.
    is_exact = _is_exact(wanted.name) and (
        visibility is None or (wanted.name or "").partition("/")[0] in visibility.whole_sites
    )
    indexed = RunFilter(
        site=None if is_exact else wanted.site,
        name=wanted.name if is_exact else None,
        since=wanted.since,
        before_id=wanted.before_id,
    )
    ids = select(runs.c.id).where(*filter_conditions(connection, indexed, None))
    last = ids.order_by(runs.c.id.desc()).offset(max_rows - 1).limit(1)
    return next(iter(get_runs(connection, connection.scalars(last).all())), None)


def filter_conditions(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None
) -> list[ColumnElement[bool]]:
    site = unindexed(runs.c.site) if _is_exact(wanted.name) else runs.c.site
    found = [] if wanted.site is None else [site == wanted.site]
    # SQLite keeps no statistics, and would walk these broad indexes in place of a narrow one.
    is_narrowed = bool(wanted.site or wanted.name or wanted.statuses or visibility)
    skip_index = is_narrowed and connection.dialect.name == "sqlite"
    for column, value in ((runs.c.kind, wanted.kind), (runs.c.environment, wanted.environment)):
        if value is not None:
            found.append((unindexed(column) if skip_index else column) == value)
    if wanted.name is not None:
        found.append(_name_condition(connection, wanted.name))
    if wanted.since is not None:
        found.append(runs.c.id >= _first_id_since(connection, wanted.since))
    if wanted.before_id is not None:
        found.append(runs.c.id < wanted.before_id)
    if wanted.from_id is not None:
        found.append(runs.c.id >= wanted.from_id)
    if visibility is not None:
        own = and_(
            runs.c.site.in_(visibility.own_sites), is_one_of(runs.c.owner, visibility.owner_names)
        )
        whole = site.in_(visibility.whole_sites)
        found.append(or_(whole, own) if visibility.own_sites else whole)
        found += [
            or_(unindexed(runs.c.site) != name, runs.c.id > last)
            for name, last in visibility.hidden_through.items()
        ]
    return found


def _is_exact(name: str | None) -> bool:
    return name is not None and "*" not in name and "?" not in name


def _name_condition(connection: Connection, pattern: str) -> ColumnElement[bool]:
    if _is_exact(pattern):
        return runs.c.name == pattern
    name = unindexed(runs.c.name)
    if connection.dialect.name == "sqlite":  # whose LIKE ignores case
        matches = name.bool_op("GLOB")(pattern.replace("[", "[[]"))
    else:
        escaped = re.sub(r"[%_\\]", r"\\\g<0>", pattern)
        matches = name.like(escaped.replace("*", "%").replace("?", "_"))
    site, slash, _ = pattern.partition("/")
    return and_(runs.c.site == site, matches) if slash and _is_exact(site) else matches


def _first_id_since(connection: Connection, since: Instant) -> int:
    """Find the first run queued at or after `since`, by a binary search over the ids.

    Ids rise with the time of queuing, so that time needs no index. The search goes back from the
    newest run in growing steps, so older runs add nothing to its cost.
    """

    def is_late_enough(run_id: int) -> bool:
        found = connection.scalar(_QUEUED_AT_FROM, {"id": run_id})
        return found is None or bool(found >= since)

    end, stride = (connection.scalar(select(func.max(runs.c.id))) or 0) + 1, 256
    while end > stride and is_late_enough(end - stride):
        end, stride = end - stride, 4 * stride
    return bisect_left(range(end), True, lo=max(end - stride, 0), key=is_late_enough)


def unindexed(column: ColumnElement[Any]) -> ColumnElement[str]:
    """Wrap a text column so that the planner ignores its index and picks a better one."""
    return column.op("||", return_type=Text)("")
