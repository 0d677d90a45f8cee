"""Executors go by this machine's clock and the engine by the database's, which may differ."""

import time
from dataclasses import replace

from slotwise.core.jobs import RemoteJob, Sighting
from slotwise.engine.calls import Call, Result
from slotwise.executors.protocol import Duplicate
from slotwise.store.database import Database

_NEGLIGIBLE_S = 0.1


def machine_is_behind_s(database: Database) -> float:
    behind_s = database.now() - time.time()
    return behind_s if abs(behind_s) > _NEGLIGIBLE_S else 0.0


def to_machine(call: Call, behind_s: float) -> Call:
    if not behind_s:
        return call
    shifted = (replace(each, sent_at=each.sent_at - behind_s) for each in call.attempts)
    return replace(call, attempts=tuple(shifted))


def from_machine(result: Result, behind_s: float) -> Result:
    if not behind_s:
        return result
    if isinstance(result.error, Duplicate) and result.error.job:
        result.error.job = _sighting(result.error.job, behind_s)
    sightings = [_sighting(each, behind_s) for each in result.report.sightings]
    unfinished = {
        site: [_job(each, behind_s) for each in jobs]
        for site, jobs in result.report.unfinished.items()
    }
    return replace(
        result, report=replace(result.report, sightings=sightings, unfinished=unfinished)
    )


def _sighting(seen: Sighting, by_s: float) -> Sighting:
    return replace(
        seen,
        began_at=seen.began_at and seen.began_at + by_s,
        ended_at=seen.ended_at and seen.ended_at + by_s,
    )


def _job(job: RemoteJob, by_s: float) -> RemoteJob:
    return replace(
        job, created_at=job.created_at + by_s, began_at=job.began_at and job.began_at + by_s
    )
