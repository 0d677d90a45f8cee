"""Searches runs by a filter. Pages are found by id, so an old page costs no more than the first."""

import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    Text,
    and_,
    bindparam,
    func,
    literal,
    or_,
    select,
    true,
)
from sqlalchemy.types import TypeEngine

from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import HARMLESS_SKIPS, Reason, Status
from slotwise.store.accounts.names import is_one_of
from slotwise.store.runs.storage import get_run, get_runs
from slotwise.store.tables.work import runs

T = TypeVar("T")

MAX_RUN_ID = 2**63 - 1
MAX_RETRIES_LISTED = 20
_FEW_NAMES = 200  # for so few, a walk down the index for each is quicker than reading every run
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
    names: Collection[str] | None = None  # any one of these
    number: int | None = None  # this run matches `names` too, whatever its name
    reasons: Collection[Reason] = ()
    queued_ids: Collection[int] = ()  # these match `reasons` too, as a queued run stores none

    @property
    def is_by_name(self) -> bool:
        """Whether the index of names finds these runs."""
        return _is_exact(self.name) or (self.names is not None and len(self.names) <= _FEW_NAMES)


def find_runs(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None, limit: int
) -> list[Run]:
    """Return the matching runs, newest first. With no `visibility`, every run is visible."""
    query = select(runs.c.id).where(*filter_conditions(connection, wanted, visibility))
    newest = query.order_by(runs.c.id.desc()).limit(limit)
    walks = _walks(connection, wanted, visibility)
    ids = {run_id for walk in walks for run_id in connection.scalars(newest.where(walk))}
    return get_runs(connection, sorted(ids, reverse=True)[:limit])


def latest_undone_ids(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None
) -> list[int]:
    """Like `all_ids`, but only each name's latest match that was not a harmless skip."""
    is_undone = func.coalesce(runs.c.reason, "").not_in(HARMLESS_SKIPS)
    query = select(func.max(runs.c.id)).where(*_by_status(connection, wanted, visibility))
    by_name = query.where(is_undone).group_by(unindexed(runs.c.name))
    return sorted(connection.scalars(by_name), reverse=True)


def all_ids(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None
) -> list[int]:
    """Return the id of every match, newest first. The filter must have statuses."""
    query = select(runs.c.id).where(*_by_status(connection, wanted, visibility))
    return sorted(connection.scalars(query), reverse=True)


def run_names(connection: Connection) -> Sequence[str]:
    """Return every name that has a run. It leaps from name to name in the index."""
    found = select(func.min(runs.c.name).label("name")).cte("found", recursive=True)
    following = select(func.min(runs.c.name)).where(runs.c.name > found.c.name).scalar_subquery()
    found = found.union_all(select(following).where(found.c.name.is_not(None)))
    return connection.scalars(select(found.c.name).where(found.c.name.is_not(None))).all()


def retries_of(connection: Connection, run_id: int) -> list[int]:
    """Return the ids of the latest runs that retry a run or catch up on it, oldest first."""
    ids = connection.scalars(select(runs.c.id).where(runs.c.retry_of == run_id))
    return sorted(ids)[-MAX_RETRIES_LISTED:]


