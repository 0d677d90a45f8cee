"""Converts times between this machine's clock, for executors, and the database's clock."""

import time
from dataclasses import replace

from slotwise.core.model.jobs import JobStatus, RemoteJob
from slotwise.engine.calls import Call, CallResult
from slotwise.executors.protocol import Duplicate, EndedListing, SiteListing
from slotwise.store.db.database import Database

_NEGLIGIBLE_S = 0.1


def machine_is_behind_s(database: Database) -> float:
    behind_s = database.now() - time.time()
    return behind_s if abs(behind_s) > _NEGLIGIBLE_S else 0.0


def to_machine(call: Call, behind_s: float) -> Call:
    if not behind_s:
        return call
    shifted = (replace(each, sent_at=each.sent_at - behind_s) for each in call.attempts)
    return replace(call, attempts=tuple(shifted), since=call.since - behind_s)


def from_machine(result: CallResult, behind_s: float) -> CallResult:
    if not behind_s:
        return result
    if isinstance(result.error, Duplicate) and result.error.job:
        result.error.job = _shift_status(result.error.job, behind_s)
    if isinstance(result.answer, EndedListing):
        return replace(result, answer=_shift_listing(result.answer, behind_s))
    if isinstance(result.answer, SiteListing):
        return replace(result, answer=_shift_content(result.answer, behind_s))
    statuses = [_shift_status(each, behind_s) for each in result.report.statuses]
    unfinished = {
        site: [_shift_job(each, behind_s) for each in jobs]
        for site, jobs in result.report.unfinished.items()
    }
    return replace(result, report=replace(result.report, statuses=statuses, unfinished=unfinished))


def _shift_status(status: JobStatus, by_s: float) -> JobStatus:
    if (content := status.content) and content.changed_at:
        status = replace(status, content=replace(content, changed_at=content.changed_at + by_s))
    return replace(
        status,
        began_at=status.began_at and status.began_at + by_s,
        ended_at=status.ended_at and status.ended_at + by_s,
    )


def _shift_listing(listing: EndedListing, by_s: float) -> EndedListing:
    outcomes = [
        replace(it, job=_shift_job(it.job, by_s), ended_at=it.ended_at + by_s)
        for it in listing.outcomes
    ]
    return replace(listing, outcomes=outcomes, until=listing.until + by_s)


def _shift_content(listing: SiteListing, by_s: float) -> SiteListing:
    items = [replace(it, changed_at=it.changed_at and it.changed_at + by_s) for it in listing.items]
    return replace(listing, items=items)


def _shift_job(job: RemoteJob, by_s: float) -> RemoteJob:
    return replace(
        job, created_at=job.created_at + by_s, began_at=job.began_at and job.began_at + by_s
    )
