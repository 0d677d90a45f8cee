"""A replay's runs as CSV, a row for each row of the history, in its order."""

import csv
import heapq
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import TextIO

from slotwise.core.clock import Instant
from slotwise.core.runs import Status
from slotwise.replay.history.model import History
from slotwise.replay.jobs import Job, Outcome
from slotwise.spreadsheet import as_text

COLUMNS = ("site", "task", "submitted_at", "started_at", "ended_at", "status", "reason")

_Placed = tuple[int, list[str | None]]  # a row, after so many jobs


def write_runs(file: TextIO, history: History, outcomes: Sequence[Outcome]) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    rows = heapq.merge(_left_out(history), _replayed(history.jobs, outcomes), key=itemgetter(0))
    writer.writerows(row for _, row in rows)


def _left_out(history: History) -> Iterator[_Placed]:
    for gap in history.gaps:
        names = as_text(gap.site), as_text(gap.title)
        yield gap.jobs_before, [*names, "", "", "", Status.SKIPPED, f"left out: {gap.cause}"]


def _replayed(jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> Iterator[_Placed]:
    for jobs_before, (job, it) in enumerate(zip(jobs, outcomes, strict=True)):
        times = map(_iso, (job.submitted_at, it.started_at, it.ended_at))
        yield jobs_before, [as_text(job.site), as_text(job.title), *times, it.status, it.reason]


def _iso(instant: Instant | None) -> str:
    if instant is None:
        return ""
    return datetime.fromtimestamp(instant, UTC).isoformat().replace("+00:00", "Z")
