"""Runs one seed: a period of faults, and then a period without, in which the queue must drain."""

import logging
import random
import traceback
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from slotwise.background.message_sender import MessageSender
from slotwise.core.model.clock import DAY, HOUR, MINUTE, ClockChange
from slotwise.executors.protocol import Unanswered, Unreachable
from tests.faults.simulation.auditor import Auditor
from tests.faults.simulation.executors import LocalEnvironment, RemoteEnvironment
from tests.faults.simulation.faults import Faults
from tests.faults.simulation.loop import BrokenPromise, Loop, Process
from tests.faults.simulation.mail import InlineExecutor, MailServer
from tests.faults.simulation.servers import Server
from tests.faults.simulation.users import REMOTES, SITES, SOURCES, Users

MIDNIGHT = 1_799_020_800.0
ROUND_S = 10.0
ROUNDS = (1, 2, 2, 2, 2, 3, 3, 4, 10)  # mostly few, so that many estates are tried
SHARE_ON_ONE_SOURCE = 0.15
OUTAGE_ROUNDS = 14
SHARE_ON_LOADS = 0.25
LOAD_ROUNDS = 4
QUIET_S = 30.0  # longer than any task here settles or is spaced out
YEAR_S = 365 * DAY
DRAINS_WITHIN_S = 40 * MINUTE


class Outcome(NamedTuple):
    seed: int
    broken: BrokenPromise | None
    counts: Counter
    trace: list[str]


def simulate(seed, databases):
    world, broken = World(seed, databases), None
    with world.patched():
        try:
            world.run_with_faults()
            world.drain()
        except BrokenPromise as error:
            broken = error
        except Exception:
            broken = BrokenPromise("nothing raises", traceback.format_exc())
    return Outcome(seed, broken, world.faults.counts, world.loop.trace)


