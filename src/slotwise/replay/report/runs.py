"""A replay's runs as CSV, a row for each job in the history's order."""

import csv
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TextIO

from slotwise.core.clock import Instant
from slotwise.replay.jobs import Job, Outcome
from slotwise.spreadsheet import as_text

COLUMNS = ("site", "task", "submitted_at", "started_at", "ended_at", "status", "reason")


def write_runs(file: TextIO, jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    for job, it in zip(jobs, outcomes, strict=True):
        times = map(_iso, (job.submitted_at, it.started_at, it.ended_at))
        writer.writerow([as_text(job.site), as_text(job.title), *times, it.status, it.reason])


def _iso(instant: Instant | None) -> str:
    if instant is None:
        return ""
    return datetime.fromtimestamp(instant, UTC).isoformat().replace("+00:00", "Z")
