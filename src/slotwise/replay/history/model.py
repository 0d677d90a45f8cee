"""The options for reading a history, and the results and errors of reading it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo

from slotwise.replay.jobs import HistoryJob

TOO_LARGE_HINT = "Export a shorter period, or fewer columns."

_MAX_EXAMPLES = 3


class HistoryError(ValueError):
    """The file cannot be read without guessing. The message says how to resolve that."""


class NotAJob(Exception):
    """Leaves one row out. The cause is worded to follow a count: "12 rows: system job"."""

    def __init__(self, cause: str, value: str = "") -> None:
        self.cause, self.value = cause, value


class UnreadableRow(NotAJob):
    """Leaves out a row that may well be a job, because one of its cells makes no sense."""


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """What the user can specify when the file itself is ambiguous."""

    columns: Mapping[str, str] = field(default_factory=dict)  # field -> header
    dates: Literal["dmy", "mdy"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None
    zone: ZoneInfo | None = None  # for times with no zone, unless the export is in UTC
    environment: str | None = None  # the one wanted, if the file has several


@dataclass(slots=True)
class LeftOutGroup:
    """The rows that were left out for one cause."""

    cause: str
    is_unreadable: bool
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, place: str) -> None:
        self.count += 1
        if len(self.examples) < _MAX_EXAMPLES:
            self.examples.append(place)

    def __str__(self) -> str:
        more = ", …" if self.count > len(self.examples) else ""
        return f"{self.count:,} × {self.cause}: {', '.join(self.examples)}{more}"


@dataclass(frozen=True, slots=True)
class LeftOutRow:
    """One row that was left out."""

    jobs_before: int
    site: str
    title: str
    cause: str


@dataclass(frozen=True, slots=True)
class History:
    """The jobs read from a file, and the rows that were left out."""

    source: str  # which kind of export it is
    jobs: list[HistoryJob]  # in the file's order
    left_out: list[LeftOutGroup]  # the commonest cause first
    notes: list[str]  # what was decided about the file as a whole
    left_out_rows: list[LeftOutRow]  # in the file's order
    has_titles: bool = False  # its jobs are named by their content, and not by a task

    @property
    def rows_left_out(self) -> int:
        return len(self.left_out_rows)
