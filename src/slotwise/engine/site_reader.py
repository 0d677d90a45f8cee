"""Keeps it known what each Tableau site holds, and how that is used, by reading in the background.

A site has a round each hour. In between, the content that keeps a refresh slowed is counted. What
is due follows from the stored readings, so a new leader repeats only a round that was under way.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from slotwise.core.board import Board
from slotwise.core.lifecycle import content, slowing
from slotwise.core.model.clock import HOUR, NEVER, Instant
from slotwise.core.model.content import ContentKey, Count, ListedContent
from slotwise.core.model.setup import Setup
from slotwise.core.queue.environment_queue import EnvironmentQueue
from slotwise.engine.calls import WHOLE_SITE, Call, CallResult, Verb
from slotwise.engine.content_reader import FIRST_RETRY_S, has_content, reading_turns
from slotwise.engine.site_round import NOT_COUNTED, SiteRound, has_count
from slotwise.executors.protocol import ExecutorError, Throttled

LIST_EVERY_S = HOUR
TRIES = 3  # in a row, before a round goes on without lineage or counts, or checks are given up on
NOT_LISTED = "Tableau did not list the site's content."

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Site:
    round: SiteRound | None = None
    failures: int = 0  # of a round's calls, in a row
    failed_checks: int = 0  # likewise
    paused_until: Instant = -NEVER  # for rounds
    throttled_until: Instant = -NEVER  # for checks too
    to_check: tuple[ListedContent, ...] = ()
    published: set[str] = field(default_factory=set)  # ids; Tableau's index may have lagged

    def end_round(self, counts: Mapping[str, Count | None] | None) -> None:
        assert self.round is not None
        self.round.store(counts)
        self.published = self.round.published
        self.round = None


@dataclass(slots=True)
class _Progress:
    """How far the reading of one environment has come."""

    sites: dict[str, _Site] = field(default_factory=dict)
    check_at: Instant = -NEVER
    asked: tuple[_Site, bool] | None = None  # about which site, and whether as a check
    is_readable: bool = True


class SiteReader:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._turns = reading_turns(board)
        # By queue, so that an environment that is deleted and made again begins afresh.
        self._progress: WeakKeyDictionary[EnvironmentQueue, _Progress] = WeakKeyDictionary()
        self._setup: Setup | None = None

    def next_at(self) -> Instant:
        return self._turns.next_at()

    def calls(self) -> list[Call]:
        self._follow_setup()
        return self._turns.calls(self._next_call)

    def handle(self, result: CallResult) -> None:
        if (call := result.call) is None:
            return
        if call.verb in WHOLE_SITE:
            if (queue := self._turns.answered(call)) and queue in self._progress:
                self._answered(self._progress[queue], call, result)
            return
        queue = self._board.queues.get(call.environment)
        if queue and self._reads_in(queue) and not self._turns.has_turn(call.environment):
            self._turns.plan(queue)  # as after an outage

    def _reads_in(self, queue: EnvironmentQueue) -> bool:
        progress = self._progress.get(queue)
        return progress is not None and progress.is_readable and bool(progress.sites)

    def _follow_setup(self) -> None:
        if self._setup is self._board.setup:
            return
        self._setup = self._board.setup
        wanted = sorted(self._setup.tableau_sites())
        for queue in filter(has_content, self._board.queues.values()):
            progress = self._progress.setdefault(queue, _Progress())
            names = (site for environment, site in wanted if environment == queue.environment.name)
            progress.sites = {it: progress.sites.get(it) or _Site() for it in names}
            if self._reads_in(queue):
                self._turns.plan(queue)

    def _next_call(self, queue: EnvironmentQueue) -> Call | None:
        """Checks and rounds take turns, so that with many sites neither crowds the other out."""
        if not self._reads_in(queue):
            return None
        progress, environment, now = self._progress[queue], queue.environment.name, self._board.now
        waiting = (it for it in progress.sites.values() if it.throttled_until <= now)
        if now >= progress.check_at and not any(it.to_check for it in waiting):
            self._plan_checks(environment, progress)
        at, name = min((self._due_at(environment, it, progress), it) for it in progress.sites)
        has_just_checked = progress.asked is not None and progress.asked[1]
        for each, site in () if at <= now and has_just_checked else progress.sites.items():
            if site.to_check and site.throttled_until <= now:
                items, site.to_check, progress.asked = site.to_check, (), (site, True)
                return Call(Verb.COUNT_USES, environment, now, each, content=items)
        if at > now:
            self._turns.plan(queue, min(at, progress.check_at))
            return None
        site = progress.sites[name]
        progress.asked = site, False
        if site.round is None:
            return Call(Verb.LIST_CONTENT, environment, now, name)
        if batch := site.round.next_batch():
            return Call(Verb.DESCRIBE_CONTENT, environment, now, name, content=batch)
        return Call(Verb.COUNT_USES, environment, now, name, content=site.round.to_count)

    def _plan_checks(self, environment: str, progress: _Progress) -> None:
        progress.check_at = self._board.now + slowing.CHECK_EVERY_S
        by_site = defaultdict(list)
        for state in slowing.content_to_check(self._board):
            if state.key.environment == environment and has_count(state.listed):
                by_site[state.site].append(state.listed)
        for name, site in progress.sites.items():
            site.to_check = tuple(by_site[name])

    def _due_at(self, environment: str, name: str, progress: _Progress) -> Instant:
        site = progress.sites[name]
        listed_at = self._board.environment_state(environment).readings_for(name).listed_at
        due_at = -NEVER
        if site.round is None and listed_at is not None and listed_at <= self._board.now:
            due_at = listed_at + LIST_EVERY_S
        return max(due_at, site.paused_until, site.throttled_until)

    def _answered(self, progress: _Progress, call: Call, result: CallResult) -> None:
        board, name = self._board, call.site or ""
        if progress.asked is None or result.outage:
            return
        site, is_check = progress.asked
        if progress.sites.get(name) is not site:  # its work was deleted meanwhile
            return
        if isinstance(result.error, Throttled):
            site.throttled_until = board.now + result.error.wait_s
            site.to_check = call.content if is_check else site.to_check
        elif result.error:
            self._failed(site, call, result.error, is_check=is_check)
        elif result.answer is None:
            progress.is_readable = False
        elif is_check:
            key = ContentKey(call.environment, name, "")
            counts = {key._replace(id=id): it for id, it in result.answer.items()}
            content.learn_counts(board, counts)
            site.failed_checks = 0
        else:
            site.failures = 0
            if site.round is None:
                site.round = SiteRound(board, call, result.answer, site.published)
            elif call.verb is Verb.DESCRIBE_CONTENT:
                site.round.described(result.answer)
            else:
                site.end_round(result.answer)
        if site.round and not (site.round.to_describe or site.round.to_count):
            site.end_round({})

    def _failed(self, site: _Site, call: Call, error: ExecutorError, *, is_check: bool) -> None:
        if is_check:  # the next is soon due
            self._note_problem(call, NOT_COUNTED, error)
            site.failed_checks += 1
            if site.failed_checks >= TRIES:  # a view would now go unseen
                readings = content.readings_of(self._board, call.environment, call.site or "")
                readings.counted_at = None
            return
        if site.round and call.verb is Verb.DESCRIBE_CONTENT and site.round.ask_for_fewer():
            return
        site.failures += 1
        if site.round is None:
            self._note_problem(call, NOT_LISTED, error)
        elif site.failures >= TRIES:
            site.failures = 0
            log.warning("A reading of the site %s is left incomplete: %s", call.site, error)
            if call.verb is Verb.DESCRIBE_CONTENT:
                site.round.give_up_lineage()
            else:
                site.end_round(None)
            return
        wait_s = min(FIRST_RETRY_S * 2.0 ** min(site.failures - 1, 10), LIST_EVERY_S)
        site.paused_until = self._board.now + wait_s

    def _note_problem(self, call: Call, problem: str, error: ExecutorError) -> None:
        """Tableau's own words may name content, so they go only to the log."""
        last = self._board.environment_state(call.environment).readings_for(call.site or "")
        if last.problem != problem:
            content.readings_of(self._board, call.environment, call.site or "").problem = problem
            log.warning("The content of the site %s cannot be read: %s", call.site, error)
