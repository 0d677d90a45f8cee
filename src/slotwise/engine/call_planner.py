"""Decides which calls to make to the environments, and when.

The plan is derived from the live runs, so none of it is stored. An attempt is committed as
`starting` before its start is sent. If the reply is lost, or the leader dies first, `find` is
called until it sees the job.

A `find` that sees no job proves nothing while a start could still be on its way. Once that time is
past, the start is given up on. `find` is still called for a while, less and less often, in case the
start arrives after all.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from slotwise.core.board import Board
from slotwise.core.lifecycle import surveys
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.state import GivenUpStart
from slotwise.core.model.status import ACTIVE, Status
from slotwise.core.queue.timers import Timers
from slotwise.engine.calls import RECORDING, Call, Verb, attempt_of, given_up_attempt_of
from slotwise.engine.survey_planner import SurveyPlanner
from slotwise.store.cluster.lease import TERM_S

FIND_EVERY_S = 5.0
LONGEST_FIND_DELAY_S = MINUTE  # for a start that was given up on
CANCEL_EVERY_S = 10.0
FORGET_EVERY_S = 1.0
FIRST_PROBE_DELAY_S = 1.0
LONGEST_PROBE_DELAY_S = 15.0


class CallKey(NamedTuple):
    """Identifies a repeated call, such as one site's poll. Only one is under way at a time."""

    verb: Verb
    environment: str
    about: str | None = None  # a site for polls; an attempt for finds and cancels


@dataclass(slots=True)
class _Tracked:
    attempt_id: str
    poll: CallKey
    start_is_out: bool
    may_arrive_until: Instant = NEVER
    searched_at: Instant | None = None  # when this leader last searched for its job
    stop_is_known: bool = False


