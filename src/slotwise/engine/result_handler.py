"""Reports the results of calls to the core. Any result may be late, or come twice."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from slotwise.core.board import Board
from slotwise.core.lifecycle import attempts, late_starts, loads, outages, surveys
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.jobs import JobStatus
from slotwise.core.model.loads import Reporter
from slotwise.core.model.runs import Run
from slotwise.core.model.status import Status
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.call_planner import CallPlanner
from slotwise.engine.calls import BACKGROUND, RECORDING, Call, CallResult, Verb
from slotwise.engine.load_recorder import LoadRecorder
from slotwise.executors.protocol import (
    Duplicate,
    ExecutorError,
    Refused,
    StoodDown,
    Throttled,
    Unanswered,
    Unreachable,
)
from slotwise.store.runs.outputs import AttemptOutput

SLOW_FAILURE_S = 10.0
PAUSE_PER_SLOW_FAILURE = 3  # times as long as it took
LONGEST_PAUSE_S = 5 * MINUTE

log = logging.getLogger(__name__)


class ResultHandler:
    def __init__(self, board: Board, planner: CallPlanner, load_recorder: LoadRecorder) -> None:
        self._load_recorder = load_recorder
        self._board = board
        self._planner = planner
        self._outputs: list[AttemptOutput] = []
        self._released: set[str] = set()  # attempts whose runs ended before their starts' replies
        self._stops: list[Call] = []
        self._loaded_at = board.now
        self._heard_at: dict[str, Instant] = defaultdict(lambda: self._loaded_at)  # by environment

    def handle(self, result: CallResult) -> None:
        call = result.call
        if call and call.verb in BACKGROUND:
            return
        if call and call.verb is Verb.FIND and call.asked_at < self._loaded_at:
            return  # the clock has jumped since, so it searched among jobs of the wrong time
        after_gap = call is not None and self._planner.is_first_survey(call)
        if call:
            self._planner.answered(call, result.report.sites)
        self.apply_statuses(result.report.statuses)
        queue = call and self._board.queues.get(call.environment)
        if not call or not queue:
            return
        if result.outage:
            self._found_down(queue, call, result.outage)
            if call.verb is Verb.START:
                self._start_met_outage(call, result.error)
            return
        if not result.error:
            self._heard_at[call.environment] = self._board.now
        if queue.environment.pace.survey_every_s is not None:
            self._update_external_jobs(queue, call, result, after_gap=after_gap)
        if call.verb is Verb.FIND:
            self._update_late_start(queue, call, result)
        if call.verb is Verb.PROBE:
            self._found_up(queue)
        elif result.error and call.verb is Verb.START:
            self._start_failed(queue, call, result.error)
        elif call.verb is Verb.START:
            self._stop_if_released(call, result.report.statuses[0])
        elif result.error and call.verb not in (Verb.CONSULT, *RECORDING):
            self._call_failed(call, result.error)
        elif call.verb is Verb.FIND and not result.report.statuses:
            self._not_found(call)

    def apply_statuses(self, statuses: Iterable[JobStatus]) -> None:
        for status in statuses:
            if run := self._board.by_attempt.get(status.attempt_id):
                if status.output:
                    output = AttemptOutput(run.id, run.site, status.attempt_id, status.output, True)
                    self._outputs.append(output)
                if status.report:
                    reporter = Reporter(task=run.name, run_id=run.id)
                    self._load_recorder.record(status.report, reporter)
                if status.report or status.report_problem:
                    loads.note_unread(self._board, run, status.report_problem)
                attempts.observe(self._board, run, status)

    def never_started(self, attempt_id: str) -> None:
        if run := self._starting(attempt_id):
            attempts.start_did_nothing(self._board, run)

    def take_outputs(self) -> list[AttemptOutput]:
        outputs, self._outputs = self._outputs, []
        return outputs

    def note_release(self, run: Run) -> None:
        """Note a run that was released before its start's reply, to stop its job on that reply."""
        if run.attempt and run.attempt.job_id is None:
            self._released.add(run.attempt.id)

    def take_stops(self) -> list[Call]:
        stops, self._stops = self._stops, []
        return stops

    def _stop_if_released(self, start: Call, job: JobStatus) -> None:
        if job.attempt_id in self._released:
            self._released.remove(job.attempt_id)
            attempt = replace(start.attempts[0], job_id=job.job_id, handle=job.handle)
            self._stops.append(replace(start, verb=Verb.CANCEL, attempts=(attempt,)))

    def _update_external_jobs(
        self, queue: EnvironmentQueue, call: Call, result: CallResult, *, after_gap: bool
    ) -> None:
        report = result.report
        for site, jobs in report.unfinished.items():
            surveys.update_site(self._board, queue, site, jobs, after_gap=after_gap)
        if (
            call.verb in (Verb.POLL, Verb.SURVEY)
            and call.site
            and call.site not in report.unfinished
        ):
            surveys.mark_unreadable(self._board, queue, call.site, str(result.error or ""))

    def _update_late_start(self, queue: EnvironmentQueue, call: Call, result: CallResult) -> None:
        start = self._board.environment_state(call.environment).given_up.get(call.attempts[0].id)
        if start and result.error:
            late_starts.mark_unreadable(self._board, queue, start)
        elif start:
            late_starts.observe(self._board, queue, start, next(iter(result.report.statuses), None))

    def _start_met_outage(self, call: Call, error: ExecutorError | None) -> None:
        run = self._starting(call.attempts[0].id)
        if run and isinstance(error, Unanswered):
            self._planner.follow([run])  # it is searched for once the environment answers
        elif run:
            attempts.start_did_nothing(self._board, run)

    def _start_failed(self, queue: EnvironmentQueue, call: Call, error: ExecutorError) -> None:
        board, attempt = self._board, call.attempts[0]
        if isinstance(error, Throttled):
            outages.throttle(board, queue, attempt.site, error.wait_s)
        run = self._starting(attempt.id)
        if run is None:
            return
        if isinstance(error, Throttled):
            attempts.start_did_nothing(board, run)
        elif isinstance(error, Unreachable):
            attempts.start_not_sent(board, run, str(error))
        elif isinstance(error, Duplicate):
            attempts.follow_duplicate(board, run, error.job, error.same_work)
        elif isinstance(error, StoodDown):
            attempts.stand_down(board, run, str(error))
        elif isinstance(error, Refused):
            attempts.start_refused(board, run, str(error))
        else:
            attempts.start_unanswered(board, run, str(error))

    def _call_failed(self, call: Call, error: ExecutorError) -> None:
        """Handle a call that failed while its environment is up. That fails no job."""
        took_s = self._board.now - call.asked_at
        if isinstance(error, Throttled):
            self._planner.postpone(call, error.wait_s)
        elif isinstance(error, Refused) and call.verb is Verb.SURVEY:
            self._planner.postpone(call, LONGEST_PAUSE_S)
        elif took_s >= SLOW_FAILURE_S:  # other sites' calls wait behind it
            self._planner.postpone(call, min(PAUSE_PER_SLOW_FAILURE * took_s, LONGEST_PAUSE_S))
        if call.verb in (Verb.POLL, Verb.FIND):
            for attempt in call.attempts:
                if run := self._board.by_attempt.get(attempt.id):
                    attempts.mark_unconfirmed(self._board, run, str(error))
        elif call.verb is Verb.CANCEL:
            log.warning("Run %s could not be stopped yet: %s", call.attempts[0].run_id, error)

    def _not_found(self, call: Call) -> None:
        run = self._starting(call.attempts[0].id)
        if run and self._planner.proves_no_job(call):
            attempts.job_not_found(self._board, run)
        elif run:
            cause = run.detail or "The reply to its start was lost, and no job has shown yet."
            attempts.mark_unconfirmed(self._board, run, cause)

    def _found_up(self, queue: EnvironmentQueue) -> None:
        if self._board.environment_state(queue.environment.name).down_since is not None:
            log.info("%s answers again", queue.environment.name)
        outages.mark_up(self._board, queue)

    def _found_down(self, queue: EnvironmentQueue, call: Call, outage: ExecutorError) -> None:
        """Record an outage, dated from when the first unanswered call was made."""
        name = queue.environment.name
        if self._board.environment_state(name).down_since is None:
            log.warning("%s is unreachable: %s", name, outage)
        since = min(max(call.asked_at, self._heard_at[name]), self._board.now)
        outages.mark_down(self._board, queue, str(outage), since)
        self._planner.probe(name)

    def _starting(self, attempt_id: str) -> Run | None:
        run = self._board.by_attempt.get(attempt_id)
        return run if run and run.status is Status.STARTING else None
