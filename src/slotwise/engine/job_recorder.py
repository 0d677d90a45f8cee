"""Records the external jobs that have ended, and has them teach the tasks whose work they did.

Each site's list is read on from a stored mark, so a gap in the readings loses nothing.
"""

import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from weakref import WeakKeyDictionary

from slotwise.core import cutovers
from slotwise.core.board import Board
from slotwise.core.lifecycle import ended_jobs
from slotwise.core.model.clock import DAY, MINUTE, NEVER, Instant
from slotwise.core.model.jobs import JobOutcome, JobState
from slotwise.core.model.setup import Kind, Task
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.call_planner import CallPlanner
from slotwise.engine.calls import RECORDING, Call, CallResult, Verb
from slotwise.engine.turns import Turns
from slotwise.executors.protocol import EndedListing, ExecutorError, JobMatch, Throttled
from slotwise.store import ended_jobs as stored_jobs
from slotwise.store.db.database import Database

POLLS_PER_TURN = 2
POLLS_AFTER_FAILURE = 60
LONGEST_PAUSE_S = 15 * MINUTE
MAX_UNMATCHED = 5000  # for each site; beyond that, the oldest teach nothing
MATCHED_TOGETHER = 200
TRIES_TO_MATCH = 3

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Site:
    """How far one site's list has been read."""

    read_until: Instant
    due_at: Instant
    is_behind: bool = False
    short_since: Instant | None = None  # where the first list that came short began
    reread_at: Instant = NEVER
    paused_until: Instant = -NEVER
    failed: Verb | None = None  # the kind of call that has been failing, which the log has said
    failed_matches: int = 0  # of the first unmatched job
    aliases: tuple[str, ...] = ()
    unmatched: deque[JobOutcome] = field(default_factory=lambda: deque(maxlen=MAX_UNMATCHED))

    def next_since(self, now: Instant) -> Instant:
        """Where the next list begins. Now and then, that is back where one came short."""
        if self.short_since is not None and now >= self.reread_at and not self.is_behind:
            self.read_until, self.short_since = self.short_since, None
        self.read_until = min(max(self.read_until, now - ended_jobs.LOOK_BACK_S), now)
        return self.read_until

    def came_short(self, now: Instant) -> None:
        """Some lists always count more rows than they have, so the tries grow further apart."""
        if self.short_since is None:
            self.short_since = self.read_until
            self.reread_at = now + min(now - self.read_until, DAY)


