"""Puts an answer into words, naming only what its reader may see."""

from collections.abc import Callable
from dataclasses import dataclass

from slotwise.core.board import Board
from slotwise.core.constraints.base import Reader
from slotwise.core.constraints.unused import next_allowed_at
from slotwise.core.explain import blocker_of
from slotwise.core.freshness.answers import Answer
from slotwise.core.freshness.findings import Fault, Finding, State
from slotwise.core.freshness.relations import drivers_of, is_on, named_inputs
from slotwise.core.input_map import Input
from slotwise.core.model.clock import NEVER, Instant, format_duration
from slotwise.core.model.content import ContentKey, ContentState, ContentType
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Chain, Task
from slotwise.core.model.status import WAITING, Reason
from slotwise.core.readiness import Readiness, WaitKind, readiness_of, readiness_of_run, ref_of

HIDDEN_WORK = "work that you may not see"
HIDDEN_TABLE = "a hidden table"
HIDDEN_CONTENT = "a data source that you may not see"
_UNREAD = "Slotwise has not yet learnt from Tableau what it reads."

# These name nothing, so that they are safe for any reader.
_WAITS = {
    Reason.SLOTS: "waits for a slot",
    Reason.SITE_LIMIT: "waits, since its site is at its limit",
    Reason.TARGET_BUSY: "waits for another job on the same content",
    Reason.SERIAL: "waits for its turn on a serial schedule",
    Reason.PAUSED: "is paused",
    Reason.SWITCHED_OFF: "is switched off",
    Reason.THROTTLED: "waits until Tableau takes more starts",
    Reason.RETRY_WAIT: "waits to be tried again",
    Reason.SERVER_DOWN: "waits for its server, which is down",
    Reason.SOURCE_LIMIT: "waits for a busy source",
    Reason.SOURCE_CLOSED: "waits for a source that is closed",
    Reason.SOURCE_DOWN: "waits for a source that is down",
}
_DATA_WAITS = {
    WaitKind.FAILED: "waits for an input that has failed",
    WaitKind.UNDER_WAY: "waits for a load that is under way",
    WaitKind.MISSING: "waits for its other inputs",
    WaitKind.SPACED_OUT: "may not start again so soon",
    WaitKind.SETTLING: "lets its inputs settle",
}


