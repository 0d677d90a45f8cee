"""The threads that carry out mailings, so that no call to the environment waits for an export."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.executors.protocol import Attempt
from slotwise.executors.subscriptions.mailing import Mailing
from slotwise.executors.subscriptions.sessions import MailingStopped
from slotwise.messages.errors import NotSent
from slotwise.messages.subscription_outbox import NoLongerWanted
from slotwise.store.db.database import DatabaseDown
from slotwise.tableau.errors import TableauError

MAX_AT_ONCE = 8  # Tableau Cloud allows a site 20 exports at once
_ENDED_KEPT = 256  # an older one that is polled runs again, and finds everyone mailed

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Job:
    mailing: Mailing
    status: JobStatus


class MailingWorkers:
    """Runs up to `MAX_AT_ONCE` mailings at a time, and keeps their statuses. Thread-safe."""

    def __init__(self, make_mailing: Callable[[Attempt], Mailing]) -> None:
        self.on_end: Callable[[JobStatus], None] = lambda _: None
        self._make_mailing = make_mailing
        self._lock = threading.RLock()
        self._jobs: dict[str, _Job] = {}  # by attempt
        self._waiting: deque[_Job] = deque()  # each holds a slot, which bounds them
        self._ended: deque[str] = deque()
        self._threads = 0
        self._closed = False

    def ensure(self, attempt: Attempt) -> JobStatus:
        """The mailing's status. An unknown one is started, which also resumes a former leader's."""
        with self._lock:
            if attempt.id not in self._jobs:
                self._waiting.append(self._add(attempt))
                if self._threads < MAX_AT_ONCE:
                    self._threads += 1
                    work = partial(self._work, self._next())
                    threading.Thread(target=work, name="subscriptions", daemon=True).start()
            return self._jobs[attempt.id].status

    def find(self, attempt: Attempt) -> JobStatus | None:
        job = self._jobs.get(attempt.id)
        return job.status if job else None

    def output_text(self, attempt: Attempt) -> str | None:
        job = self._jobs.get(attempt.id)
        return job.mailing.output_text() if job else None

    def cancel(self, attempt: Attempt) -> None:
        """End the mailing at once. An export that Tableau is still rendering is discarded."""
        with self._lock:
            job = self._jobs.get(attempt.id) or self._add(attempt)
        job.mailing.stop.set()
        self._end(job, JobState.CANCELLED)

    def close(self) -> None:
        """Stop all mailings without an outcome, so that the next executor resumes them."""
        with self._lock:
            self._closed = True
            for job in self._jobs.values():
                job.mailing.stop.set()

    def _add(self, attempt: Attempt) -> _Job:
        pending = JobStatus(attempt.id, JobState.PENDING, f"mailing-{attempt.id}")
        self._jobs[attempt.id] = _Job(self._make_mailing(attempt), pending)
        return self._jobs[attempt.id]

    def _work(self, job: _Job | None) -> None:
        while job:
            self._run(job)
            job = self._next()

    def _next(self) -> _Job | None:
        """Take the next waiting mailing. If there is none, count the calling thread as ended."""
        with self._lock:
            while self._waiting and not self._closed:
                job = self._waiting.popleft()
                if job.status.state is JobState.PENDING:
                    job.status = replace(job.status, state=JobState.RUNNING, began_at=time.time())
                    return job
            self._threads -= 1
            return None

    def _run(self, job: _Job) -> None:
        try:
            failure = job.mailing.run()
        except (MailingStopped, NoLongerWanted):
            self._end(job, JobState.CANCELLED)
        except DatabaseDown:
            with self._lock:
                if job.status.ended_at is None:
                    del self._jobs[job.status.attempt_id]  # the next poll takes it up again
        except (TableauError, NotSent) as error:
            self._end(job, JobState.FAILED, str(error))
        except Exception as error:
            log.exception("A subscription broke")
            fault = f"Slotwise met a fault of its own ({type(error).__name__})"
            self._end(job, JobState.FAILED, f"{fault}; see the server's log.")
        else:
            self._end(job, JobState.FAILED if failure else JobState.SUCCEEDED, failure or "")

    def _end(self, job: _Job, state: JobState, detail: str = "") -> None:
        with self._lock:
            if self._closed or job.status.ended_at is not None:
                return
            output = job.mailing.output_text()
            job.status = replace(
                job.status,
                state=state,
                ended_at=time.time(),
                detail=detail,
                output=output,
                partial=state is JobState.FAILED and job.mailing.reaches_someone,
            )
            self._ended.append(job.status.attempt_id)
            if len(self._ended) > _ENDED_KEPT:
                del self._jobs[self._ended.popleft()]
        self.on_end(job.status)
