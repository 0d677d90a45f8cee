"""Virtual time, and threads that switch only where they sleep, so that a seed replays exactly."""

import heapq
from dataclasses import dataclass
from itertools import count

from greenlet import getcurrent, greenlet


class BrokenPromise(BaseException):
    """A promise was not kept. It is not an Exception, so the code under test cannot catch it."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


@dataclass(eq=False)
class Process:
    name: str
    alive: bool = True
    frozen_until: float = 0.0


class Thread(greenlet):
    def __init__(self, work, parent, process, role, term):
        super().__init__(work, parent)
        self.process, self.role, self.term = process, role, term
        self.ticket = None  # identifies its latest wake-up; earlier ones are ignored


class Loop:
    def __init__(self, now):
        self.began_at = self.now = now
        self.clock_is_off_s = 0.0  # the error in the database's clock, which the nodes follow
        self.trace = []
        self._main = getcurrent()
        self._due = []
        self._tickets = count()
        self._threads = []

    @property
    def thread(self):
        return getcurrent()

    @property
    def calendar(self):
        return self.now + self.clock_is_off_s

    def note(self, text):
        thread = self.thread
        who = "world" if thread is self._main else f"{thread.process.name} {thread.role}"
        self.trace.append(f"{self.now - self.began_at:9.3f}  {who:12} {text}")

    def after(self, delay_s, action):
        """Schedule an action that belongs to no process, so that no crash or freeze stops it."""
        heapq.heappush(self._due, (self.now + delay_s, next(self._tickets), action))

    def spawn(self, process, role, work, term=None):
        self._threads.append(Thread(work, self._main, process, role, term))
        self.wake(self._threads[-1], self.now)

    def wake(self, thread, at):
        thread.ticket = next(self._tickets)
        heapq.heappush(self._due, (max(at, self.now), thread.ticket, thread))

    def sleep(self, seconds):
        self.wake(self.thread, self.now + seconds)
        self._main.switch()

    def run(self, seconds):
        until = self.now + seconds
        while self._due and self._due[0][0] <= until:
            self.now, ticket, what = heapq.heappop(self._due)
            if not isinstance(what, Thread):
                what()
            elif what.ticket != ticket or not what.process.alive:
                continue
            elif what.process.frozen_until > self.now:
                self.wake(what, what.process.frozen_until)
            else:
                what.switch()
        self.now = until

    def close(self):
        for thread in self._threads:
            thread.throw()


class Event:
    """Like `threading.Event`, for one waiter, and cleared by waiting."""

    def __init__(self, loop):
        self._loop = loop
        self._waiter = None
        self._is_set = False

    def set(self):
        if self._waiter is not None and not self._is_set:
            self._loop.wake(self._waiter, self._loop.now + 0.001)
        self._is_set = True

    def wait(self, seconds):
        self._waiter = None if self._is_set else self._loop.thread
        self._loop.sleep(0.001 if self._is_set else max(seconds, 0.001))
        self._waiter, self._is_set = None, False