def search_floor(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None, max_rows: int
) -> Run | None:
    """Return the run at which a search should stop, having read `max_rows`, or None for no limit.

    A filter that few runs match would otherwise read the whole history to fill one page.
    """
    filters = (wanted.site, wanted.name, wanted.statuses, wanted.kind, wanted.environment)
    is_pattern = wanted.name is not None and not _is_exact(wanted.name)
    is_search = wanted.names is not None or bool(wanted.reasons)
    if visibility is None and not (is_pattern or is_search) and sum(map(bool, filters)) <= 1:
        return None  # one index finds exactly the matching runs
    period = RunFilter(since=wanted.since, before_id=wanted.before_id)
    ids = select(runs.c.id).where(*filter_conditions(connection, period, None))

    def nth_id(condition: ColumnElement[bool], n: int) -> int:
        query = ids.where(condition).order_by(runs.c.id.desc()).offset(n - 1).limit(1)
        return connection.scalar(query) or 0

    floor = nth_id(true() if wanted.site is None else runs.c.site == wanted.site, max_rows)
    # Counting the runs of a hidden name would reveal that it exists.
    site = wanted.site or (wanted.name or "").partition("/")[0]
    if floor and wanted.is_by_name and (visibility is None or _sees_all_of(visibility, site)):
        names = [wanted.name] if _is_exact(wanted.name) else wanted.names or ()
        by_name = (nth_id(runs.c.name == name, max_rows // len(names) or 1) for name in names)
        floor = min(floor, max(by_name, default=0))
    return get_run(connection, floor) if floor else None


def filter_conditions(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None
) -> list[ColumnElement[bool]]:
    """Return the conditions for all of a filter but its statuses, names and number."""
    site = unindexed(runs.c.site) if wanted.is_by_name else runs.c.site
    found = [] if wanted.site is None else [site == wanted.site]
    # SQLite keeps no statistics, and would walk these broad indexes in place of a narrow one.
    is_narrowed = bool(wanted.site or wanted.name or wanted.statuses or visibility)
    skip_index = wanted.is_by_name or (is_narrowed and connection.dialect.name == "sqlite")
    for column, value in ((runs.c.kind, wanted.kind), (runs.c.environment, wanted.environment)):
        if value is not None:
            found.append((unindexed(column) if skip_index else column) == value)
    if wanted.name is not None:
        found.append(_name_condition(connection, wanted.name))
    if wanted.reasons:
        is_queued_so = runs.c.id.op("+")(0).in_(listed(connection, wanted.queued_ids, BigInteger()))
        found.append(or_(runs.c.reason.in_(wanted.reasons), is_queued_so))
    if wanted.since is not None:
        found.append(runs.c.id >= _first_id_since(connection, wanted.since))
    if wanted.before_id is not None:
        found.append(runs.c.id < wanted.before_id)
    if wanted.from_id is not None:
        found.append(runs.c.id >= wanted.from_id)
    if visibility is not None:
        own = and_(site.in_(visibility.own_sites), is_one_of(runs.c.owner, visibility.owner_names))
        whole = site.in_(visibility.whole_sites)
        found.append(or_(whole, own) if visibility.own_sites else whole)
        found += [
            or_(unindexed(runs.c.site) != name, runs.c.id > last)
            for name, last in visibility.hidden_through.items()
        ]
    return found


def _by_status(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None
) -> Iterator[ColumnElement[bool]]:
    """Yield conditions that go by the index of statuses, since few runs are not successes."""
    yield runs.c.status.in_(wanted.statuses)
    as_if_by_name = replace(wanted, names=())  # which turns the other indexes off
    yield from filter_conditions(connection, as_if_by_name, visibility)
    if wanted.names is not None:
        yield or_(_has_name(connection, wanted.names), runs.c.id == wanted.number)


def _walks(
    connection: Connection, wanted: RunFilter, visibility: RunVisibility | None
) -> Iterator[ColumnElement[bool]]:
    """Yield a condition for each walk down an index. One query with `IN` would sort every row."""
    has_status = unindexed(runs.c.status).in_(wanted.statuses) if wanted.statuses else true()
    if wanted.number is not None:
        yield and_(runs.c.id == wanted.number, has_status)
    if wanted.names is not None and wanted.is_by_name:
        yield from (and_(runs.c.name == name, has_status) for name in wanted.names)
        return
    has_name = true() if wanted.names is None else _has_name(connection, wanted.names)
    has_better_index = wanted.is_by_name or (
        Status.SUCCEEDED in wanted.statuses and (wanted.site or visibility)  # most runs succeed
    )
    if has_better_index or not wanted.statuses:
        yield and_(has_name, has_status)
    else:
        yield from (and_(has_name, runs.c.status == each) for each in set(wanted.statuses))


def _has_name(connection: Connection, names: Collection[str]) -> ColumnElement[bool]:
    return unindexed(runs.c.name).in_(listed(connection, names, Text()))


def listed(connection: Connection, values: Collection[T], type: TypeEngine[T]) -> Select[Any]:
    """Send a list for `IN` as one value, since a query may have only so many."""
    if connection.dialect.name == "sqlite":
        return select(func.json_each(json.dumps(list(values))).table_valued("value").c.value)
    return select(func.unnest(literal(list(values), ARRAY(type))))


def _sees_all_of(visibility: RunVisibility, site: str) -> bool:
    return site in visibility.whole_sites and site not in visibility.hidden_through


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
