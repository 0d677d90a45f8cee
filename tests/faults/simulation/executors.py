"""Scripted remote and local environments. Each keeps its own record of what really ran."""

from contextlib import contextmanager
from dataclasses import dataclass, replace

from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState, JobStatus, RemoteJob
from slotwise.executors.protocol import (
    Duplicate,
    JobReport,
    Refused,
    Throttled,
    Unanswered,
    Unreachable,
)
from slotwise.store.cluster.lease import TERM_S
from tests.faults.simulation.loop import BrokenPromise

REQUEST_TIMEOUT_S = 10.0
IN_DOUBT_S = TERM_S + REQUEST_TIMEOUT_S
LONGEST_JOB_S = 16.0


@dataclass(eq=False)
class Job:
    id: str
    attempt_id: str | None  # None for an outsider's; a remote environment never reveals it
    site: str
    kind: str
    target: tuple
    created_at: float
    begins_at: float
    ends_at: float
    outcome: JobState
    was_late: bool = False  # its start request took longer to arrive than any leader waits

    def status(self, attempt_id, now):
        began_at = self.begins_at if self.begins_at <= min(now, self.ends_at) else None
        if now >= self.ends_at:
            return JobStatus(attempt_id, self.outcome, self.id, began_at, self.ends_at)
        state = JobState.PENDING if began_at is None else JobState.RUNNING
        return JobStatus(attempt_id, state, self.id, began_at)


def target_of(attempt):
    return attempt.site, *sorted(attempt.work.items())


class Environment:
    def __init__(self, name, world):
        self.name = name
        self.jobs = {}
        self._loop, self._rng, self._faults = world.loop, world.rng, world.faults
        self._auditor, self._sources_down_until = world.auditor, world.sources_down_until
        self._failure_share = 0.05 if world.leans_on_one_source else 0.25

    def unfinished(self):
        return [job for job in self.jobs.values() if job.ends_at > self._loop.now]

    def recover(self):
        for job in self.unfinished():
            if job.ends_at > self._loop.now + 2 * LONGEST_JOB_S:
                self._end(job, 1.0, job.outcome)

    def _add(self, job_id, attempt, pending_s=0.0, *, ours=True, was_late=False):
        now, rng = self._loop.now, self._rng
        job = self.jobs[job_id] = Job(
            job_id,
            attempt.id if ours else None,
            attempt.site,
            attempt.kind,
            target_of(attempt),
            created_at=now,
            begins_at=now + pending_s,
            ends_at=now,
            outcome=JobState.FAILED if rng.random() < self._failure_share else JobState.SUCCEEDED,
            was_late=was_late,
        )
        reads = self._auditor.reads_of(job.attempt_id)
        if any(now < self._sources_down_until[source] for source in reads):
            job.outcome = JobState.FAILED
        takes_s = 2 * HOUR if self._faults.strikes("job hung") else rng.uniform(0.1, LONGEST_JOB_S)
        self._end(job, pending_s + takes_s, job.outcome)
        self._loop.note(f"{self.name} starts {job.id} for {job.attempt_id or 'an outsider'}")
        self._auditor.job_started(self, job)
        return job

    def _stop(self, job):
        takes_s = self._rng.choice([0.0, 2.0, 12.0])
        if job.ends_at > self._loop.now + takes_s:
            self._end(job, takes_s, JobState.CANCELLED)

    def _end(self, job, after_s, outcome):
        job.ends_at, job.outcome = self._loop.now + after_s, outcome


