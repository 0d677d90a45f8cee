"""Compares each stored attempt with the job that really ran for it, and checks the limits."""

import json
from dataclasses import dataclass, field
from math import inf

from slotwise.config.fields.times import duration_s
from slotwise.core.model.jobs import JobState
from tests.faults.simulation.loop import BrokenPromise

ONCE = "no job starts twice"
LIMITS = "slots and site limits hold"
TRUE_RESULT = "a run's result is its job's"

# The ways in which a job may be running while no run holds a slot for it.
LATE = "exception: a start arrived after it was given up"
MISTAKEN = "exception: a search took another job on the target for the start's own"
MISDATED = "exception: the clock jumped, unseen by any leader, while a start was in doubt"
ABANDONED = "job outlived a run that was released or lost, or that had adopted it"

_OUTCOMES = {
    "succeeded": {JobState.SUCCEEDED},
    "coalesced": {JobState.SUCCEEDED},
    "error": {JobState.FAILED},
    "timeout": {JobState.CANCELLED, JobState.FAILED},
    "user": {JobState.CANCELLED, JobState.FAILED},
}


@dataclass(eq=False)
class Attempt:
    id: str
    run: tuple  # as it was when admitted
    stored: dict
    sent_at: float  # by the simulation's time, which never jumps
    limits: list = field(default_factory=list)  # each (slots, site's limit) in force since then
    reads: list = field(default_factory=list)  # its task's sources when it was admitted
    source_limits: list = field(default_factory=list)  # their limits, likewise
    job: object = None  # the job that its start created
    is_open: bool = True
    was_abandoned: bool = False
    is_excused: bool = False
    jumps: int = 0  # clock jumps during its start that its stored times do not yet allow for


