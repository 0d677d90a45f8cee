"""Writes a replay's runs as CSV."""

import csv
import heapq
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import TextIO

from slotwise.core.model.clock import Instant
from slotwise.core.model.status import Status
from slotwise.replay.history.model import History
from slotwise.replay.jobs import HistoryJob, ReplayOutcome
from slotwise.replay.loads.replayer import ReplayedRun
from slotwise.spreadsheet import escape_formula

COLUMNS = ("site", "task", "submitted_at", "started_at", "ended_at", "status", "reason")
SOURCE_COLUMNS = ("sources", *(f"{name}_without_rules" for name in COLUMNS[3:]))

_PositionedRow = tuple[int, list[str | None]]  # the number of jobs before a row, and the row


def write_runs(
    file: TextIO,
    history: History,
    outcomes: Sequence[ReplayOutcome],
    without_rules: Sequence[ReplayOutcome] = (),
) -> None:
    """One row for each row of the history, in the same order.

    If the set-up has sources, `without_rules` are the outcomes with no limit or closure.
    """
    columns = COLUMNS + SOURCE_COLUMNS if without_rules else COLUMNS
    writer = csv.writer(file)
    writer.writerow(columns)
    replayed = _replayed(history.jobs, outcomes, without_rules)
    rows = heapq.merge(_left_out(history), replayed, key=itemgetter(0))
    writer.writerows(row + [""] * (len(columns) - len(row)) for _, row in rows)


def write_runs_on_loads(file: TextIO, runs: Sequence[ReplayedRun]) -> None:
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows(
        row for _, row in _replayed([it.job for it in runs], [it.outcome for it in runs], ())
    )


def _left_out(history: History) -> Iterator[_PositionedRow]:
    for row in history.left_out_rows:
        names = escape_formula(row.site), escape_formula(row.title)
        yield row.jobs_before, [*names, "", "", "", Status.SKIPPED, f"left out: {row.cause}"]


def _replayed(
    jobs: Sequence[HistoryJob],
    outcomes: Sequence[ReplayOutcome],
    without_rules: Sequence[ReplayOutcome],
) -> Iterator[_PositionedRow]:
    for jobs_before, (job, it) in enumerate(zip(jobs, outcomes, strict=True)):
        names = escape_formula(job.site), escape_formula(job.title)
        row = [*names, _iso(job.submitted_at), *_cells(it)]
        if without_rules:
            row += [escape_formula(" ".join(job.sources)), *_cells(without_rules[jobs_before])]
        yield jobs_before, row


def _cells(outcome: ReplayOutcome) -> list[str | None]:
    return [_iso(outcome.started_at), _iso(outcome.ended_at), outcome.status, outcome.reason]


def _iso(instant: Instant | None) -> str:
    if instant is None:
        return ""
    return datetime.fromtimestamp(instant, UTC).isoformat().replace("+00:00", "Z")
