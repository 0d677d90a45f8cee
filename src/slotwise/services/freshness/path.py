"""The path by which data reaches a workbook, a data source or work, naming what a caller may see.

What is hidden is put in order by its state and its times, so its place does not hint at its name.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, TypeAlias

from slotwise.core.freshness import findings, relations
from slotwise.core.freshness.answers import Answer, Freshness
from slotwise.core.freshness.findings import RANKS, Fault, State
from slotwise.core.input_map import Input
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentState,
    ContentType,
    ListedContent,
)
from slotwise.core.model.lineage import RemoteContent
from slotwise.core.model.setup import Task
from slotwise.core.model.tables import source_of
from slotwise.core.readiness import status_of
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.freshness import subjects
from slotwise.services.freshness.subjects import Subject

# Hidden work is just `work`, and hidden content is just `content`.
StepKind = Literal["workbook", "datasource", "flow", "content", "task", "chain", "work"]
_Key: TypeAlias = str | ContentKey


class TableNews(StrEnum):
    """The worst comes first."""

    FAILED = "failed"
    NEW = "new"  # it has a load that its reader lacks
    UNDER_WAY = "under_way"
    UNREPORTED = "unreported"
    LOADED = "loaded"


NEWS_RANKS = {news: rank for rank, news in enumerate(TableNews)}


@dataclass(frozen=True, slots=True)
class PathTable:
    """A table, as one step reads it."""

    source: str | None  # None, like the name, if what reads it is hidden
    name: str | None  # without the source
    news: TableNews
    at: Instant | None  # of that news
    writers: tuple[int, ...]  # the numbers of steps


@dataclass(frozen=True, slots=True)
class Step:
    """A task, a chain or content. Its number is its place in the path."""

    kind: StepKind
    title: str | None  # None if it is hidden
    key: str | ContentKey | None  # None if it is hidden, or cannot be asked about
    state: State
    since: Instant | None  # of its cause
    fault: Fault | None  # None if the cause is further upstream
    data_as_of: Instant | None
    inputs: tuple[int, ...] = ()  # the numbers of steps, worst first
    tables: tuple[PathTable, ...] = ()  # worst first


def path_of(freshness: Freshness, caller: Caller, subject: Subject) -> list[Step]:
    """The subject, which the caller must be allowed to see, and then all that is upstream."""
    return _Walk(freshness, caller, subject).steps()


class _Walk:
    def __init__(self, freshness: Freshness, caller: Caller, subject: Subject) -> None:
        self._freshness, self._board, self._caller = freshness, freshness.board, caller
        self._site = subject.site
        self._content: dict[ContentKey, ContentState] = {}
        self._bare: dict[_Key, Step] = {}  # without their inputs and tables
        first: _Key = subject.name
        if isinstance(subject, ContentState):
            first = subject.key
            for it in subject.lineage.extracts if subject.lineage else ():
                self._content[first._replace(id=it.id)] = self._extract(first, it)
            self._content[first] = subject
        self._keys, self._numbers = [first], {first: 0}

    def steps(self) -> list[Step]:
        return [self._step(key) for key in self._keys]  # which grow meanwhile

    def _extract(self, reader: ContentKey, extract: RemoteContent) -> ContentState:
        """Only the extract matters to those who read it, and Tableau's list may lack it."""
        key = reader._replace(id=extract.id)
        unlisted = ListedContent(extract.id, ContentType.DATASOURCE, extract.title, extract.title)
        known = self._board.content_map.by_key.get(key)
        return ContentState(key, known.listed if known else unlisted, ContentLineage((extract,)))

    def _step(self, key: _Key) -> Step:
        upstream: list[_Key]
        lacking: dict[Input, Instant] = {}
        if isinstance(key, ContentKey):
            shown = self._freshness.shown_by(self._content[key])
            upstream = [*shown.extracts.get(key, ()), *(it for it in shown.extracts if it != key)]
            inputs = list(dict.fromkeys(shown.tables))
            named = set(inputs)  # only the subject has tables here
        else:
            work = self._freshness.work(key)
            inputs = relations.inputs_of(self._board, work)
            upstream = [name for it in inputs for name in it.tasks]
            lacking = findings.lacking_loads(self._board, work)
            named = relations.named_inputs(self._board, work, self._sees_work)
        read = {it: self._board.input_map.makers_of(it) for it in inputs if it.tables}
        writers = {name for names in read.values() for name in names}
        if isinstance(key, str):  # such as the last steps of a chain
            upstream += (it for it in self._freshness.parents_of(key) if it not in writers)
        self._number([*upstream, *sorted(writers)])
        tables = [self._table(it, it in named, it in lacking, read[it]) for it in read]
        tables.sort(key=_table_order)
        return replace(self._bare_step(key), inputs=self._number(upstream), tables=tuple(tables))

    def _sees_work(self, name: str) -> bool:
        return access.sees(self._caller, self._freshness.work(name))

    def _number(self, keys: Iterable[_Key]) -> tuple[int, ...]:
        """Their numbers, worst first. Those that have none yet join the path."""
        in_order = sorted(dict.fromkeys(keys), key=lambda it: _step_order(self._bare_step(it)))
        for key in in_order:
            if key not in self._numbers:
                self._numbers[key] = len(self._keys)
                self._keys.append(key)
        return tuple(self._numbers[it] for it in in_order)

    def _table(self, read: Input, is_named: bool, is_new: bool, writers: list[str]) -> PathTable:
        status = status_of(self._board, read)
        news, at = TableNews.LOADED, status.loaded_at
        if status.failed_since is not None:
            news, at = TableNews.FAILED, status.failed_since
        elif is_new:
            news = TableNews.NEW
        elif status.under_way_since is not None:
            news, at = TableNews.UNDER_WAY, status.under_way_since
        elif not status.is_reported:
            news = TableNews.UNREPORTED
        source = source_of(read.name) if is_named else None
        name = read.name.partition("/")[2] if is_named else None
        return PathTable(source, name, news, at, self._number(writers))

    def _bare_step(self, key: _Key) -> Step:
        if key not in self._bare:
            self._bare[key] = self._of_work(key) if isinstance(key, str) else self._of_content(key)
        return self._bare[key]

    def _of_content(self, key: ContentKey) -> Step:
        state = self._content[key]
        step = _unnamed("content", key, self._freshness.of_content(state))
        if not subjects.sees_content(self._board, self._caller, state):
            return step
        is_listed = key in self._board.content_map.by_key
        kind: StepKind = state.listed.type.value
        return replace(step, kind=kind, title=state.listed.name, key=key if is_listed else None)

    def _of_work(self, name: str) -> Step:
        work = self._freshness.work(name)
        answer_for = self._freshness.of_work if name == self._keys[0] else self._freshness.as_input
        step = _unnamed("work", name, answer_for(name))
        if not self._sees_work(name):
            return step
        kind: StepKind = "task" if isinstance(work, Task) else "chain"
        return replace(step, kind=kind, title=name.removeprefix(f"{self._site}/"), key=name)


def _unnamed(kind: StepKind, key: _Key, answer: Answer) -> Step:
    cause = answer.cause
    fault = cause.fault if cause and key in (cause.work, cause.content) else None
    since = cause.since if cause else None
    return Step(kind, None, None, answer.state, since, fault, answer.data_as_of)


def _step_order(step: Step) -> tuple[int, Instant, bool, str, Instant]:
    since, as_of = step.since or NEVER, step.data_as_of or NEVER
    return RANKS[step.state], since, step.title is None, step.title or "", as_of


def _table_order(table: PathTable) -> tuple[int, Instant, str, str, Instant, tuple[int, ...]]:
    """Of those that are wrong the earliest comes first, and the others go by name."""
    at = table.at or NEVER
    since = NEVER if table.news is TableNews.LOADED else at
    return NEWS_RANKS[table.news], since, table.source or "", table.name or "", at, table.writers