class AttemptChecker:
    def __init__(self, world, sources):
        self._sources = sources
        self._loop, self._faults = world.loop, world.faults
        self._environments = {}
        self._all = {}
        self._open = {}  # by run
        self._jobs = {}

    def redefine(self, documents):
        self._environments = {k.name: v for k, v in documents.items() if k.section == "environment"}
        for attempt in self._open.values():
            attempt.limits.append(self._limits_of(attempt.run))
            attempt.source_limits.append(self._sources.limits(attempt.reads))

    def clock_jumped(self):
        for attempt in self._open.values():
            attempt.jumps += not attempt.stored.get("job_id")

    def follow(self, changed):
        admitted = []
        for run in changed:
            particulars = json.loads(run.particulars)
            stored = particulars.get("attempt")
            active = stored if run.status in ("starting", "running") else None
            attempt = self._open.get(run.id)
            if attempt and active and active["id"] == attempt.id:
                if active["sent_at"] != attempt.stored["sent_at"]:
                    attempt.jumps = max(attempt.jumps - 1, 0)
                attempt.stored = active
                continue
            if attempt:
                self._close(attempt, run, [stored, *particulars.get("earlier_attempts", ())])
            if active:
                if active["id"] in self._all:
                    raise BrokenPromise(ONCE, f"the id {active['id']} is used again")
                attempt = Attempt(active["id"], run, active, self._loop.now, [self._limits_of(run)])
                attempt.reads = self._sources.reads(run.name)
                attempt.source_limits.append(self._sources.limits(attempt.reads))
                self._open[run.id] = self._all[active["id"]] = attempt
                admitted.append(attempt)
        for attempt in admitted:
            self._check_limits(attempt, self._open.values(), "the database")
            self._sources.check_admission(attempt, self._open.values())

    def age_s(self, run_id):
        return self._loop.now - self._open[run_id].sent_at if run_id in self._open else 0.0

    def reads_of(self, attempt_id):
        return self._all[attempt_id].reads if attempt_id in self._all else []

    def job_started(self, environment, job):
        self._jobs[job.id] = job
        if job.attempt_id is None:
            return
        self._faults.counts["jobs"] += 1
        attempt = self._all.get(job.attempt_id)
        if attempt is None or attempt.job:
            raise BrokenPromise(ONCE, f"{job.attempt_id} was never stored, or has two jobs")
        attempt.job = job
        if attempt.stored.get("job_id") or not attempt.is_open:
            self._excuse(attempt)
            return
        active = [
            other
            for other in self._all.values()
            if other.job and other.job.ends_at > self._loop.now and not other.is_excused
        ]
        self._check_limits(attempt, active, environment.name)

    def _close(self, attempt, run, records):
        del self._open[run.id]
        record = next((each for each in records if each and each["id"] == attempt.id), None)
        attempt.is_open = False
        attempt.stored = record or attempt.stored
        attempt.was_abandoned = run.status == "lost" or "slot was released" in run.detail
        attempt.was_abandoned |= "was left running" in attempt.stored.get("detail", "")
        own, followed = attempt.job, self._jobs.get(attempt.stored.get("job_id"))
        if run.status == "lost":
            self._check_loss(attempt, own)
        elif record and followed and not attempt.was_abandoned:
            self._check_result(record, run, followed)
        elif run.status == "succeeded":
            raise BrokenPromise(TRUE_RESULT, f"run {run.id} succeeded with no job")
        if own and attempt.was_abandoned and own.ends_at <= self._loop.now:
            return
        if own and (attempt.was_abandoned or not record or own is not followed):
            self._excuse(attempt)

    def _check_result(self, record, run, job):
        result = record.get("reason") or run.reason or run.status
        if job.ends_at > self._loop.now or job.outcome not in _OUTCOMES.get(result, ()):
            raise BrokenPromise(TRUE_RESULT, f"run {run.id} has the result {result}, of {job}")
        if result == "user" and job.outcome is JobState.FAILED and not record.get("stop"):
            raise BrokenPromise(TRUE_RESULT, f"nobody cancelled run {run.id}, of {job}")

    def _check_loss(self, attempt, own):
        environment = self._environments.get(attempt.run.environment, {})
        unread_s = self._loop.calendar - attempt.stored.get("unconfirmed_since", inf)
        if unread_s >= duration_s(environment.get("lost_after", "6h")):
            return
        if attempt.stored.get("undated") or attempt.jumps:
            return
        jobs = [own, self._jobs.get(attempt.stored.get("job_id"))]
        if attempt.stored.get("keeper") is None and not attempt.stored.get("job_id"):
            jobs = [job for job in self._jobs.values() if job.created_at >= attempt.sent_at - 1]
        if not any(job and job.outcome is JobState.GONE for job in jobs):
            raise BrokenPromise(
                TRUE_RESULT, f"run {attempt.run.id} is lost, though it could be read"
            )

    def _excuse(self, attempt):
        """Fail unless a known exception explains why no run follows this attempt's job."""
        job, taken = attempt.job, self._jobs.get(attempt.stored.get("job_id"))
        if attempt.was_abandoned:
            excuse = ABANDONED
        elif taken and taken is not job and taken.target == job.target:
            excuse = MISTAKEN
        elif job.was_late:
            excuse = LATE
        elif attempt.jumps:
            excuse = MISDATED
        else:
            raise BrokenPromise(
                ONCE, f"run {attempt.run.id} gave up {attempt.id}, which made {job}"
            )
        attempt.is_excused = True
        self._faults.count(excuse)

    def _limits_of(self, run):
        environment = self._environments.get(run.environment, {"slots": 0})
        concurrent = environment.get("limits", {}).get("default", {}).get("concurrent", {})
        return environment["slots"], concurrent.get(run.kind, inf)

    def _check_limits(self, attempt, active, where):
        run, runs = attempt.run, [other.run for other in active]
        beside = [other for other in runs if other.environment == run.environment]
        alike = [other for other in beside if (other.site, other.kind) == (run.site, run.kind)]
        slots, site_limit = map(max, zip(*attempt.limits, strict=True))
        if len(beside) > slots or len(alike) > site_limit:
            detail = f"{where} has runs {[other.id for other in beside]} at work"
            raise BrokenPromise(LIMITS, f"{detail}, with {slots} slots and a limit of {site_limit}")
        self._sources.check_limits(attempt, active, where)
        if sum(other.name == run.name for other in runs) > 1:
            raise BrokenPromise(LIMITS, f"{where} has {run.name} at work twice")
