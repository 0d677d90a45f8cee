"""The calls that a step asks for, and what comes back from making one."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol, runtime_checkable

from slotwise.core.model.clock import Instant
from slotwise.core.model.content import ListedContent
from slotwise.core.model.jobs import JobStatus, RemoteJob
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Task
from slotwise.core.model.state import GivenUpStart
from slotwise.executors.protocol import (
    Attempt,
    ContentExecutor,
    Executor,
    ExecutorError,
    JobReport,
    RecordingExecutor,
    Refused,
    RelayingExecutor,
    SiteExecutor,
    Throttled,
    Unanswered,
    Unreachable,
)

log = logging.getLogger(__name__)


class Verb(Enum):
    START = auto()
    POLL = auto()
    CANCEL = auto()
    FIND = auto()
    FORGET = auto()
    PROBE = auto()
    SURVEY = auto()
    CONSULT = auto()
    LIST_ENDED = auto()
    MATCH = auto()
    READ_CONNECTIONS = auto()
    READ_LINEAGE = auto()
    IDENTIFY = auto()
    LIST_CONTENT = auto()
    DESCRIBE_CONTENT = auto()
    COUNT_USES = auto()


RECORDING = (Verb.LIST_ENDED, Verb.MATCH)  # no run waits for these
WHOLE_SITE = (Verb.LIST_CONTENT, Verb.DESCRIBE_CONTENT, Verb.COUNT_USES)  # these may be long
# These have threads of their own, and their failures say nothing about an outage.
BACKGROUND = (Verb.READ_CONNECTIONS, Verb.READ_LINEAGE, Verb.IDENTIFY, *WHOLE_SITE)


class Question(NamedTuple):
    """A request in the inbox that an executor must answer."""

    request_id: str
    content: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Call:
    verb: Verb
    environment: str
    asked_at: Instant
    site: str | None = None
    attempts: tuple[Attempt, ...] = ()
    ids: frozenset[str] = frozenset()  # jobs that `find` must ignore, or attempts to forget
    question: Question | None = None
    since: Instant = 0.0  # from when to list the jobs that have ended
    jobs: tuple[RemoteJob, ...] = ()  # to identify, or to match with `tasks`
    tasks: tuple[Task, ...] = ()
    content: tuple[ListedContent, ...] = ()  # to describe or to count


@dataclass(frozen=True, slots=True)
class CallResult:
    call: Call | None  # None for news that an executor sent unasked
    report: JobReport
    error: ExecutorError | None = None
    answer: Any = None
    outage: ExecutorError | None = None  # what a probe met; without one, `error` is the call's own


def attempt_of(run: Run) -> Attempt:
    """A copy of the run's attempt, which other threads may read while the run changes."""
    record = run.attempt
    assert record is not None
    return Attempt(
        record.id,
        run.id,
        record.started_as or run.name,
        run.site,
        run.kind,
        record.work,
        record.sent_at,
        record.job_id,
        record.handle,
        record.timeout_s,
        record.content_id,
        record.counterparts,
    )


def given_up_attempt_of(start: GivenUpStart) -> Attempt:
    record, name = start.attempt, start.attempt.started_as or start.name
    return Attempt(
        record.id,
        start.run_id,
        name,
        start.site,
        start.kind,
        record.work,
        record.sent_at,
        content_id=record.content_id,
    )


@runtime_checkable
class BatchStarter(Executor, Protocol):
    """An executor for which several starts cost little more than one."""

    def start_together(
        self, attempts: Sequence[Attempt], may_send: Callable[[], bool]
    ) -> list[JobStatus | ExecutorError]:
        """Give what `start` would return or raise for each. An error that is raised is for all."""


def make_call(call: Call, executor: Executor, may_send: Callable[[], bool]) -> CallResult:
    result = _try(call, executor, may_send)
    if call.verb in BACKGROUND:
        return result
    return _probe_if_unanswered([result], executor, may_send)[0]


def start_together(
    starts: Sequence[Call], executor: BatchStarter, may_send: Callable[[], bool]
) -> list[CallResult]:
    try:
        outcomes = executor.start_together([call.attempts[0] for call in starts], may_send)
    except Exception as error:
        results = [_failure(call, error) for call in starts]
    else:
        results = [
            CallResult(call, JobReport([it])) if isinstance(it, JobStatus) else _failure(call, it)
            for call, it in zip(starts, outcomes, strict=True)
        ]
    return _probe_if_unanswered(results, executor, may_send)