class RemoteEnvironment(Environment):
    """Acts like Tableau: no idempotency key, one job at a time per target, and outsiders' jobs."""

    down_until = 0.0
    has_been_down = False
    failing_site, site_error = None, Unreachable
    starts_in_flight = 0

    def start(self, attempt, may_send):
        loop, faults = self._loop, self._faults
        self._check_reachable(attempt.site)
        if faults.strikes("start refused"):
            raise Refused("No such content.")
        if faults.strikes("outsider's job on the same target"):
            loop.after(
                self._rng.choice([0, 0, 4]), lambda: self._start_or_join(attempt, ours=False)
            )
            loop.sleep(0)
        if not may_send():
            raise Unreachable("This node no longer leads.")
        checked_at = loop.now
        faults.may_pause()
        if faults.strikes("start lost"):
            self._lose_reply()
        delay_s = self._rng.uniform(0, 1.6 * IN_DOUBT_S) if faults.strikes("start delayed") else 0
        answers = self._send(attempt, checked_at, delay_s)
        loop.sleep(min(delay_s, REQUEST_TIMEOUT_S))
        if not answers:
            raise Unanswered("The request timed out.")
        if faults.strikes("reply to a start lost"):
            self._lose_reply()
        seen = answers[0].status(attempt.id, loop.now)
        if answers[0].attempt_id != attempt.id:
            seen = replace(seen, handle={"followed": "yes"}) if self._rng.random() < 0.8 else None
            raise Duplicate("It is already queued.", seen, same_work=attempt.kind == "extract")
        return seen

    def find(self, attempt, claimed):
        since = attempt.sent_at - 1e-4  # moving a time to another clock and back rounds it
        with self._answering(attempt.site):
            for job in self.jobs.values():
                is_likely = job.target == target_of(attempt) and job.created_at >= since
                if is_likely and job.id not in claimed:
                    return replace(job.status(attempt.id, self._loop.now), adopted=True)
            return None

    def poll(self, attempts):
        with self._answering(attempts[0].site):
            seen = [self.jobs[each.job_id].status(each.id, self._loop.now) for each in attempts]
            return JobReport(seen, self._listed(attempts[0].site))

    def survey(self, site):
        with self._answering(site):
            return JobReport(unfinished=self._listed(site))

    def cancel(self, attempt):
        if (job := self.jobs[attempt.job_id]).attempt_id != attempt.id:
            raise BrokenPromise(
                "only our own jobs are cancelled", f"{attempt.id} asked to stop {job}"
            )
        with self._answering(attempt.site):
            self._stop(job)

    def probe(self):
        self._check_reachable()

    def recover(self):
        self.down_until, self.failing_site = 0.0, None
        super().recover()

    def _send(self, attempt, checked_at, delay_s):
        """Deliver a start request after a delay, even if its sender has crashed by then."""
        answers = []

        def arrive():
            self.starts_in_flight -= 1
            now = self._loop.now
            was_late = now - attempt.sent_at > IN_DOUBT_S and now - checked_at > REQUEST_TIMEOUT_S
            if now >= self.down_until:
                answers.append(self._start_or_join(attempt, was_late=was_late))

        self.starts_in_flight += 1
        self._loop.after(delay_s, arrive)
        return answers

    def _start_or_join(self, attempt, **particulars):
        for job in self.unfinished():
            if job.target == target_of(attempt):
                return job
        pending_s = self._rng.choice([0.0, 0.0, 0.0, 6.0])
        job = self._add(f"{self.name}-{len(self.jobs)}", attempt, pending_s, **particulars)
        if self._faults.strikes("job cancelled by an outsider"):
            job.outcome = JobState.CANCELLED
        elif self._faults.strikes("job's record gone"):
            job.outcome = JobState.GONE
        return job

    def _listed(self, site):
        now = self._loop.now
        jobs = [
            RemoteJob(job.id, job.kind, "", job.created_at, job.status("", now).began_at)
            for job in self.unfinished()
            if job.site == site
        ]
        return {site: jobs}

    def _check_reachable(self, site=None):
        if self._loop.now < self.down_until:
            raise Unreachable("The connection was refused.")
        if site and site == self.failing_site:
            raise self.site_error("The site's reply cannot be read.")
        if self._faults.strikes("call throttled"):
            raise Throttled("Too many requests.", self._rng.choice([2, 20]))

    @contextmanager
    def _answering(self, site):
        self._check_reachable(site)
        yield
        if self._faults.strikes("reply to another call lost"):
            self._lose_reply()

    def _lose_reply(self):
        self._loop.sleep(self._rng.choice([0, REQUEST_TIMEOUT_S]))
        raise Unanswered("The connection was cut.")


class LocalEnvironment(Environment):
    """Acts like a node's keeper: starts are idempotent by attempt, and jobs outlive the server."""

    def __init__(self, name, world):
        super().__init__(name, world)
        self.on_end = lambda status: None
        self._known = {}
        self._held_by = None  # a server has one link to its keeper, under a lock

    def start(self, attempt, may_send):
        self._await_link()
        if not may_send():
            raise Unreachable("This node no longer leads.")
        self._held_by = self._loop.thread.process
        self._faults.may_pause()
        self._held_by = None
        if self._faults.strikes("start lost"):
            raise Unanswered("The keeper did not answer.")
        if attempt.id not in self._known:
            if self._faults.strikes("start refused"):
                raise Refused("No such program.")
            self._known[attempt.id] = self._add(attempt.id, attempt)
        if self._faults.strikes("reply to a start lost"):
            raise Unanswered("The keeper did not answer.")
        return self._status(attempt.id)

    def find(self, attempt, claimed):
        self._await_link()
        return self._status(attempt.id) if attempt.id in self._known else None

    def poll(self, attempts):
        self._await_link()
        return JobReport([self._status(attempt.id) for attempt in attempts])

    def cancel(self, attempt):
        self._await_link()
        if attempt.id in self._known:
            self._stop(self._known[attempt.id])

    def logs(self, attempt):
        return "so far" if attempt.id in self._known else None

    def forget(self, attempt_ids):
        for attempt_id in attempt_ids:
            if attempt_id in self._known and self._known[attempt_id].ends_at <= self._loop.now:
                del self._known[attempt_id]

    def probe(self):
        pass

    def restart_host(self):
        for job in self.unfinished():
            self._end(job, 0.0, JobState.GONE)

    def _status(self, attempt_id):
        if attempt_id not in self._known:
            return JobStatus(attempt_id, JobState.GONE)
        seen = self._known[attempt_id].status(attempt_id, self._loop.now)
        return replace(seen, output="the whole output") if seen.ended_at else seen

    def _end(self, job, after_s, outcome):
        super()._end(job, after_s, outcome)
        self._loop.after(after_s, lambda: self._announce(job))

    def _announce(self, job):
        if job.ends_at == self._loop.now and job.id in self._known:
            self.on_end(self._status(job.id))

    def _await_link(self):
        self._faults.may_pause()
        while self._held_by is self._loop.thread.process:
            self._loop.sleep(0.5)
