"""Decides which faults strike, and when. Each seed omits some, to test the rest more deeply."""

from collections import Counter

from greenlet import GreenletExit

# The chance of each fault, at each point where it can strike.
CHANCES = {
    "crash before a commit": 0.012,
    "crash after a commit": 0.012,
    "crash before a call": 0.008,
    "crash after a call": 0.008,
    "host restarted": 0.15,
    "host dead": 0.15,
    "host back with an empty state folder": 0.3,
    "process frozen": 0.005,
    "thread stalled": 0.03,
    "relay stalled across a takeover": 0.25,
    "start overtaken by a stalled thread": 0.3,
    "commit failed": 0.008,
    "commit made but reported failed": 0.01,
    "lease taken from a live leader": 0.03,
    "wake-up missed": 0.1,
    "start lost": 0.08,
    "start delayed": 0.12,
    "start refused": 0.04,
    "reply to a start lost": 0.12,
    "reply to another call lost": 0.04,
    "reply late": 0.06,
    "reply doubled": 0.06,
    "call throttled": 0.025,
    "job's record gone": 0.02,
    "job hung": 0.05,
    "job cancelled by an outsider": 0.04,
    "outsider's job on the same target": 0.1,
    "mail server down": 0.15,
    "mail deferred": 0.1,
    "mail refused": 0.1,
    "mail taken but reported failed": 0.1,
    "request at a commit or call": 0.025,
    "request withdrawn": 0.12,
    # In each ten seconds:
    "environment down": 0.06,
    "source down": 0.15,
    "one site always fails": 0.05,
    "clock set back": 0.04,
    "clock a year ahead": 0.04,
    "clock a year behind": 0.03,
    "database down": 0.03,
    "all nodes down for long": 0.025,
}


class Faults:
    def __init__(self, loop, rng):
        self._loop, self._rng = loop, rng
        self._chances = {
            fault: chance * rng.choice([0, 0, 1, 2, 2, 3]) for fault, chance in CHANCES.items()
        }
        self.counts = Counter()
        self._stalled = []
        self.on_crash = self.on_boundary = None

    def favour(self, favoured):
        self._chances = {fault: chance / 3 for fault, chance in self._chances.items()}
        self._chances[favoured] = CHANCES[favoured]

    def stop(self):
        self._chances = dict.fromkeys(CHANCES, 0.0)

    def strikes(self, fault):
        if self._rng.random() >= self._chances[fault]:
            return False
        self.count(fault)
        return True

    def count(self, what):
        self.counts[what] += 1
        self._loop.note(f"! {what}")

    def may_crash(self, when):
        if self.strikes(f"crash {when}"):
            self.on_crash(self._loop.thread.process)
            raise GreenletExit

    def may_pause(self):
        """Maybe freeze or stall. Call it outside transactions, since a database ends idle ones."""
        loop = self._loop
        if self.strikes("process frozen"):
            loop.thread.process.frozen_until = loop.now + self._rng.choice([5, 18, 25, 40, 70])
            loop.sleep(0)
        elif self.strikes("thread stalled"):
            self.stall(self._rng.choice([0.002, 0.02, 1, 3, 8]) * self._rng.uniform(0.5, 1.5))

    def stall(self, seconds):
        self._stalled.append(self._loop.thread)
        self._loop.sleep(seconds)
        self._stalled.remove(self._loop.thread)

    def wake_stalled_threads(self):
        """Maybe let stalled threads run just before this one. Chance alone seldom does that."""
        if self._stalled and self.strikes("start overtaken by a stalled thread"):
            for thread in self._stalled:
                self._loop.wake(thread, self._loop.now)
            self._loop.sleep(0.05)

    def boundary(self, when):
        self.may_crash(when)
        self.on_boundary()
        self.may_pause()
