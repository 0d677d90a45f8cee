"""Random estates under random events, with the scheduler's promises checked after every pass."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from slotwise.core import edits, requests, scheduler
from slotwise.core.board import Board
from slotwise.core.constraints.base import Reader
from slotwise.core.constraints.locks import Lock
from slotwise.core.explain import Explainer
from slotwise.core.lifecycle import attempts, firing, outages
from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.core.model.recurrence import Every
from slotwise.core.model.refusals import Refusal
from slotwise.core.model.setup import (
    Chain,
    Environment,
    Kind,
    Limits,
    Policy,
    Schedule,
    Setup,
    SiteLimits,
    Step,
    Task,
)
from slotwise.core.model.state import Pause, PauseTerms, Scope, StoredState
from slotwise.core.model.status import ACTIVE, ENDED, WAITING, Status, Trigger

SITES = ("a", "b", "c")
KINDS = (Kind.EXTRACT, Kind.FLOW)
START = 1_800_000_000.0
SCHEDULES = {
    name: Schedule(name, Every(ZoneInfo("Europe/Berlin"), every_s), serial=name == "serial")
    for name, every_s in (("often", 1200), ("serial", 3600), ("seldom", 8 * 3600))
}


def random_environment(rng, name):
    def limits():
        concurrent = {kind: rng.randint(1, 2) for kind in KINDS if rng.random() < 0.7}
        return SiteLimits(concurrent, rng.choice([None, None, 3]))

    return Environment(
        name,
        "tableau",
        slots=rng.randint(1, 5),
        policy=rng.choice(list(Policy)),
        limits=Limits(limits(), {"a": limits()}),
        max_wait_s=rng.choice([1, 12]) * HOUR,
    )


def random_task(rng, name):
    return Task(
        name,
        name[0],
        rng.choice(["x", "y"]),
        rng.choice(KINDS),
        schedule=rng.choice([None, *SCHEDULES]),
        priority=rng.choice([None, None, 10, 70]),
        target=rng.choice([None, None, f"{name[0]}/shared"]),
        retries=rng.choice([0, 2]),
        timeout_s=rng.choice([None, 900]),
    )


def random_setup(rng):
    tasks = {name: random_task(rng, name) for name in (f"{s}/{n}" for s in SITES for n in range(4))}
    chains = {}
    for site in SITES:
        names = [f"{site}/{n}" for n in range(4)]
        steps = [
            Step(tuple(rng.sample(names, rng.randint(1, 2))), rng.random() < 0.7) for _ in "123"
        ]
        schedule = rng.choice([None, *SCHEDULES])
        chains[f"{site}/chain"] = Chain(f"{site}/chain", site, tuple(steps), schedule)
    environments = {name: random_environment(rng, name) for name in "xy"}
    return Setup(environments, SCHEDULES, frozenset(SITES), tasks, chains)


class Night:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.board = Board(Setup(), StoredState(), START)
        self.runs = {}
        self.endings = {}
        edits.apply_setup(self.board, random_setup(self.rng))

    def pass_(self, number, events=True):
        board, rng = self.board, self.rng
        board.now += rng.choice([0, 1, 60, 60, 300, 900, 4000 if number % 9 == 0 else 30])
        for run in list(board.active.values()):
            self.hear_of(run, events)
        admitted = []

        def add_runs():
            firing.fire_due(board, 10_000)
            scheduler.follow_up(board)
            if events:
                with suppress(Refusal):
                    self.request()
            return True

        def start(run):
            attempts.begin(board, run, f"{number}-{run.id}")
            admitted.append(run)

        scheduler.make_pass(board, add_runs, start)
        self.runs.update(board.take_changes().runs)
        return admitted

    def hear_of(self, run, events):
        board, draw = self.board, self.rng.random()
        if run.status not in ACTIVE:
            return
        if events and run.status is Status.STARTING and draw < 0.1:
            attempts.start_did_nothing(board, run)
        elif events and draw < 0.15:
            attempts.mark_unconfirmed(board, run, "unreadable")
        else:
            states = [JobState.RUNNING] * 5 + [JobState.SUCCEEDED] * 3 + [JobState.FAILED]
            state = JobState.CANCELLED if run.attempt.stop else self.rng.choice(states)
            attempts.observe(board, run, JobStatus(run.attempt.id, state, "job"))

    def request(self):
        board, rng = self.board, self.rng
        setup, queue = board.setup, board.queues[rng.choice("xy")]
        name = rng.choice([*setup.tasks, *setup.chains])
        match rng.randrange(16):
            case 0 | 1 | 2 | 3:
                trigger = rng.choice([Trigger.API, Trigger.MANUAL])
                requests.start(board, requests.require_startable(board, name), trigger, "tester")
            case 4 | 5 if board.live:
                run = rng.choice(list(board.live.values()))
                requests.cancel(board, run, "tester", release=rng.random() < 0.2)
            case 6 if self.runs:
                requests.retry(board, [rng.choice(list(self.runs.values()))], Trigger.MANUAL, None)
            case 7:
                pause = rng.choice([Pause(Scope.NAME, name), Pause(Scope.SITE, name[0])])
                until = rng.choice([None, board.now + rng.uniform(1, 3600)])
                requests.pause(board, [pause], PauseTerms(until=until))
            case 8:
                requests.resume(board, sorted(board.pauses))
            case 9:
                changed = random_environment(rng, queue.environment.name)
                environments = {**setup.environments, changed.name: changed}
                edits.apply_setup(board, replace(setup, environments=environments))
            case 10 if name in setup.tasks:
                edited = replace(random_task(rng, name), schedule=setup.tasks[name].schedule)
                edits.apply_setup(board, replace(setup, tasks={**setup.tasks, name: edited}))
            case 11 if rng.random() < 0.3:
                outages.mark_down(board, queue, "down", board.now)
            case 12 | 13:
                outages.mark_up(board, queue)
            case 14:
                requests.set_switch(board, not board.switch.off and rng.random() < 0.3)
            case 15:
                outages.throttle(board, queue, name[0], 600)

    def at_work(self):
        return [run for run in self.runs.values() if run.status in ACTIVE and not run.progress]

    def is_within_limits(self, run, others):
        """Worked out from the runs, not from the constraints' own counts."""
        environment = self.board.setup.environments[run.environment]
        beside = [other for other in others if other.environment == run.environment]
        alike = sum((other.site, other.kind) == (run.site, run.kind) for other in beside)
        return (
            len(beside) < environment.slots
            and alike < environment.limits.of(run.site).concurrent.get(run.kind, 99)
            and not any(
                other.name == run.name
                or (run.target and other.target == run.target)
                or (run.serial and other.serial == run.serial)
                for other in others
            )
        )

    def may_start_otherwise(self, run):
        board = self.board
        state = board.environment_state(run.environment)
        hours = board.setup.environments[run.environment].limits.of(run.site).daily_hours
        used_s = board.queue_of(run).usage.since_reset_s(run.site, board.now)
        return not (
            board.switch.off
            or self.is_paused(run)
            or state.down_since
            or state.throttled_until.get(run.site, 0) > board.now
            or (run.not_before or 0) > board.now
            or (hours and used_s >= hours * HOUR)
        )

    def is_paused(self, run):
        pauses, chains = self.board.pauses, self.board.awaited.get(run.id, [])
        paused_chains = [chain for chain in chains if Pause(Scope.NAME, chain.name) in pauses]
        return (
            Pause(Scope.NAME, run.name) in pauses
            or Pause(Scope.SITE, run.site) in pauses
            or 0 < len(paused_chains) == len(chains) == run.waiters
        )

    def check(self, admitted):
        at_work = self.at_work()
        for run in admitted:
            assert self.is_within_limits(run, [other for other in at_work if other is not run])
            assert self.may_start_otherwise(run)
        waiting = [run for run in self.runs.values() if run.status in WAITING]
        explainer = Explainer(self.board)
        for run in waiting:
            assert explainer.explain(run, Reader.owner_of(run)).reason is not None
            if not run.progress:
                assert not (self.is_within_limits(run, at_work) and self.may_start_otherwise(run))
        assert (
            max(Counter(run.name for run in waiting if not run.progress).values(), default=1) == 1
        )
        for run in self.runs.values():
            if run.status in ENDED:
                ending = (run.status, run.reason, run.ended_at, run.detail)
                assert self.endings.setdefault(run.id, ending) == ending

    def calm_down(self):
        requests.set_switch(self.board, False)
        requests.resume(self.board, sorted(self.board.pauses))
        for queue in self.board.queues.values():
            outages.mark_up(self.board, queue)
        self.check(self.pass_(1000, events=False))


@pytest.mark.parametrize("seed", range(40))
def test_limits_hold_no_slot_idles_each_firing_has_one_record_and_the_queue_drains(seed):
    night = Night(seed)
    for number in range(150):
        night.check(night.pass_(number))
    night.calm_down()

    board = night.board
    fired = [run for run in night.runs.values() if run.firings]
    assert len({(run.name, run.due_at) for run in fired}) == len(fired)
    for name in (*board.setup.tasks, *board.setup.chains):
        schedule = board.setup.schedule_of(name)
        due = schedule.recurrence.count(START, board.now) if schedule else 0
        assert sum(run.firings for run in fired if run.name == name) == due

    disabled = {name: replace(each, enabled=False) for name, each in SCHEDULES.items()}
    edits.apply_setup(board, replace(board.setup, schedules=disabled))
    for number in range(1001, 1400):
        if board.live:
            night.check(night.pass_(number, events=False))
    assert (board.live, board.chain_runs) == ({}, {})
    assert not any(it.holders for it in board.constraints if isinstance(it, Lock))
