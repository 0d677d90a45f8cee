"""Works out every firing afresh, by arithmetic, and ticks each off against the stored runs."""

from collections import defaultdict
from math import floor, inf

from slotwise.config.keys import Key
from slotwise.config.times import duration_s
from tests.faults.simulation.loop import Broken

PROMISE = "each firing has exactly one run"


class Firings:
    def __init__(self):
        self._spans = defaultdict(list)  # by name: [interval, after, until], one for each edit
        self._covered = defaultdict(int)

    def redefine(self, documents, at):
        intervals = {}
        for key, body in documents.items():
            schedule = documents.get(Key("schedule", body.get("schedule", "")))
            if schedule and schedule.get("enabled", True):
                intervals[key.name] = duration_s(schedule["every"])
        for spans in self._spans.values():
            spans[-1][2] = min(spans[-1][2], at)
        for name, every_s in intervals.items():
            self._spans[name].append([every_s, at, inf])

    def cover(self, run, now):
        """A record stands for the next firings that have none yet, and for no others."""
        due = self._due(run.name, now)[self._covered[run.name] :]
        if len(due) < run.firings or due[0] != run.due_at:
            raise Broken(PROMISE, f"{run} stands where the firings {due[:3]} should")
        self._covered[run.name] += run.firings

    def check_none_is_left(self):
        """Once every schedule is off. Gives how many firings there were."""
        for name, spans in self._spans.items():
            if left := self._due(name, spans[-1][2])[self._covered[name] :]:
                raise Broken(PROMISE, f"{name} has no run for {left[:3]}")
        return sum(self._covered.values())

    def _due(self, name, now):
        return [
            number * every_s
            for every_s, after, until in self._spans[name]
            for number in range(floor(after / every_s) + 1, floor(min(until, now) / every_s) + 1)
        ]