class CallPlanner:
    def __init__(self, board: Board, keeper: str) -> None:
        self._board = board
        self._keeper = keeper
        self._tracked: dict[int, _Tracked] = {}
        self._polled: dict[CallKey, dict[int, Run]] = {}
        self._to_forget: dict[str, set[str]] = {}
        self._probe_delays: dict[str, tuple[float, Instant]] = {}  # the last delay, and when
        self._timers: Timers[CallKey] = Timers()
        self._out: set[CallKey] = set()
        self._ready: list[Call] = []
        self._survey_planners: dict[str, SurveyPlanner] = {}  # by shared environment
        self.elsewhere: dict[int, Run] = {}  # at work on other nodes, which report on them
        self.sites: dict[str, frozenset[str]] = {}  # by environment: those with tasks there

    @property
    def starts_out(self) -> set[int]:
        """The ids of the runs whose starts are under way."""
        return {run_id for run_id, tracked in self._tracked.items() if tracked.start_is_out}

    def on_setup_changed(self) -> None:
        setup = self._board.setup
        sites: dict[str, set[str]] = {name: set() for name in setup.environments}
        for task in setup.tasks.values():
            sites[task.environment].add(task.site)
        self.sites = {name: frozenset(each) for name, each in sites.items()}
        former, self._survey_planners = self._survey_planners, {}
        for name, environment in setup.environments.items():
            if self._is_down(name):
                self.probe(name)
            for attempt_id in self._board.environment_state(name).given_up:
                self._plan(CallKey(Verb.FIND, name, attempt_id))
            if environment.pace.survey_every_s is not None:
                self._survey_planners[name] = former.get(name) or SurveyPlanner(self._board, name)
                self._survey_planners[name].set_sites(self.sites[name])

    def start(self, run: Run) -> None:
        self._untrack(run)
        tracked = self._track(run, start_is_out=True)
        self._ready.append(self._call(Verb.START, tracked.poll.environment, run.site, [run]))

    def follow(self, runs: Iterable[Run], starts_out: Collection[int] = ()) -> None:
        """Plan or drop the calls for runs that have changed."""
        for run in runs:
            attempt = run.attempt if run.status in ACTIVE else None
            tracked = self._tracked.get(run.id)
            if tracked and (attempt is None or attempt.id != tracked.attempt_id):
                self._untrack(run)
                tracked = None
            if attempt is None:
                self.elsewhere.pop(run.id, None)
            elif attempt.keeper not in (None, self._keeper):
                self.elsewhere[run.id] = run
            else:
                self._plan_calls(
                    run, tracked or self._track(run, start_is_out=run.id in starts_out)
                )

    def answered(self, call: Call, sites_without_tasks: Collection[str] | None) -> None:
        """Note that a call is back, and set the time of the next one."""
        if call.verb is Verb.START:
            self._start_answered(call)
        if call.verb in (Verb.START, Verb.CONSULT, *RECORDING):
            return
        planner = self._survey_planners.get(call.environment)
        if planner and call.site and call.verb in (Verb.POLL, Verb.SURVEY):
            planner.answered(call.site, sites_without_tasks)
        key = _key_of(call)
        self._out.discard(key)
        if key.environment in self._board.queues:
            self._plan_next(key)

    def surveyed_sites(self, environment: str) -> Collection[str]:
        planner = self._survey_planners.get(environment)
        return planner.sites() if planner else ()

    def is_first_survey(self, call: Call) -> bool:
        """Whether this call is the first to list its site's jobs since a restart or an outage."""
        planner = self._survey_planners.get(call.environment)
        return planner is not None and not planner.has_seen(call.site or "")

    def proves_no_job(self, call: Call) -> bool:
        """Whether this `find` was late enough to prove that the start made no job."""
        tracked = self._tracked.get(call.attempts[0].run_id)
        return (
            tracked is not None and tracked.may_arrive_until <= call.asked_at == tracked.searched_at
        )

    def probe(self, environment: str) -> None:
        """Plan a probe of the environment. The delay doubles while probes keep being needed."""
        key = CallKey(Verb.PROBE, environment)
        if key not in self._out and key not in self._timers:
            last_s, at = self._probe_delays.get(environment, (0.0, -NEVER))
            doubled_s = 2 * last_s if self._board.now - at < 2 * MINUTE else 0.0
            delay_s = min(max(doubled_s, FIRST_PROBE_DELAY_S), LONGEST_PROBE_DELAY_S)
            self._probe_delays[environment] = (delay_s, self._board.now)
            self._timers.set(key, self._board.now + delay_s)

    def postpone(self, call: Call, wait_s: float) -> None:
        if call.verb is not Verb.SURVEY:
            self._timers.set(_key_of(call), self._board.now + wait_s)
        elif call.site and (planner := self._survey_planners.get(call.environment)):
            planner.postpone(call.site, wait_s)

    def next_at(self) -> Instant:
        return min(
            [self._timers.next_at(), *(each.next_at for each in self._survey_planners.values())]
        )

    def calls(self) -> list[Call]:
        calls, self._ready = self._ready, []
        for key in self._timers.due(self._board.now):
            if key.environment in self._board.queues and (call := self._call_for(key)):
                self._out.add(key)
                calls.append(call)
        for name, planner in self._survey_planners.items():
            polled = {key.about for key in self._polled if key.environment == name}
            calls += [self._call(Verb.SURVEY, name, site) for site in planner.due(polled)]
        return calls

    def _call_for(self, key: CallKey) -> Call | None:
        verb, name, about = key
        queue = self._board.queues[name]
        if verb is Verb.FORGET:
            ids = frozenset(self._to_forget.pop(name, ()))
            return self._call(verb, name, ids=ids) if ids else None
        if verb is Verb.PROBE:
            return self._call(verb, name) if queue.environment.enabled or queue.running else None
        if self._is_down(name):  # only the probe is made during an outage
            if self._is_wanted(key):
                self._timers.set(key, self._board.now + FIND_EVERY_S)
            return None
        if not self._is_wanted(key):
            return None
        if verb is Verb.POLL:
            return self._call(verb, name, about, self._polled[key].values())
        if start := self._given_up(key):
            searched, claimed = (given_up_attempt_of(start),), frozenset(start.other_jobs)
            return Call(verb, name, self._board.now, start.site, searched, claimed)
        run = self._board.by_attempt[about or ""]
        if verb is Verb.CANCEL:
            return self._call(verb, name, run.site, [run])
        self._tracked[run.id].searched_at = self._board.now
        return self._call(verb, name, run.site, [run], surveys.own_job_ids(queue))

    def _given_up(self, key: CallKey) -> GivenUpStart | None:
        given_up = self._board.environment_state(key.environment).given_up
        return given_up.get(key.about or "") if key.verb is Verb.FIND else None

    def _is_wanted(self, key: CallKey) -> bool:
        verb, _, about = key
        if verb is Verb.POLL:
            return key in self._polled
        if self._given_up(key):
            return True
        run = self._board.by_attempt.get(about or "")
        return run is not None and (run.status is Status.STARTING) == (verb is Verb.FIND)

    def _plan_next(self, key: CallKey) -> None:
        verb, name, _ = key
        now, pace = self._board.now, self._board.setup.environments[name].pace
        if verb is Verb.POLL and key in self._polled:
            self._timers.set(key, now + pace.poll_every_s)
        elif start := self._given_up(key):
            delay_s = min((now - start.given_up_at) / 20, LONGEST_FIND_DELAY_S)
            self._timers.set(key, now + max(delay_s, pace.poll_every_s))
        elif verb in (Verb.FIND, Verb.CANCEL):
            self._timers.set(key, now + (FIND_EVERY_S if verb is Verb.FIND else CANCEL_EVERY_S))
        elif verb is Verb.FORGET and name in self._to_forget:
            self._timers.set(key, now + FORGET_EVERY_S)

    def _start_answered(self, call: Call) -> None:
        attempt = call.attempts[0]
        tracked = self._tracked.get(attempt.run_id)
        if tracked and tracked.attempt_id == attempt.id:
            tracked.start_is_out = False
            tracked.may_arrive_until = self._latest_arrival(call.environment)

    def _track(self, run: Run, *, start_is_out: bool) -> _Tracked:
        assert run.attempt is not None and run.environment is not None
        by_site = self._board.queue_of(run).environment.pace.by_site
        poll = CallKey(Verb.POLL, run.environment, run.site if by_site else None)
        tracked = self._tracked[run.id] = _Tracked(run.attempt.id, poll, start_is_out)
        if not start_is_out:  # it was inherited, and may have ended long ago
            tracked.may_arrive_until = self._latest_arrival(run.environment)
            self._plan(poll)
        return tracked

    def _plan_calls(self, run: Run, tracked: _Tracked) -> None:
        assert run.attempt is not None
        name = tracked.poll.environment
        if run.status is Status.STARTING:
            if not tracked.start_is_out:
                self._plan(CallKey(Verb.FIND, name, tracked.attempt_id))
            return
        self._polled.setdefault(tracked.poll, {})[run.id] = run
        self._plan(tracked.poll, self._board.queue_of(run).environment.pace.poll_every_s)
        if run.attempt.stop and run.attempt.may_be_stopped and not tracked.stop_is_known:
            tracked.stop_is_known = True
            self._plan(CallKey(Verb.CANCEL, name, tracked.attempt_id))

    def _untrack(self, run: Run) -> None:
        tracked = self._tracked.pop(run.id, None)
        if tracked is None:
            return
        name, attempt = tracked.poll.environment, run.attempt
        polled = self._polled.get(tracked.poll, {})
        if polled.pop(run.id, None) and not polled:
            del self._polled[tracked.poll]
        if name not in self._board.queues:
            return
        was_released = attempt and attempt.id == tracked.attempt_id and attempt.ended_at is None
        if attempt and was_released and attempt.stop and attempt.job_id and attempt.may_be_stopped:
            self._ready.append(self._call(Verb.CANCEL, name, run.site, [run]))
        if self._board.queues[name].environment.pace.on_node:
            self._to_forget.setdefault(name, set()).add(tracked.attempt_id)
            self._plan(CallKey(Verb.FORGET, name), FORGET_EVERY_S)

    def _latest_arrival(self, environment: str) -> Instant:
        """The time by which any start must have arrived.

        A former leader may send one until its lease ends, and the request may take its whole
        timeout.
        """
        pace = self._board.setup.environments[environment].pace
        return self._board.now + (0.0 if pace.on_node else TERM_S + pace.request_timeout_s)

    def _plan(self, key: CallKey, delay_s: float = 0.0) -> None:
        if key not in self._timers and key not in self._out:
            self._timers.set(key, self._board.now + delay_s)

    def _is_down(self, environment: str) -> bool:
        return self._board.environment_state(environment).down_since is not None

    def _call(
        self,
        verb: Verb,
        environment: str,
        site: str | None = None,
        runs: Iterable[Run] = (),
        ids: frozenset[str] = frozenset(),
    ) -> Call:
        return Call(verb, environment, self._board.now, site, tuple(map(attempt_of, runs)), ids)


def _key_of(call: Call) -> CallKey:
    about = call.attempts[0].id if call.verb in (Verb.FIND, Verb.CANCEL) else call.site
    return CallKey(call.verb, call.environment, about)