class World:
    def __init__(self, seed, databases):
        self.rng = random.Random(seed)
        self.loop = Loop(MIDNIGHT + self.rng.choice([6 * HOUR, DAY]) - 4)
        # Such a seed is longer and calmer, since three tasks must first succeed and then fail.
        self.leans_on_one_source = self.rng.random() < SHARE_ON_ONE_SOURCE
        self.runs_on_loads = self.rng.random() < SHARE_ON_LOADS
        self.faults = Faults(self.loop, self.rng)
        if self.leans_on_one_source:
            self.faults.favour("source down")
        self.databases = databases
        databases.reset(self.loop, self.faults)
        self.auditor = Auditor(self)
        self.sources_down_until = dict.fromkeys(SOURCES, 0.0)
        self.remotes = {name: RemoteEnvironment(name, self) for name in REMOTES}
        self.keepers = {
            node: LocalEnvironment(node, self) for node in self.rng.choice(["xy", "xyz"])
        }
        self.users = Users(self)
        self._servers = {}  # by node
        self._processes = {}  # by holder
        self._dead_hosts = set()
        self._are_all_nodes_down = False
        self.faults.on_crash, self.faults.on_boundary = self._crash, self.users.interfere
        databases.faulty.on_commit = self._committed

    @contextmanager
    def patched(self):
        """Replace the nodes' clock, ids, threads and mail, so that the seed decides everything."""
        ids = SimpleNamespace(uuid4=lambda: uuid.UUID(int=self.rng.getrandbits(128)))
        fakes = {
            "slotwise.engine.clock_offset.time": SimpleNamespace(time=lambda: self.loop.now),
            "slotwise.engine.cluster.relay.uuid": ids,
            "slotwise.messages.message.uuid": ids,
            "slotwise.background.message_sender.GIVE_WAY_S": 0,
            "slotwise.messages.delivery.ThreadPoolExecutor": InlineExecutor,
            "slotwise.messages.delivery.mail_session": MailServer(self).session,
        }
        with ExitStack() as stack:
            for target, fake in fakes.items():
                stack.enter_context(patch(target, fake))
            logging.disable(logging.WARNING)
            stack.callback(logging.disable, logging.NOTSET)
            stack.callback(self.loop.close)
            yield

    def run_with_faults(self):
        loop, rng, faults = self.loop, self.rng, self.faults
        for node in self.keepers:
            self._start(node)
        more = OUTAGE_ROUNDS if self.leans_on_one_source else LOAD_ROUNDS * self.runs_on_loads
        for _ in range(rng.choice(ROUNDS) + more):
            if not (self.auditor.documents or self.auditor.unanswered_requests):
                self.users.set_up()
            if not self.leans_on_one_source or rng.random() < 0.4:
                loop.after(rng.uniform(0, ROUND_S), self.users.post_random_request)
            for _ in range(rng.choice([0, 1, 3]) if self.runs_on_loads else 0):
                loop.after(rng.uniform(0, ROUND_S), self.users.report_random_load)
            loop.run(ROUND_S)
            if faults.strikes("environment down"):
                remote = self.remotes[rng.choice(["prod", *REMOTES])]
                remote.down_until = loop.now + rng.choice([5, 30, 100])
                remote.has_been_down = True
            if faults.strikes("source down"):
                source = rng.choice(["erp", *SOURCES])
                self.sources_down_until[source] = loop.now + rng.choice([20, 60, 200])
            if faults.strikes("one site always fails"):
                self.remotes["prod"].failing_site = rng.choice(SITES)
                self.remotes["prod"].site_error = rng.choice([Unreachable, Unanswered])
            if self.auditor.documents:  # or there would be no admin to tell
                self._maybe_jump_clock()
            if faults.strikes("database down"):
                self.databases.faulty.down_until = loop.now + rng.choice([3, 12, 30])
            if faults.strikes("all nodes down for long"):
                self._stop_all_nodes(rng.choice([90, 7 * MINUTE, 3 * HOUR]))

    def drain(self):
        loop, auditor = self.loop, self.auditor
        loop.note("the faults stop")
        self.faults.stop()
        self.sources_down_until |= dict.fromkeys(SOURCES, 0.0)
        for environment in (*self.remotes.values(), *self.keepers.values()):
            environment.recover()
        give_up_at, is_wound_down = loop.now + DRAINS_WITHIN_S, False
        busy_at = loop.now
        while loop.now <= busy_at + (QUIET_S if self.runs_on_loads else 2.0):
            if not is_wound_down or self._live() or self._has_pending_faults():
                busy_at = loop.now
            if loop.now > give_up_at:
                raise BrokenPromise("the queue drains", [auditor.runs[i] for i in self._live()])
            is_wound_down = is_wound_down or self.users.wind_down()
            self.users.release_reported_runs()
            if is_wound_down and self.runs_on_loads and self.users.mend_inputs():
                busy_at = loop.now
            loop.run(2.0)
        self._send_remaining_mail()
        auditor.check_final_state()

    def notify(self, topics):
        for topic in topics:
            delay_s = 2.0 if self.faults.strikes("wake-up missed") else 0.0
            self.loop.after(delay_s, partial(self._broadcast, topic))

    def seems_dead(self, holder):
        """Whether a standby finds the holder's lock free. A cut connection frees it too."""
        return not self._processes[holder].alive or (
            self.rng.random() < 0.3 and self.faults.strikes("lease taken from a live leader")
        )

    def _live(self):
        """The runs that have yet to end. One may wait for ever, if its data never comes."""
        auditor = self.auditor
        queued = [it for it in auditor.run_ids("queued") if not auditor.waits_for_good(it)]
        return queued + auditor.run_ids("held", "starting", "running")

    def _has_pending_faults(self):
        return self._is_clock_far_off() or any(
            remote.starts_in_flight for remote in self.remotes.values()
        )

    def _maybe_jump_clock(self):
        loop, rng = self.loop, self.rng
        if self.faults.strikes("clock set back"):
            loop.after(rng.uniform(0, ROUND_S), partial(self._set_clock, -rng.choice([20, 180])))
        for fault, by_s in (("clock a year ahead", YEAR_S), ("clock a year behind", -YEAR_S)):
            if not self._is_clock_far_off() and self.faults.strikes(fault):
                self._set_clock(by_s)
                loop.after(rng.choice([4, 25]), partial(self._set_clock, -by_s))

    def _is_clock_far_off(self):
        return abs(self.loop.clock_is_off_s) > DAY

    def _set_clock(self, by_s):
        """Make the clock jump, as if for long enough that every node's calendar follows it."""
        self.loop.note(f"the clock jumps by {by_s} s")
        self.loop.clock_is_off_s += by_s
        self.auditor.clock_jumped()
        for server in self._servers.values():
            server.note_clock_change(ClockChange(by_s))

    def _send_remaining_mail(self):
        """Stop the nodes and run one message sender alone, since mails can be hours apart."""
        for server in self._servers.values():
            server.process.alive = False
        self._are_all_nodes_down = True
        sender = MessageSender(self.databases.faulty, lambda: True)

        def send_all():
            while self.auditor.has_unsent_notices():
                self.loop.sleep(max(sender.step(self.loop.calendar) - self.loop.calendar, 1.0))

        self.loop.spawn(Process("last"), "mail", send_all)
        self.loop.run(DAY)

    def _start(self, node):
        server = self._servers.get(node)
        can_start = not self._are_all_nodes_down and node not in self._dead_hosts
        if can_start and not (server and server.process.alive):
            holder = f"{node}{len(self._processes)}"
            self._servers[node] = Server(self, node, holder)
            self._processes[holder] = self._servers[node].process

    def _crash(self, process):
        process.alive = False
        node = process.name[0]
        if len(self._dead_hosts) + 1 < len(self.keepers) and self.faults.strikes("host dead"):
            self._dead_hosts.add(node)
            self.keepers[node].restart_host()
            if self.faults.strikes("host back with an empty state folder"):
                self.loop.after(self.rng.choice([5, 70]), partial(self._replace_host, node))
        elif self.faults.strikes("host restarted"):
            self.keepers[node].restart_host()
        self.loop.after(self.rng.choice([0.5, 5, 20, 70]), partial(self._start, node))

    def _replace_host(self, node):
        self._dead_hosts.remove(node)
        self.keepers[node] = LocalEnvironment(f"{self.keepers[node].name}+", self)
        self._start(node)

    def _stop_all_nodes(self, seconds):
        self._are_all_nodes_down = True
        for server in self._servers.values():
            server.process.alive = False
        self.loop.run(seconds)
        self._are_all_nodes_down = False
        for node in self.keepers:
            self.loop.after(self.rng.uniform(0, 10), partial(self._start, node))

    def _committed(self, topics):
        self.auditor.committed()
        self.notify(topic for topic in dict.fromkeys(topics) if topic in ("inbox", "outbox"))

    def _broadcast(self, topic):
        for server in self._servers.values():
            server.on_topic(topic)
