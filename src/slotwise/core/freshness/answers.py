"""The freshness of a task, a chain or content: the worst of what is found along its path."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

from slotwise.core.board import Board
from slotwise.core.freshness import findings, relations
from slotwise.core.freshness.findings import RANKS, Fault, Finding, State
from slotwise.core.input_map import Input
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.content import ContentKey, ContentState
from slotwise.core.model.setup import Chain, Task
from slotwise.core.model.tables import source_of
from slotwise.core.readiness import status_of


@dataclass(frozen=True, slots=True)
class Answer:
    cause: Finding | None = None  # the first of the worst
    behind_since: Instant | None = None  # the first of any
    data_as_of: Instant | None = None

    @property
    def state(self) -> State:
        return self.cause.state if self.cause else State.FRESH


@dataclass(frozen=True, slots=True)
class Shown:
    """What someone sees who opens a workbook or a data source."""

    extracts: dict[ContentKey, list[str]]  # each with the tasks that refresh or write it
    tables: list[Input]  # those that it reads live

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(it for names in self.extracts.values() for it in names))


class Freshness:
    """Answers from one board. It looks at each task once, however many are downstream of it.

    Threads may share it: an answer is kept only when it is whole, and any thread gets the same.
    """

    def __init__(self, board: Board) -> None:
        self.board = board
        self._answers: dict[str, Answer] = {}  # without the failure of the work's own last run
        self._as_inputs: dict[str, Answer] = {}
        self._of_content: dict[ContentKey, Answer] = {}
        self._is_replaced = cache(partial(relations.is_replaced, board))

    def of_work(self, name: str) -> Answer:
        return self._with_failure(name, findings.failed_since(self.board, self.work(name)))

    def as_input(self, name: str) -> Answer:
        """What it is to those that read its data."""
        if name not in self._as_inputs:
            since = findings.failed_as_input_since(self.board, self.work(name))
            self._as_inputs[name] = self._with_failure(name, since)
        return self._as_inputs[name]

    def of_content(self, state: ContentState) -> Answer:
        if state is not self.board.content_map.by_key.get(state.key):  # such as a part of one
            return self._work_out_content(state)
        if state.key not in self._of_content:
            self._of_content[state.key] = self._work_out_content(state)
        return self._of_content[state.key]

    def shown_by(self, state: ContentState) -> Shown:
        inputs, key, lineage = self.board.input_map, state.key, state.lineage
        extracts = {key: own} if (own := inputs.tasks_on(key.environment, key.id)) else {}
        for it in lineage.extracts if lineage else ():
            names = inputs.tasks_on(key.environment, it.id, *it.written_by)
            if it.written_by:
                names = [n for n in names if not relations.is_replaced_by(self.board, n, names)]
            extracts[key._replace(id=it.id)] = names
        tables = map(inputs.input_of_table, lineage.tables if lineage else ())
        return Shown(extracts, list(filter(None, tables)))

    def work(self, name: str) -> Task | Chain:
        return self.board.setup.tasks.get(name) or self.board.setup.chains[name]

    def parents_of(self, name: str) -> list[str]:
        """The work that loads its inputs or those of its chains, and the steps just before it."""
        feeders = self.board.input_map.feeders_of(name)
        return [it for it in feeders if not self._is_replaced(it)] if feeders[1:] else feeders

    def upstream_first(self, names: Iterable[str], known: Container[str] = ()) -> Iterator[str]:
        """This work and all that is upstream, each after its parents. It stops at what is known."""
        stack, seen = [(name, False) for name in names], set()
        while stack:
            name, has_parents_done = stack.pop()
            if has_parents_done:
                yield name
            elif name not in seen and name not in known:
                seen.add(name)
                stack += [(name, True), *((it, False) for it in self.parents_of(name))]

    def _work_out_content(self, state: ContentState) -> Answer:
        """It is as old as its oldest extract, and as the oldest of a flow's different runs."""
        shown, answers, times = self.shown_by(state), [], []
        for key, names in shown.extracts.items():
            of_tasks = [self.as_input(it) for it in names]
            answers += of_tasks or [_answer(Finding(Fault.NO_TASK, content=key))]
            times += [it.data_as_of for it in of_tasks] or [None]
        for it in shown.tables:
            if (since := status_of(self.board, it).failed_since) is not None:
                answers.append(_answer(Finding(Fault.LOAD_FAILED, since, None, it, state.key)))
        is_refreshed = bool(shown.extracts.get(state.key))
        has_doubt = not state.has_all_links or (
            not times and state.lineage and state.lineage.problem
        )
        if has_doubt and not is_refreshed:
            answers.append(_answer(Finding(Fault.NO_LINEAGE, content=state.key)))
        return _worst(answers, min(filter(None, times)) if times and all(times) else None)

    def _with_failure(self, name: str, since: Instant | None) -> Answer:
        if name not in self._answers:
            for each in self.upstream_first([name], self._answers):
                self._answers[each] = self._work_out(self.work(each))
        answer = self._answers[name]
        if since is None:
            return answer
        return _worst([answer, _answer(Finding(Fault.RUN_FAILED, since, name))], answer.data_as_of)

    def _work_out(self, work: Task | Chain) -> Answer:
        upstream = map(self.as_input, self.parents_of(work.name))
        causes = list(filter(_passes_on, upstream))
        causes += map(_answer, findings.findings_of(self.board, work))
        as_of = findings.data_as_of(self.board, work)
        sources = findings.sources_read_blindly(self.board, work)
        if as_of and any(self._last_loads.get(it, -NEVER) >= as_of for it in sources):
            causes.append(_answer(Finding(Fault.UNKNOWN_LOAD, work=work.name)))
        return _worst(causes, as_of)

    @cached_property
    def _last_loads(self) -> dict[str, Instant]:
        """When a load of each source was last heard of."""
        loads = ((it.status.heard_at, it.name) for it in self.board.tables.by_key.values())
        return {source_of(name): at for at, name in sorted((at, it) for at, it in loads if at)}


def _passes_on(answer: Answer) -> bool:
    """That work upstream has had no success yet says nothing about data that has been refreshed."""
    return answer.cause is None or answer.cause.fault is not Fault.NO_SUCCESS


def _answer(finding: Finding) -> Answer:
    return Answer(finding, finding.since)


def _worst(answers: Iterable[Answer], data_as_of: Instant | None) -> Answer:
    """Of equally bad causes the earliest wins, and then the one that is listed first."""
    found = [(it.cause, it.behind_since) for it in answers if it.cause]
    if not found:
        return Answer(data_as_of=data_as_of)
    causes = (cause for cause, _ in found)
    cause = min(causes, key=lambda it: (RANKS[it.state], it.since or NEVER))
    return Answer(cause, min(filter(None, (at for _, at in found)), default=None), data_as_of)