def skipped_in_outage(call: Call, outage: ExecutorError) -> CallResult:
    return CallResult(call, JobReport(), Unreachable(str(outage)), outage=outage)


def _try(call: Call, executor: Executor, may_send: Callable[[], bool]) -> CallResult:
    may_have_acted = call.verb is not Verb.START

    def about_to_send() -> bool:
        nonlocal may_have_acted
        may_have_acted = True
        return may_send()

    try:
        if call.question:
            return CallResult(call, JobReport(), answer=_relay(call, call.question, executor))
        if call.verb in RECORDING:
            return CallResult(call, JobReport(), answer=_read_record(call, executor))
        if call.verb in WHOLE_SITE:
            return CallResult(call, JobReport(), answer=_read_site(call, executor))
        if call.verb in BACKGROUND:
            return CallResult(call, JobReport(), answer=_read_content(call, executor))
        return CallResult(call, _make(call, executor, about_to_send) or JobReport())
    except Exception as error:
        return _failure(call, error, Unanswered if may_have_acted else Refused)


def _probe_if_unanswered(
    results: list[CallResult], executor: Executor, may_send: Callable[[], bool]
) -> list[CallResult]:
    """Probe the environment if a call got no answer, since only a probe decides an outage.

    The probe is made at once, before the next call can wait out a timeout too.
    """
    call, error = results[0].call, results[0].error
    assert call is not None
    if call.verb is not Verb.PROBE:
        # A former leader's probe could sign in, and so end its successor's session.
        if not any(map(_got_no_answer, results)) or not may_send():
            return results
        error = _try(Call(Verb.PROBE, call.environment, call.asked_at), executor, may_send).error
    if error is None or isinstance(error, Throttled):
        return results
    return [replace(result, outage=error) if result.error else result for result in results]


def _got_no_answer(result: CallResult) -> bool:
    return isinstance(result.error, Unreachable | Unanswered)


def _failure(
    call: Call, error: Exception, own_fault: type[ExecutorError] = Unanswered
) -> CallResult:
    if isinstance(error, ExecutorError):
        return CallResult(call, JobReport(), error)
    # A fault in an executor must not stall other work.
    log.error("A %s call to %s broke", call.verb.name.lower(), call.environment, exc_info=error)
    cause = f"Slotwise met a fault of its own ({type(error).__name__}); see the server's log."
    return CallResult(call, JobReport(), own_fault(cause))


def _relay(call: Call, question: Question, executor: Executor) -> Any:
    if not isinstance(executor, RelayingExecutor):
        raise Refused(f"{call.environment} is not a Tableau environment.")
    return executor.relay_request(call.site or "", question.content)


def _read_record(call: Call, executor: Executor) -> Any:
    if not isinstance(executor, RecordingExecutor):
        raise Refused(f"{call.environment} does not list the jobs that have ended.")
    if call.verb is Verb.MATCH:
        return executor.match(call.site or "", call.jobs, call.tasks)
    return executor.list_ended(call.site or "", call.since)


def _read_content(call: Call, executor: Executor) -> Any:
    if not isinstance(executor, ContentExecutor):
        raise Refused(f"{call.environment} does not describe its content.")
    if call.verb is Verb.IDENTIFY:
        return executor.identify(call.site or "", call.jobs[0].id)
    if call.verb is Verb.READ_LINEAGE:
        return executor.read_lineage(call.site or "", call.tasks)
    return executor.read_connections(call.tasks[0])


def _read_site(call: Call, executor: Executor) -> Any:
    """None if the executor cannot tell of a site's content."""
    if not isinstance(executor, SiteExecutor):
        return None
    if call.verb is Verb.LIST_CONTENT:
        return executor.list_content(call.site or "")
    if call.verb is Verb.DESCRIBE_CONTENT:
        return executor.describe_content(call.site or "", call.content)
    return executor.count_uses(call.site or "", call.content)


def _make(call: Call, executor: Executor, may_send: Callable[[], bool]) -> JobReport | None:
    match call.verb:
        case Verb.START:
            return JobReport([executor.start(call.attempts[0], may_send)])
        case Verb.POLL:
            return executor.poll(call.attempts)
        case Verb.FIND:
            found = executor.find(call.attempts[0], call.ids)
            return JobReport([found] if found else [])
        case Verb.SURVEY:
            assert call.site is not None
            return executor.survey(call.site)
        case Verb.CANCEL:
            executor.cancel(call.attempts[0])
        case Verb.FORGET:
            executor.forget(sorted(call.ids))
        case Verb.PROBE:
            executor.probe()
    return None
