"""Calculates every firing independently of the core, and matches each with a stored run."""

from collections import defaultdict, deque
from dataclasses import dataclass
from math import floor, inf

from slotwise.config.fields.times import duration_s
from slotwise.config.keys import Key
from slotwise.core.model.clock import DAY
from tests.faults.simulation.loop import BrokenPromise

PROMISE = "each firing has exactly one run"


@dataclass
class Span:
    """The firings of one definition that have no record yet."""

    every_s: float
    after: float
    may_skip_until: float  # if defined while the clock was set back, it need not fire before this
    until: float = inf

    def first_after(self, instant):
        return (floor(instant / self.every_s) + 1) * self.every_s

    def owed(self, now):
        first = self.first_after(max(self.after, self.may_skip_until))
        return first if first <= min(self.until, now) else None


class FiringChecker:
    def __init__(self):
        self._spans = defaultdict(deque)  # by name; one for each change of its interval
        self._latest = self._latest_before = 0.0
        self._fired_before = {}  # by name: its last firing before the clock was set far back
        self._count = 0

    def note_time(self, now):
        """Record the time of a leader's commit.

        If the clock was set far back, firing starts over from the new time. If it then jumps
        forward again, the firings that were made before are not owed again.
        """
        if now < self._latest - DAY:
            self._latest, self._latest_before = now, self._latest
            for name, spans in self._spans.items():
                while spans and spans[0].until != inf:
                    spans.popleft()
                for span in spans:
                    span.may_skip_until = min(span.may_skip_until, now)
                    if span.after > now + DAY:
                        self._fired_before[name], span.after = span.after, now
        elif now > self._latest + DAY and now > self._latest_before - DAY:
            self._latest = max(self._latest, self._latest_before)
            for name, spans in self._spans.items():
                for span in spans:
                    span.after = max(span.after, self._fired_before.get(name, 0.0))
                    span.may_skip_until = self._latest
        self._latest = max(self._latest, now)

    def redefine(self, documents, at):
        intervals = {}
        for key, body in documents.items():
            schedule = documents.get(Key("schedule", body.get("schedule", "")))
            if schedule and schedule.get("enabled", True):
                intervals[key.name] = duration_s(schedule["every"])
        for name in intervals.keys() | self._spans.keys():
            spans, every_s = self._spans[name], intervals.get(name)
            if spans and spans[-1].until == inf:
                if spans[-1].every_s == every_s:
                    continue
                spans[-1].until = at
            if every_s:
                spans.append(Span(every_s, at, self._latest))

    def cover(self, run, now):
        """Check that a new run accounts for exactly the next firings that have no record."""
        spans, first = self._spans[run.name], round(run.due_at, 3)
        while spans and first > spans[0].until and not spans[0].owed(now):
            spans.popleft()
        for span in spans:
            last = first + (run.firings - 1) * span.every_s
            is_next = span.after < first <= span.first_after(max(span.after, span.may_skip_until))
            if is_next and first % span.every_s == 0 and last <= min(span.until, now):
                for later in spans:
                    later.after = max(later.after, last)
                self._count += 1 if run.firings * span.every_s > DAY else run.firings
                return
            if span.owed(now):
                break
        raise BrokenPromise(PROMISE, f"{run} does not stand for the next firings of {list(spans)}")

    def check_none_is_left(self):
        """Check that every firing has a run, once all schedules are disabled.

        Returns the number of firings. Those of a year that the clock skipped count as one.
        """
        for name, spans in self._spans.items():
            if left := [span.owed(inf) for span in spans if span.owed(inf)]:
                raise BrokenPromise(PROMISE, f"{name} has no run for {left[0]}")
        return self._count
