"""Makes the engine's calls. Each lane has a thread, so a slow environment stalls no other."""

import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from slotwise.config.environments.registry import EnvironmentSpec
from slotwise.core.model.jobs import JobStatus
from slotwise.engine import calls, clock_offset
from slotwise.engine.calls import (
    BACKGROUND,
    RECORDING,
    WHOLE_SITE,
    BatchStarter,
    Call,
    CallResult,
    Verb,
)
from slotwise.executors.protocol import Adjustable, Executor, ExecutorError, JobReport
from slotwise.store.db.database import Database

# A run may wait for a job to be identified, so that does not queue behind a whole site's reading.
BACKGROUND_LANES = dict.fromkeys(BACKGROUND, "background") | dict.fromkeys(WHOLE_SITE, "whole site")
STARTS_TOGETHER = 8  # few, so that the engine stores their replies while the next are made
LAST_CALLS_S = 1.0  # at the end of a term, for calls under way, before their executor is closed

MakeExecutor: TypeAlias = Callable[[EnvironmentSpec, Callable[[], Collection[str]]], Executor]
"""Given an environment, and a way to ask which sites have tasks in it."""


@dataclass(slots=True)
class _OpenExecutor:
    connection: object  # the part of the environment's definition that its executor reads
    executor: Executor
    outage: ExecutorError | None = None  # until a probe gets through

    def follow(self, spec: EnvironmentSpec) -> bool:
        """Adjust the executor to an edited definition. Returns false if it must be replaced."""
        if spec.executor_keys() != self.connection:
            if not (isinstance(self.executor, Adjustable) and self.executor.adjust(spec)):
                return False
            self.connection = spec.executor_keys()
        return True


