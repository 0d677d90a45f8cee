"""Turns dbt's results into loads. What is in doubt counts as a load."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from pydantic import TypeAdapter, ValidationError

from slotwise.config.loads import Table
from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import Load, Outcome, Report, Way
from slotwise.dbt.artifacts import MANIFEST, RESULTS, DbtError, Invocation, Manifest, Result

_BUILT = ("model.", "seed.", "snapshot.")
_TEST = "test."  # not a unit test, which runs on made-up rows
_NOT_BUILT = {"error", "fail", "skipped", "partial success"}
_TEST_FAILED = {"error", "fail"}
_TEST_PASSED = {"pass", "warn"}
_NO_ROWS = {"view", "ephemeral"}
# These have rows of their own, but the warehouse may renew them without dbt.
_SELF_REFRESHING = {"materialized_view", "materializedview", "dynamic_table", "streaming_table"}
_TABLE = TypeAdapter(Table)


def report_of(invocations: Sequence[Invocation], manifest: Manifest, source: str) -> Report:
    """One report of the invocations, which are in the order that they ran."""
    project = _Project(manifest, source)
    loads = tuple(load for it in invocations for load in _loads_of(it, project))
    return Report(loads, Way.DBT, _key(invocations, source))


def _key(invocations: Sequence[Invocation], source: str) -> str | None:
    ids = [it.metadata.invocation_id or "" for it in invocations]
    if not all(ids):
        return None
    name = ids[0] if len(ids) == 1 else hashlib.sha256(" ".join(ids).encode()).hexdigest()
    return f"dbt/{source}/{name}"


class _Project:
    """What the manifest says of each node, by its unique id."""

    def __init__(self, manifest: Manifest, source: str) -> None:
        self._nodes = manifest.nodes | manifest.sources
        self._source = source
        self._tables: dict[str, str] = {}
        self._selectors = defaultdict(list)  # the views and the like that select from each node
        for id_ in filter(self._follows_parents, self._nodes):
            for parent in self._nodes[id_].depends_on.nodes:
                self._selectors[parent].append(id_)

    def check(self, result: Result) -> None:
        """A later `dbt parse` or `dbt ls` replaces the manifest, which will do if it agrees."""
        node = self._nodes.get(result.unique_id)
        if node is None:
            cause = f"lacks {result.unique_id[:200]!r}"
        elif len({result.relation_name, node.relation_name} - {None}) > 1:
            cause = f"has another table for {result.unique_id[:200]!r}"
        else:
            return
        raise DbtError(
            f"{MANIFEST} {cause}, so it is not of the same project and target as {RESULTS}. "
            "Report each run of dbt before the next, or give each its own --target-path."
        )

    def has_table(self, id_: str) -> bool:
        is_relation = id_.startswith((*_BUILT, "source.")) and id_ in self._nodes
        return is_relation and self._nodes[id_].config.materialized != "ephemeral"

    def table(self, id_: str) -> str:
        if id_ not in self._tables:
            node = self._nodes[id_]
            first = filter(None, (node.database, node.schema_name))
            name = ".".join([*first, node.identifier or node.alias or node.name])
            try:
                self._tables[id_] = _TABLE.validate_python(f"{self._source}/{name}")
            except ValidationError as error:
                cause = error.errors()[0]["msg"]
                raise DbtError(f"The table of {id_[:200]!r} has no usable name: {cause}") from None
        return self._tables[id_]

    def tested_by(self, test_id: str) -> list[str]:
        """The nodes that a test is about, which may be fewer than those that it reads."""
        test = self._nodes[test_id]
        if test.attached_node:
            return [test.attached_node]
        parents = [it for it in test.depends_on.nodes if it in self._nodes]
        # dbt attaches no test to a source, but names the source in the test's arguments.
        subject = str(test.test_metadata.subject) if test.test_metadata else ""
        named = [
            it
            for it in parents
            if f"source('{self._nodes[it].source_name}', '{self._nodes[it].name}')" in subject
        ]
        return named or [it for it in parents if it.startswith(_BUILT)] or parents

    def views_over(self, ids: Sequence[str]) -> Iterator[str]:
        found, seen = list(ids), set(ids)
        for id_ in found:  # it grows meanwhile
            new = [it for it in self._selectors.get(id_, ()) if it not in seen]
            seen.update(new)
            found += new
            yield from new

    def selects_from(self, view_id: str) -> tuple[str, ...]:
        found, seen = [view_id], {view_id}
        for id_ in found:
            if self._follows_parents(id_):
                new = (self._nodes.keys() & self._nodes[id_].depends_on.nodes) - seen
                seen |= new
                found += new
        return tuple(sorted(self.table(it) for it in found[1:] if self.has_table(it)))

    def _follows_parents(self, id_: str) -> bool:
        kind = self._nodes[id_].config.materialized
        return id_.startswith("model.") and (kind in _NO_ROWS or kind in _SELF_REFRESHING)


def _loads_of(invocation: Invocation, project: _Project) -> Iterator[Load]:
    if invocation.builds_nothing:
        return
    # Such a table lacks most or all of its rows, and must not be published.
    is_cut_down = invocation.args.empty or invocation.args.sample
    outcomes: dict[str, Outcome] = {}
    times: dict[str, datetime | None] = {}
    failed: defaultdict[str, list[str]] = defaultdict(list)
    passed: defaultdict[str, list[str]] = defaultdict(list)
    for result in invocation.results:
        id_, status = result.unique_id, result.status.lower()
        if id_.startswith(_BUILT) and status != "no-op":
            project.check(result)
            outcomes[id_] = (
                Outcome.FAILED if status in _NOT_BUILT or is_cut_down else Outcome.LOADED
            )
            times[id_] = result.timing[-1].completed_at if result.timing else None
        elif id_.startswith(_TEST) and status in _TEST_FAILED | _TEST_PASSED:
            project.check(result)
            for tested in project.tested_by(id_):
                (failed if status in _TEST_FAILED else passed)[tested].append(_test_name(id_))
    # A view that was not built is only described. The core loads it with what it selects from.
    built = [it for it in outcomes if outcomes[it] is Outcome.LOADED and project.has_table(it)]
    for view in project.views_over(built):
        outcomes.setdefault(view, Outcome.TESTED)
    for id_ in filter(project.has_table, {**outcomes, **failed, **passed}):
        yield Load(
            project.table(id_),
            outcomes.get(id_, Outcome.TESTED),
            _instant(times.get(id_) or invocation.metadata.generated_at),
            failed_tests=tuple(sorted(failed.get(id_, ()))),
            passed_tests=tuple(sorted(passed.get(id_, ()))),
            # A source may be a view that another project or tool has described.
            selects_from=project.selects_from(id_) if id_.startswith(_BUILT) else None,
        )


def _test_name(id_: str) -> str:
    """A generic test's id spells out all its arguments, and then ends in a hash of them."""
    return id_ if len(id_) <= 200 else f"{id_[:179]}…{id_[-20:]}"


def _instant(time: datetime | None) -> Instant | None:
    if time is None or time.year < 2000:
        return None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
