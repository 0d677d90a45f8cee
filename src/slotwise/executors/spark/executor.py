"""Starts drivers, and follows them by the master's list: one call, however many there are."""

import re
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from slotwise.config.environments.spark import SparkEnvironment
from slotwise.config.fields.secrets import MissingSecret, SecretRef
from slotwise.config.work import SparkWork
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.jobs import JobState, JobStatus
from slotwise.executors.protocol import Attempt, JobReport, Refused, Unreachable
from slotwise.executors.spark import logs, submission
from slotwise.executors.spark.driver_search import find_driver
from slotwise.executors.spark.http import HttpClient
from slotwise.executors.spark.logs import DriverLogs, WorkerClient
from slotwise.executors.spark.masters import MasterClient
from slotwise.executors.spark.wire import MasterListing

MAX_REMEMBERED_SECRETS = 256

_STATES = {
    "SUBMITTED": JobState.PENDING,
    "RUNNING": JobState.RUNNING,
    "FINISHED": JobState.SUCCEEDED,
    "FAILED": JobState.FAILED,  # it exited with an error
    "ERROR": JobState.FAILED,  # it could not be launched, or its worker was lost
    "KILLED": JobState.CANCELLED,
}
_FORGOTTEN = (
    "The master no longer knows {}. It forgets ended drivers when it restarts, and those beyond "
    "`spark.deploy.retainedDrivers`."
)
_NO_WORKER = "The master lists no worker for it."
_NO_WEB_UI = "No master's web UI has named its worker. Check the environment's web UI address."
_DROPPED = (
    "Spark dropped the driver, and gave no error. It does that when it loses touch with the "
    "driver's worker, or when a new leading master does not hear of the driver. The master's log "
    "says which."
)


