"""Asks which content a running external job is on, where that may take a place in a source.

The job list gives a title at most, and titles repeat across projects.
"""

from collections import defaultdict

from slotwise.core.board import Board
from slotwise.core.lifecycle import surveys
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.core.model.jobs import RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.calls import Call, CallResult, Verb
from slotwise.engine.turns import Turns
from slotwise.executors.protocol import Throttled

POLLS_PER_TURN = 3  # which keeps Cloud within its job queries for a day
RETRY_S = MINUTE


class JobIdentifier:
    def __init__(self, board: Board) -> None:
        self._board = board
        # A slow call earns no extra rest, since runs may be waiting because of a title alone.
        self._turns = Turns(board, _turn_s, longest_rest_s=0.0)
        # By environment and job: when it may be asked about again.
        self._not_before: defaultdict[str, dict[str, Instant]] = defaultdict(dict)
        self._throttled_until: dict[tuple[str, str | None], Instant] = {}  # by site

    def next_at(self) -> Instant:
        return self._turns.next_at()

    def calls(self) -> list[Call]:
        return self._turns.calls(self._next_call)

    def handle(self, result: CallResult) -> None:
        if (call := result.call) is None:
            return
        if call.verb is Verb.IDENTIFY:
            if queue := self._turns.answered(call):
                self._answered(queue, call, result)
        elif self._board.setup.sources and any(result.report.unfinished.values()):
            queue = self._board.queues.get(call.environment)
            if queue and not self._turns.has_turn(call.environment):
                self._turns.plan(queue)

    def _next_call(self, queue: EnvironmentQueue) -> Call | None:
        board, name = self._board, queue.environment.name
        by_site = board.environment_state(name).outside_jobs
        jobs = [(site, job) for site, of_site in by_site.items() for job in of_site]
        known = self._not_before[name]
        asked = self._not_before[name] = {it.id: known[it.id] for _, it in jobs if it.id in known}
        for site, job in sorted(jobs, key=lambda each: each[1].id in asked):
            at = max(asked.get(job.id, -NEVER), self._throttled_until.get((name, site), -NEVER))
            if at <= board.now and self._matters(name, site, job):
                return Call(Verb.IDENTIFY, name, board.now, site, jobs=(job,))
        return None

    def _matters(self, environment: str, site: str, job: RemoteJob) -> bool:
        if job.content_id or job.began_at is None or job.kind not in (Kind.EXTRACT, Kind.FLOW):
            return False
        board = self._board
        limited = {it.name for it in board.setup.sources.values() if it.concurrent is not None}
        if job.has_title:
            limited &= board.source_map.of_job(environment, site, job)
        return bool(limited)

    def _answered(self, queue: EnvironmentQueue, call: Call, result: CallResult) -> None:
        name, job_id, now = call.environment, call.jobs[0].id, self._board.now
        self._not_before[name][job_id] = now + RETRY_S if result.error else NEVER
        if isinstance(result.error, Throttled):
            self._throttled_until[name, call.site] = now + result.error.wait_s
        elif result.answer:
            surveys.note_content(self._board, queue, job_id, result.answer)


def _turn_s(queue: EnvironmentQueue) -> float:
    return POLLS_PER_TURN * queue.environment.pace.poll_every_s
