"""Checks the rules of sources, from the stored documents and not from what a run says it reads."""

from math import inf

from slotwise.config.fields.times import duration_s
from slotwise.config.keys import Key
from tests.faults.simulation.loop import BrokenPromise

LIMITS = "source limits hold"
CLOSED = "nothing starts on a source that is closed"
ONE_TRIAL = "a source that is down is tried by one run at a time"


class SourceChecker:
    def __init__(self, world):
        self._loop, self._counts = world.loop, world.faults.counts
        self._documents = {}
        self._outages = {}  # by source: when each began and ended, by the simulation's time

    def redefine(self, documents):
        self._documents = documents
        for source in self._outages.keys() - {key.name for key in documents}:
            self._end_outage(source)

    def reads(self, name):
        reads = self._documents.get(Key("task", name), {}).get("reads", [])
        return sorted({it.partition("/")[0] for it in reads})

    def limits(self, sources):
        bodies = {name: self._documents.get(Key("source", name), {}) for name in sources}
        return {name: body.get("concurrent", inf) for name, body in bodies.items()}

    def note(self, notice):
        if notice["cause"] == "source_down":
            self._outages.setdefault(notice["name"], []).append([self._loop.now, inf])
        elif notice["cause"] == "source_up":
            self._end_outage(notice["name"])

    def check_admission(self, attempt, others):
        for source in attempt.reads:
            for closure in self._documents[Key("source", source)].get("closed", ()):
                every_s, for_s = duration_s(closure["every"]), duration_s(closure["for"])
                if attempt.stored["sent_at"] % every_s < for_s:
                    raise BrokenPromise(CLOSED, f"{attempt.run} reads {source}")
            down_at, up_at = self._outages.get(source, [(inf, inf)])[-1]
            if up_at == inf and down_at != inf:
                self._counts["trials of a source"] += 1
                trials = [it for it in others if source in it.reads and it.sent_at > down_at]
                if sum("unconfirmed_since" not in it.stored for it in trials) > 1:
                    raise BrokenPromise(ONE_TRIAL, [it.run.id for it in trials])

    def check_limits(self, attempt, active, where):
        for source in attempt.reads:
            using = [other.run.id for other in active if source in other.reads]
            limit = max(limits[source] for limits in attempt.source_limits)
            self._counts["starts that filled a source"] += len(using) == limit
            if len(using) > limit:
                detail = f"{where} has runs {using} on {source}, whose limit is {limit}"
                raise BrokenPromise(LIMITS, detail)

    def were_admins_told(self, sources, since):
        """Whether a message to the admins covers a failure of work that was live since then."""
        return any(up_at >= since for it in sources for _, up_at in self._outages.get(it, ()))

    def _end_outage(self, source):
        self._outages[source][-1][1] = min(self._outages[source][-1][1], self._loop.now)