class SparkExecutor:
    """Runs applications on one Spark standalone cluster."""

    def __init__(
        self, spec: SparkEnvironment, extra_secrets: Callable[[], Collection[str]] = tuple
    ) -> None:
        self._spec = spec
        self._extra_secrets = extra_secrets
        self._http = HttpClient(spec.request_timeout_s)
        self._masters = MasterClient(spec, self._http, self._quote_error)
        self._polled_at: Instant = 0.0
        # A secret may be changed while a driver that was given the old one still runs.
        self._sent_secrets: deque[str] = deque(maxlen=MAX_REMEMBERED_SECRETS)

    def lane(self, site: str | None) -> str:
        return "spark"

    def watch(self, on_end: Callable[[JobStatus], None]) -> None:
        pass  # a master reports an end only when it is asked

    def start(self, attempt: Attempt, may_send: Callable[[], bool]) -> JobStatus:
        work = SparkWork.model_validate(attempt.work)
        leader = self._masters.leader()
        secrets = self._secrets_to_send(work, leader)
        plain = {name: value for name, value in work.env.items() if isinstance(value, str)}
        conf = dict(self._spec.conf)
        if master_url := self._masters.addresses.master_url(leader):
            conf["spark.master"] = master_url
        request = submission.build_request(attempt, work, conf, plain | secrets)
        if not may_send():
            raise Unreachable("This node no longer leads.")
        return JobStatus(attempt.id, JobState.PENDING, self._masters.submit(leader, request))

    def poll(self, attempts: Sequence[Attempt]) -> JobReport:
        listing = None
        with suppress(Unreachable):  # each driver can still be asked for on the REST server
            listing = self._masters.listing()
        workers = WorkerClient(self._http)
        statuses = []
        for attempt in attempts:
            try:
                statuses.append(self._read_status(attempt, listing, workers))
            except Unreachable as error:
                self.probe()  # if no master answers, asking for each driver would only wait
                unread = JobStatus(
                    attempt.id, JobState.UNREADABLE, attempt.job_id, detail=str(error)
                )
                statuses.append(unread)
        self._polled_at = time.time()
        return JobReport(statuses)

    def cancel(self, attempt: Attempt) -> None:
        if attempt.job_id:
            self._masters.kill(attempt.job_id)

    def find(self, attempt: Attempt, claimed: Collection[str]) -> JobStatus | None:
        listing, workers = self._masters.listing(), WorkerClient(self._http)
        driver = find_driver(attempt, claimed, listing, workers)
        if driver is None:
            return None
        return self._read_status(replace(attempt, job_id=driver.id), listing, workers)

    def logs(self, attempt: Attempt) -> str | None:
        return self._logs(attempt, WorkerClient(self._http)).text() or None

    def forget(self, attempt_ids: Sequence[str]) -> None:
        pass  # nothing is kept

    def probe(self) -> None:
        self._masters.leader()

    def survey(self, site: str) -> JobReport:
        return JobReport()  # others' drivers belong to no site, and take none of our slots

    def close(self) -> None:
        self._http.close()

    def _secrets_to_send(self, work: SparkWork, leader: str) -> dict[str, str]:
        try:
            secrets = _secrets(work)
        except MissingSecret as error:
            raise Refused(str(error)) from None
        if secrets and not self._spec.may_carry_secrets(leader):
            raise Refused(
                f"http:// would send the secret for {min(secrets)} unencrypted. Use https://, or "
                "allow http:// in the environment."
            )
        for value in secrets.values():
            with suppress(ValueError):  # moved to the end, so that it is the last to be forgotten
                self._sent_secrets.remove(value)
            self._sent_secrets.append(value)
        return secrets

    def _secrets_to_mask(self, attempt: Attempt | None = None) -> list[str]:
        own = _secrets(SparkWork.model_validate(attempt.work)) if attempt else {}
        return [*own.values(), *self._sent_secrets, *self._extra_secrets()]

    def _quote_error(self, message: str, attempt: Attempt | None = None) -> str:
        """Make a master's error safe to show, since it may quote the request.

        Masking comes first, as a cut could split a secret.
        """
        try:
            return logs.without_frames(logs.mask_secrets(message, self._secrets_to_mask(attempt)))
        except MissingSecret as error:
            return f"Spark's error cannot be shown. {error}"

    def _read_status(
        self, attempt: Attempt, listing: MasterListing | None, workers: WorkerClient
    ) -> JobStatus:
        assert attempt.job_id is not None
        spark_state, worker_id, message = self._state_of(attempt.job_id, listing)
        if spark_state is None:
            detail = _FORGOTTEN.format(attempt.job_id)
            return JobStatus(attempt.id, JobState.GONE, attempt.job_id, detail=detail)
        if spark_state not in _STATES:  # UNKNOWN, while a new leader waits to hear from the worker
            detail = f"Spark gives the state of {attempt.job_id} as {spark_state}."
            return JobStatus(attempt.id, JobState.UNREADABLE, attempt.job_id, detail=detail)
        state = _STATES[spark_state]
        handle = _handle(attempt, state, listing, worker_id)
        # Spark does not say when a driver began: at once, or else when it is first seen to have.
        began_at = time.time() if "waited" in handle else attempt.sent_at
        never_began = state is JobState.PENDING or (spark_state == "KILLED" and worker_id is None)
        seen = JobStatus(
            attempt.id, state, attempt.job_id, None if never_began else began_at, handle=handle
        )
        if state in (JobState.PENDING, JobState.RUNNING):
            return seen
        attempt = replace(attempt, handle=handle)
        found = self._logs(attempt, workers) if seen.began_at else DriverLogs("", "")
        if state is JobState.FAILED:
            seen = replace(seen, detail=self._why_failed(attempt, spark_state, message, found))
        return self._ended(attempt, seen, found, listing)

    def _why_failed(
        self, attempt: Attempt, spark_state: str, message: str, found: DriverLogs
    ) -> str:
        if message.strip():
            return f"The driver failed. {self._quote_error(message, attempt)}"
        if spark_state == "ERROR":  # it did not end by itself, so its log holds no cause
            return _DROPPED
        return f"The driver failed. {found.cause(is_python=_is_python(attempt))}".strip()

    def _state_of(
        self, driver_id: str, listing: MasterListing | None
    ) -> tuple[str | None, str | None, str]:
        """The driver's state, its worker, and any error, which only the REST server gives."""
        driver = listing.drivers.get(driver_id) if listing else None
        if driver and driver.state != "ERROR":
            return driver.state, None if driver.worker_id == "None" else driver.worker_id, ""
        answer = self._masters.status(driver_id)
        return answer.state, answer.worker_id, answer.message

    def _ended(
        self, attempt: Attempt, seen: JobStatus, found: DriverLogs, listing: MasterListing | None
    ) -> JobStatus:
        """Add the output and the end. After a gap in polling, the times are its applications'."""
        seen = replace(seen, ended_at=time.time(), output=found.text() or None)
        was_unwatched = time.time() - self._polled_at > MINUTE + self._spec.poll_every_s
        if was_unwatched and listing and (span := _application_span(attempt, found, listing)):
            began_at = span[0] if "waited" in attempt.handle else min(attempt.sent_at, span[0])
            seen = replace(seen, began_at=began_at, ended_at=span[1])
        return seen

    def _logs(self, attempt: Attempt, workers: WorkerClient) -> DriverLogs:
        """The driver's logs. If they cannot be read or masked, the reason takes their place."""
        try:
            if attempt.job_id is None or "worker" not in attempt.handle:
                raise Unreachable(_NO_WORKER if "link" in attempt.handle else _NO_WEB_UI)
            return workers.logs(
                attempt.handle["worker"], attempt.job_id, self._secrets_to_mask(attempt)
            )
        except (Unreachable, MissingSecret) as error:
            return DriverLogs("", f"Its log could not be copied. {error}\n")


def _handle(
    attempt: Attempt, state: JobState, listing: MasterListing | None, worker_id: str | None
) -> dict[str, str]:
    """The attempt's handle: whether the driver was seen waiting, its worker, and a link."""
    handle = dict(attempt.handle)
    if state is JobState.PENDING:
        handle["waited"] = "yes"
    if listing and (worker := listing.workers.get(worker_id or "")):
        link = logs.page_url(worker, attempt.job_id or "", is_python=_is_python(attempt))
        handle |= {"worker": worker, "link": link}
    elif listing:
        handle.setdefault("link", listing.address)
    return handle


def _application_span(
    attempt: Attempt, found: DriverLogs, listing: MasterListing
) -> tuple[Instant, Instant] | None:
    """When the driver's applications began and ended. A master keeps no times for a driver."""
    named = set(re.findall(r"with app ID (\S+)", found.stderr))
    own_name = submission.application_name(attempt)
    spans = [
        (listing.instant(each.began_ms), listing.instant(each.began_ms + each.duration_ms))
        for each in listing.ended
        if each.id in named or each.name == own_name
    ]
    spans = [span for span in spans if span[1] >= attempt.sent_at]  # not of earlier attempts
    return (min(spans)[0], max(end for _, end in spans)) if spans else None


def _secrets(work: SparkWork) -> dict[str, str]:
    return {name: each.read() for name, each in work.env.items() if isinstance(each, SecretRef)}


def _is_python(attempt: Attempt) -> bool:
    return "main_class" not in attempt.work