@dataclass(frozen=True, slots=True)
class Sentences:
    board: Board
    reader: Reader
    sees_content: Callable[[ContentState], bool]
    format_time: Callable[[Instant], str]

    def explain(self, answer: Answer, about: str | ContentKey, expected_at: Instant | None) -> str:
        """`about` is the work or the content that was asked about."""
        cause, time = answer.cause, self.format_time
        if cause is None:
            if answer.data_as_of is None:
                return "Up to date: it has no extract, and reads its data live."
            doubt = " Not all that it reads is known." if self._may_read_more(about) else ""
            return f"Up to date, with data as of {time(answer.data_as_of)}.{doubt}"
        why = self._describe(cause, about)
        if cause.since is None:
            return f"Unknown: {why}"
        text = f"{cause.state.capitalize()} since {time(cause.since)}: {why}"
        if expected_at is None:
            return text
        if_it_works = ", if the next try succeeds" if cause.state is State.FAILING else ""
        return f"{text} Expected by {time(expected_at)}{if_it_works}."

    def _may_read_more(self, about: str | ContentKey) -> bool:
        state = None if isinstance(about, str) else self.board.content_map.by_key.get(about)
        if state is None or state.listed.type is not ContentType.WORKBOOK:
            return False
        return state.lineage is None or bool(state.lineage.problem)

    def _describe(self, cause: Finding, about: str | ContentKey) -> str:
        site = about.site if isinstance(about, ContentKey) else about.partition("/")[0]
        if cause.fault is Fault.LOAD_FAILED:
            return f"loading {self._table(cause)} failed."
        if cause.work is None:
            return self._of_content(cause, about)
        name = self._name(cause.work, site)
        if cause.fault is Fault.RUN_FAILED:
            return f"{name} failed."
        if cause.fault is Fault.NO_SUCCESS:
            return f"{name} has not yet been seen to succeed."
        if cause.fault is Fault.UNKNOWN_LOAD:
            return f"a source of {name} was loaded, and which of its tables are read is not known."
        work = self.board.setup.find(cause.work)
        assert work is not None
        if cause.input:
            return f"{self._load(cause, cause.input, site)}, and {name} {self._doing(work)}."
        age = format_duration(work.load_rule.max_age_s)
        lack = "was due" if cause.fault is Fault.LACKS_FIRING else f"has had no load for {age}"
        return f"{name} {lack}, and {self._doing(work)}."

    def _of_content(self, cause: Finding, about: str | ContentKey) -> str:
        state = self.board.content_map.by_key.get(cause.content) if cause.content else None
        if cause.fault is Fault.NO_LINEAGE:
            problem = (state and state.lineage and state.lineage.problem) or _UNREAD
            return f"Slotwise cannot tell where all its data comes from. {problem}"
        if cause.content == about:
            return "no task refreshes its extract."
        name = state.listed.name if state and self.sees_content(state) else HIDDEN_CONTENT
        return f"it reads {name}, whose extract no task refreshes."

    def _load(self, cause: Finding, loaded: Input, site: str) -> str:
        if loaded.tables:
            return f"{self._table(cause)} was loaded"
        last = max(loaded.tasks, key=lambda it: self.board.task_state(it).loads.output.load_id)
        return f"{self._name(last, site)} brought new data"

    def _table(self, cause: Finding) -> str:
        """A table is named to those who may see what reads it."""
        work = self.board.setup.find(cause.work or "")
        is_shown = work is None or cause.input in named_inputs(self.board, work, self._sees)
        return cause.input.name if cause.input and is_shown else HIDDEN_TABLE

    def _name(self, name: str, site: str) -> str:
        return name.removeprefix(f"{site}/") if self._sees(name) else HIDDEN_WORK

    def _sees(self, name: str) -> bool:
        ref = ref_of(self.board, name)
        return ref is not None and self.reader.sees(ref)

    def _doing(self, work: Task | Chain) -> str:
        """What it is doing or waiting for, as the rest of a sentence."""
        board, drivers = self.board, drivers_of(self.board, work)
        if run := board.unstarted_run(work.name):
            return self._waiting(run)
        if board.is_live(work.name):
            return "is running"
        if board.is_slowed(work.name):
            is_stopped = next_allowed_at(board, work.name) == NEVER
            pace = "no longer runs by itself" if is_stopped else "runs less often"
            return f"{pace}, since nobody uses its content"
        if any(it.name in board.chain_runs for it in drivers):
            return "waits for its turn in a chain"
        if theirs := [
            it for it in drivers if is_on(board, it) and board.setup.is_left_to_tableau(it)
        ]:
            if any(it.origin for it in theirs):
                return "waits for Tableau, which still runs it"
            return "does not run here, since its environment is only watched"
        if board.switch.off or board.setup.turned_off(work):
            return _WAITS[Reason.SWITCHED_OFF]
        if any(board.setup.schedule_of(it.name) for it in drivers):
            return "waits for its next firing"
        for ready in filter(None, (readiness_of(board, it.name) for it in drivers)):
            if ready.is_on:
                return _with_no_run(ready)
        return "is disabled" if work.schedule or not work.enabled else "runs only when asked"

    def _waiting(self, run: Run) -> str:
        if run.waits_for_data:
            ready = readiness_of_run(self.board, run)
            wait = ready.own_wait(run) if ready else None
            return _DATA_WAITS[wait.kind] if wait else "waits for work upstream"
        if run.name in self.board.active:
            return "is running"
        if run.status in WAITING and not run.progress:
            return _WAITS.get(blocker_of(self.board, run).reason, "is queued")
        return "is queued"


def _with_no_run(ready: Readiness) -> str:
    if wait := ready.own_wait(None):
        return _DATA_WAITS[wait.kind]
    return "waits for its next load" if ready.state.gave_up_at else _WAITS[Reason.RETRY_WAIT]