class JobRecorder:
    def __init__(self, database: Database, board: Board, planner: CallPlanner) -> None:
        self._database = database
        self._board = board
        self._planner = planner
        # By queue, so that an environment that is deleted and made again begins afresh.
        self._sites: WeakKeyDictionary[EnvironmentQueue, dict[str, _Site]] = WeakKeyDictionary()
        self._turns = Turns(board, _turn_s)
        self._asked_about: dict[str, _Site] = {}  # by environment
        for queue in board.queues.values():  # an earlier version claimed none
            attempts = (run.attempt for run in queue.running.values())
            ended_jobs.claim(board, queue, (it.job_id for it in attempts if it and not it.follows))

    def next_at(self) -> Instant:
        return self._turns.next_at()

    def calls(self) -> list[Call]:
        return self._turns.calls(self._next_call)

    def handle(self, result: CallResult) -> None:
        if (call := result.call) is None:
            return
        name, queue = call.environment, self._board.queues.get(call.environment)
        if call.verb in RECORDING:
            if queue := self._turns.answered(call):
                state = self._asked_about.pop(name)
                if self._sites.get(queue, {}).get(call.site or "") is state:
                    self._answered(queue, state, call, result)
        elif queue and call.verb in (Verb.START, Verb.FIND):
            ended_jobs.claim(self._board, queue, (it.job_id for it in result.report.statuses))
        elif queue and call.site and call.verb in (Verb.POLL, Verb.SURVEY):
            self._surveyed(queue, call.site, call.asked_at, call.site in result.report.unfinished)

    def _surveyed(self, queue: EnvironmentQueue, site: str, at: Instant, is_listed: bool) -> None:
        """Begin a site's record at its first survey. It is read once its jobs can be listed."""
        board, name = self._board, queue.environment.name
        marks = board.environment_state(name).recorded_until
        sites = self._sites.setdefault(queue, {})
        is_new = site not in sites or site not in marks
        if is_new and site not in self._planner.surveyed_sites(name):
            return
        if is_first := site not in marks:  # it may have gone unnoticed while other lists failed
            ended_jobs.move_mark(board, name, site, min([at, *marks.values()]))
        if not is_listed:
            return
        if is_new:
            mark = board.environment_state(name).recorded_until[site]
            sites[site] = _Site(mark, board.now + (self._interval_s(queue) if is_first else 0.0))
        if is_new or not self._turns.has_turn(name):
            self._turns.plan(queue)

    def _next_call(self, queue: EnvironmentQueue) -> Call | None:
        """Choose the call for this turn. With none, set the time of the next turn, if known."""
        board, now, name = self._board, self._board.now, queue.environment.name
        known, surveyed = self._sites.get(queue, {}), self._planner.surveyed_sites(name)
        sites = self._sites[queue] = {site: it for site, it in known.items() if site in surveyed}
        if not sites:
            return None
        at, site = min((max(it.due_at, it.paused_until), site) for site, it in sites.items())
        if at <= now:
            self._asked_about[name] = sites[site]
            return Call(Verb.LIST_ENDED, name, now, site, since=sites[site].next_since(now))
        for site, state in sites.items():
            if state.unmatched and state.paused_until <= now:
                on_site = (it for it in board.setup.tasks.values() if it.site in state.aliases)
                if tasks := tuple(it for it in on_site if it.environment == name):
                    jobs = tuple(it.job for it in islice(state.unmatched, MATCHED_TOGETHER))
                    self._asked_about[name] = state
                    return Call(Verb.MATCH, name, now, site, jobs=jobs, tasks=tasks)
                state.unmatched.clear()
        self._turns.plan(queue, at)
        return None

    def _answered(
        self, queue: EnvironmentQueue, state: _Site, call: Call, result: CallResult
    ) -> None:
        if result.error:
            if not result.outage:
                self._failed(queue, state, call, result.error)
            return
        if state.failed is call.verb:
            state.failed = None
        if call.verb is Verb.LIST_ENDED:
            self._record(queue, call.site or "", state, result.answer)
        elif not self._were_edited(call.tasks, result.answer):  # or the jobs are matched again
            self._teach(queue, state, result.answer)

    def _failed(
        self, queue: EnvironmentQueue, state: _Site, call: Call, error: ExecutorError
    ) -> None:
        pause_s = min(POLLS_AFTER_FAILURE * queue.environment.pace.poll_every_s, LONGEST_PAUSE_S)
        if isinstance(error, Throttled):
            pause_s = error.wait_s
        elif call.verb is Verb.MATCH:
            state.failed_matches = (state.failed_matches + 1) % TRIES_TO_MATCH
            if not state.failed_matches:
                state.unmatched.popleft()  # so that one bad job holds up no other for long
        state.paused_until = self._board.now + pause_s
        if state.failed is not call.verb:
            state.failed = call.verb
            where = f"{call.site} in {call.environment}"
            log.warning("The ended jobs of %s cannot be read for now: %s", where, error)

    def _record(
        self, queue: EnvironmentQueue, site: str, state: _Site, listing: EndedListing
    ) -> None:
        board, name = self._board, queue.environment.name
        undecided_from = ended_jobs.undecided_from(board, queue, listing.sites)
        decided = [it for it in listing.outcomes if it.job.created_at < undecided_from]
        new = sorted(self._not_yet_known(name, decided), key=lambda it: it.ended_at)
        ended_jobs.record(board, name, listing.sites[0], new)
        state.aliases = listing.sites
        state.unmatched += filter(_can_teach, new)
        if not listing.is_whole:
            state.came_short(board.now)
        state.read_until = max(state.read_until, min(listing.until, undecided_from))
        state.is_behind = listing.has_more and listing.until <= undecided_from
        state.due_at = board.now + (0.0 if state.is_behind else self._interval_s(queue))
        ended_jobs.move_mark(board, name, site, state.short_since or state.read_until)

    def _not_yet_known(self, environment: str, outcomes: list[JobOutcome]) -> list[JobOutcome]:
        """Leave out our own jobs, and those whose results are recorded."""
        if not outcomes:
            return []
        changes, ids = self._board.changes, [it.job.id for it in outcomes]
        with self._database.read() as connection:
            known = stored_jobs.own_among(connection, environment, ids)
            known |= stored_jobs.settled_among(connection, environment, ids)
        known |= {it.job_id for it in changes.own_jobs if it.environment == environment}
        return [it for it in outcomes if it.job.id not in known]

    def _were_edited(self, asked_about: Iterable[Task], matches: list[JobMatch]) -> bool:
        """Whether a task that was matched has changed since, and so may do other work now."""
        matched, tasks = {name for it in matches for name in it.names}, self._board.setup.tasks
        return any(tasks.get(it.name) != it for it in asked_about if it.name in matched)

    def _teach(self, queue: EnvironmentQueue, state: _Site, matches: list[JobMatch]) -> None:
        """`matches` has the tasks for each of the first unmatched jobs."""
        if untaught := {name for it in matches for name in it.names} - queue.estimates.known.keys():
            # What an import read goes first, since only a task that has learnt nothing is seeded.
            with self._database.read() as connection:
                cutovers.seed_estimates(self._board, stored_jobs.seeds_of(connection, untaught))
        for match in matches:
            outcome, state.failed_matches = state.unmatched.popleft(), 0
            if match.has_failed:
                outcome = replace(outcome, result=JobState.FAILED)
            for name in match.names:
                ended_jobs.teach(self._board, queue, name, outcome)

    def _interval_s(self, queue: EnvironmentQueue) -> float:
        """The time between a site's lists. It leaves half of the turns for matching."""
        sites = len(self._sites[queue])
        return max(queue.environment.pace.survey_every_s or 0.0, 2 * sites * _turn_s(queue))


def _turn_s(queue: EnvironmentQueue) -> float:
    return POLLS_PER_TURN * queue.environment.pace.poll_every_s


def _can_teach(outcome: JobOutcome) -> bool:
    has_result = outcome.result in (JobState.SUCCEEDED, JobState.FAILED)
    return has_result and outcome.job.kind in (Kind.EXTRACT, Kind.FLOW)