class CallRunner:
    """Holds one term's executors. Once `may_call` is false, no call is made or reported."""

    def __init__(
        self,
        database: Database,
        make_executor: MakeExecutor,
        local: Executor,
        may_call: Callable[[], bool],
        deliver: Callable[[CallResult], None],
    ) -> None:
        self._database = database
        self._make_executor = make_executor
        self._local = local
        self._may_call = may_call
        self._deliver = deliver
        self._open: dict[str, _OpenExecutor] = {}
        self._lanes: dict[tuple[str, str], _CallThread] = {}
        self._closing: dict[str, threading.Thread] = {}  # the executors that were replaced
        self._sites: Mapping[str, Collection[str]] = {}
        local.watch(self._on_status)

    def configure(
        self, specs: Mapping[str, EnvironmentSpec], sites: Mapping[str, Collection[str]]
    ) -> None:
        """Open, adjust and close executors to match the set-up, keeping sessions where it can."""
        self._sites = sites
        for name, opened in list(self._open.items()):
            if name not in specs or not opened.follow(specs[name]):
                self._retire(name)
        for name, spec in specs.items():
            if name not in self._open:
                executor = self._make_executor(spec, partial(self._sites_of, name))
                executor.watch(self._on_status)
                self._open[name] = _OpenExecutor(spec.executor_keys(), executor)

    def make(self, to_make: Sequence[Call]) -> None:
        for call in to_make:
            if opened := self._open.get(call.environment):
                lane = BACKGROUND_LANES.get(call.verb) or opened.executor.lane(call.site)
                key = (call.environment, lane)
                if key not in self._lanes:
                    executor = opened.executor
                    starter = executor if isinstance(executor, BatchStarter) else None
                    make = partial(self._make, opened, starter)
                    self._lanes[key] = _CallThread(key[0], make, after=self._closing.get(key[0]))
                self._lanes[key].add(call)

    def close(self) -> None:
        for name in list(self._open):
            self._retire(name, is_last=True)

    def _retire(self, name: str, *, is_last: bool = False) -> None:
        executor = self._open.pop(name).executor
        for lane in set(BACKGROUND_LANES.values()):
            if background := self._lanes.pop((name, lane), None):
                background.finish()  # not waited for, or the next executor's starts would wait too
        lanes = [self._lanes.pop(key) for key in list(self._lanes) if key[0] == name]

        earlier = self._closing.get(name)

        def finish() -> None:
            until_s = time.monotonic() + LAST_CALLS_S
            for thread in filter(None, [earlier, *(lane.finish() for lane in lanes)]):
                thread.join(max(until_s - time.monotonic(), 0.0) if is_last else None)
            if executor is not self._local:
                executor.close()

        # The process waits for the last ones, so that their sessions are signed out.
        self._closing[name] = threading.Thread(
            target=finish, name=f"closing {name}", daemon=not is_last
        )
        self._closing[name].start()

    def _make(self, opened: _OpenExecutor, starter: BatchStarter | None, batch: list[Call]) -> None:
        if starter:
            starts = [call for call in batch if call.verb is Verb.START]
            batch = [call for call in batch if call.verb is not Verb.START]
            for at in range(0, len(starts), STARTS_TOGETHER):
                self._call(
                    opened,
                    starts[at : at + STARTS_TOGETHER],
                    lambda some: calls.start_together(some, starter, self._may_call),
                )
        for call in batch:
            self._call(
                opened,
                [call],
                lambda one: [calls.make_call(one[0], opened.executor, self._may_call)],
            )

    def _call(
        self,
        opened: _OpenExecutor,
        to_make: list[Call],
        make: Callable[[list[Call]], list[CallResult]],
    ) -> None:
        if not self._may_call():
            return
        verb = to_make[0].verb
        if (outage := opened.outage) and verb not in (Verb.PROBE, Verb.CONSULT):
            for call in to_make:  # each would wait out a timeout, and keep the next probe waiting
                self._deliver(calls.skipped_in_outage(call, outage))
            return
        behind_s = clock_offset.machine_is_behind_s(self._database)
        for result in make([clock_offset.to_machine(call, behind_s) for call in to_make]):
            if result.outage or verb is Verb.PROBE:
                opened.outage = result.outage
            self._deliver(clock_offset.from_machine(result, behind_s))

    def _on_status(self, status: JobStatus) -> None:
        if self._may_call():
            behind_s = clock_offset.machine_is_behind_s(self._database)
            self._deliver(
                clock_offset.from_machine(CallResult(None, JobReport([status])), behind_s)
            )

    def _sites_of(self, environment: str) -> Collection[str]:
        return self._sites.get(environment, ())


class _CallThread:
    """Makes one lane's calls in turn. The planner has few under way, so its queue is short."""

    def __init__(
        self, name: str, make: Callable[[list[Call]], None], after: threading.Thread | None
    ) -> None:
        self._make = make
        self._after = after
        self._calls: list[Call] = []
        self._finishing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name=f"calls to {name}", daemon=True)
        self._thread.start()

    def add(self, call: Call) -> None:
        with self._changed:
            self._calls.append(call)
            self._changed.notify()

    def finish(self) -> threading.Thread:
        """Let the thread end once the queued calls have been made."""
        with self._changed:
            self._finishing = True
            self._changed.notify()
        return self._thread

    def _work(self) -> None:
        if self._after:  # or the old session and the new would end each other
            self._after.join()
        while batch := self._next_batch():
            self._make(batch)

    def _next_batch(self) -> list[Call]:
        """Take all calls for the sites with a start waiting, and for the oldest call's site."""
        with self._changed:
            self._changed.wait_for(lambda: self._calls or self._finishing)
            starts = [call for call in self._calls if call.verb is Verb.START]
            # The oldest call's site is always taken, so a stream of starts starves no poll.
            sites = dict.fromkeys(call.site for call in (*starts, *self._calls[:1]))
            turn = {site: index for index, site in enumerate(sites)}
            batch = [call for call in self._calls if call.site in turn]
            self._calls = [call for call in self._calls if call.site not in turn]
        return sorted(batch, key=lambda call: (call.verb in RECORDING, turn[call.site]))
