"""Reads a file's jobs, and records why any other row was left out."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from slotwise.config.errors import quoted
from slotwise.core.model.clock import DAY, NEVER, Instant
from slotwise.replay.history import keywords, numbers
from slotwise.replay.history.encodings import encoding_note
from slotwise.replay.history.layouts import (
    FIELDS,
    LAYOUTS,
    OWN_RUNS,
    TIME_FIELDS,
    Cells,
    normalize_word,
)
from slotwise.replay.history.model import (
    History,
    HistoryError,
    LeftOutGroup,
    LeftOutRow,
    NotAJob,
    ReadOptions,
    UnreadableRow,
)
from slotwise.replay.history.sheets import read_sheets
from slotwise.replay.history.table import Table, read_table
from slotwise.replay.history.times import TimeParser
from slotwise.replay.jobs import HistoryJob
from slotwise.spreadsheet import unescape_formula

_LONGEST_JOB_S = 30 * DAY
_ID = re.compile(r"\d{1,18}")
_TOTAL = re.compile(r"(grand|sub)?(totals?|totaal|totale|sum|summe|gesamt\w*)(general)?")
_MINUTES_AND_SECONDS = re.compile(r"\d\d:\d\d[.,]\d")  # how Excel shows a time with a fraction
_SPREADSHEET_HINT = "Replay the file as it was exported, or save the workbook as xlsx."
_EXPECTED = (
    "Expected the columns site, task, submitted_at and duration_s, or an export of Tableau's jobs. "
    f"Name others with --column FIELD=HEADER, where FIELD is one of: {', '.join(FIELDS)}."
)
_CONTENT_ID = re.compile(r"(?:Workbook|Datasource|Flow)\W+(?:n\W+)?(\d+)")


def read_history(data: bytes, options: ReadOptions | None = None) -> History:
    options = options or ReadOptions()
    sheets = read_sheets(data, options.encoding)
    try:
        return _history(read_table(sheets, options, LAYOUTS, _EXPECTED), options)
    except HistoryError as error:
        if sheets and sheets[0].code_page:  # a wrong encoding may be the cause
            raise HistoryError(f"{error}\n{encoding_note(sheets[0].code_page)}") from None
        raise


def _history(table: Table, options: ReadOptions) -> History:
    reader = _RowReader(table, options)
    jobs: list[HistoryJob] = []
    left_out_rows: list[LeftOutRow] = []
    by_cause: dict[str, LeftOutGroup] = {}
    time_title = table.header.title("submitted_at")
    for line, cells in table.rows():
        try:
            if line in table.too_wide:
                raise UnreadableRow("more cells than the header has")
            jobs.append(reader.job(cells))
        except NotAJob as raised:
            why = non_data_row(cells, cells.submitted_at, time_title) or raised
            leave_out(by_cause, why, table.place(line))
            left_out_rows.append(LeftOutRow(len(jobs), *reader.names(cells), why.cause))
    if not jobs:
        refuse_cut_times(table, "submitted_at")
    left_out = sorted(by_cause.values(), key=lambda rows: -rows.count)
    refuse_if_misread(len(jobs), left_out, "jobs to replay")
    if not reader.times.has_times_of_day:
        raise HistoryError(
            f'"{time_title}" holds dates with no time of day. '
            "Export exact times; in Tableau, choose Exact Date for the field."
        )
    notes = [*table.notes, *reader.notes()]
    if table.sheet.code_page:
        names = chain(table.columns.get("site", ()), table.columns["task"])
        notes.insert(0, encoding_note(table.sheet.code_page, names))
    layout = table.header.layout
    return History(layout.name, jobs, left_out, notes, left_out_rows, layout.is_tableau)


def read_time(times: TimeParser, text: str, title: str) -> Instant:
    try:
        return times.instant(text)
    except HistoryError:
        raise
    except (ValueError, OverflowError):
        fault = "is not a time" if text else "is blank"
        raise UnreadableRow(f"{title} {fault}", text) from None


def leave_out(by_cause: dict[str, LeftOutGroup], why: NotAJob, place: str) -> None:
    rows = by_cause.setdefault(why.cause, LeftOutGroup(why.cause, isinstance(why, UnreadableRow)))
    rows.add(place + (f" ({quoted(why.value)})" if why.value else ""))


def refuse_cut_times(table: Table, field: str) -> None:
    if any(map(_MINUTES_AND_SECONDS.fullmatch, table.columns[field])):
        raise HistoryError(
            f'"{table.header.title(field)}" holds only minutes and seconds: a spreadsheet '
            f"dropped the dates when it saved the file as text. {_SPREADSHEET_HINT}"
        )


def non_data_row(cells: Sequence[str], time: str, time_title: str) -> NotAJob | None:
    """Recognises a row that is meant only for people: a repeated header, a total or a remark."""
    if normalize_word(time) == normalize_word(time_title):
        return NotAJob("the header again")
    if not any(char.isdigit() for char in time):
        if any(_TOTAL.fullmatch(normalize_word(cell)) for cell in cells):
            return NotAJob("a total")
        if sum(map(bool, cells)) <= 1:
            return NotAJob("a remark", max(cells))
    return None


def refuse_if_misread(read: int, left_out: list[LeftOutGroup], wanted: str) -> None:
    unreadable = sum(rows.count for rows in left_out if rows.is_unreadable)
    if not read or unreadable > read:
        opening = "Most rows cannot be read." if read else f"The file holds no {wanted}."
        lines = [opening, *(f"  {rows}" for rows in left_out)]
        if unreadable:
            lines.append("If the wrong column was read, name another with --column FIELD=HEADER.")
        raise HistoryError("\n".join(lines))


class _RowReader:
    """Reads rows, using the formats that were detected for the file as a whole."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self._header, self._columns = table.header, table.columns
        self._layout = table.header.layout
        self._titles = {field: table.header.title(field) for field in table.columns}
        self._has_ends = {"started_at", "ended_at"} <= table.columns.keys()
        texts = chain.from_iterable(table.columns.get(field, ()) for field in TIME_FIELDS)
        self.times = TimeParser(texts, options, in_utc=table.header.is_in_utc(options))
        self._decimal_mark = self._find_decimal_mark(table, options)
        self._environments = set(table.columns.get("environment", ())) - {""}
        self._wanted = options.environment if options.environment in self._environments else None
        self._task_ids = _task_id_by_item(table) if "task_id" in table.columns else {}
        self._seen: set[tuple[str, ...]] = set()

    def _find_decimal_mark(self, table: Table, options: ReadOptions) -> str | None:
        """Returns None if durations must be worked out from the start and the end instead."""
        try:
            durations = table.columns.get("duration_s", ())
            return numbers.decimal_mark(durations, table.sheet.delimiter, options)
        except HistoryError:
            if self._has_ends:
                return None
            raise

    def notes(self) -> list[str]:
        notes = self.times.notes()
        if self.times.are_whole_minutes and self._has_ends:
            notes.append(
                "The times have no seconds, so what is measured between them can be a minute out. "
                f"A spreadsheet drops them when it saves text. {_SPREADSHEET_HINT}"
            )
        if len(self._environments) > 1 and not self._wanted:
            notes.append(
                f"The runs of {len(self._environments)} environments share the slots here. "
                "`slotwise runs --environment NAME` lists those of one."
            )
        return notes

    def job(self, cells: Cells) -> HistoryJob:
        is_tableau = self._layout.is_tableau
        kind, incremental = keywords.parse_kind(cells.kind, is_tableau)
        if self._wanted and cells.environment != self._wanted:
            raise NotAJob("of another environment", cells.environment)
        succeeded = keywords.parse_succeeded(cells.status)
        submitted_at = self._instant(cells.submitted_at, "submitted_at")
        started_at = self._instant(cells.started_at, "started_at") if cells.started_at else None
        duration_s = self._duration_s(cells, started_at)
        if data_wait_s := self._data_wait_s(cells):  # it wanted no slot until then
            submitted_at = min(submitted_at + data_wait_s, started_at or NEVER)
        incremental = incremental or keywords.parse_flag(cells.incremental, "incremental")
        site, title = self.names(cells)
        if not site or not title:
            raise UnreadableRow(f"{self._header.title('task' if site else 'site')} is blank")
        task = title
        if is_tableau:
            task_id = numbers.strip_decimals(cells.task_id) or self._task_ids.get(_item(cells))
            item = (
                f"{normalize_word(cells.item_type)} {task_id}"
                if task_id
                else " ".join(_item(cells)[2:])
            )
            task = f"{kind} {item}"
        job = HistoryJob(
            site=site,
            task=f"{task} (incremental)" if incremental else task,
            title=title,
            submitted_at=submitted_at,
            duration_s=duration_s,
            kind=kind,
            priority=keywords.parse_priority(cells.priority, is_tableau),
            incremental=incremental,
            run_now=keywords.parse_flag(cells.run_now, "run_now"),
            started_at=started_at,
            succeeded=succeeded,
            tie_break=self._tie_break(cells),
            hosts_cell=unescape_formula(cells.hosts),
            sources_cell=cells.sources,
        )
        self._refuse_repeat(cells)
        return job

    def _tie_break(self, cells: Cells) -> int:
        """Orders jobs that arrived at the same time by their run ids.

        `slotwise runs` lists the newest first, so file order would reverse every schedule's tasks.
        """
        return int(cells.job_id) if self._layout is OWN_RUNS and _ID.fullmatch(cells.job_id) else 0

    def _instant(self, text: str, field: str) -> Instant:
        return read_time(self.times, text, self._titles[field])

    def _data_wait_s(self, cells: Cells) -> float:
        if not cells.data_wait_s:
            return 0.0
        with suppress(ValueError):
            if (wait_s := numbers.parse_seconds(cells.data_wait_s, self._decimal_mark or ".")) >= 0:
                return wait_s
        cause = f"{self._titles['data_wait_s']} is not a number of seconds"
        raise UnreadableRow(cause, cells.data_wait_s)

    def _duration_s(self, cells: Cells, started_at: Instant | None) -> float:
        # Tableau may count the seconds of a job that is still running, or that never ran.
        if self._has_ends and (self._layout.is_tableau or not cells.duration_s):
            if not cells.ended_at:
                raise NotAJob(keywords.UNFINISHED)
            if started_at is None:
                raise NotAJob("ended without starting")
        if cells.duration_s and self._decimal_mark:
            try:
                duration_s = numbers.parse_seconds(cells.duration_s, self._decimal_mark)
            except ValueError:
                cause = f"{self._header.title('duration_s')} is not a number of seconds"
                raise UnreadableRow(cause, cells.duration_s) from None
            if started_at is not None and cells.ended_at:
                with suppress(UnreadableRow):  # the duration is usable without the end time
                    measured_s = self._instant(cells.ended_at, "ended_at") - started_at
                    duration_s = numbers.reconcile_duration(
                        cells.duration_s, duration_s, measured_s
                    )
        elif started_at is not None and cells.ended_at:
            duration_s = round(self._instant(cells.ended_at, "ended_at") - started_at, 6)
        else:
            raise NotAJob("no duration, so probably unfinished")
        if not 0 <= duration_s <= _LONGEST_JOB_S:
            fault = "ends before it starts" if duration_s < 0 else "runs for more than 30 days"
            raise UnreadableRow(fault, cells.duration_s)
        return duration_s

    def names(self, cells: Cells) -> tuple[str, str]:
        site, title = _name(cells.site), _name(cells.task)
        if self._layout.is_tableau:
            site = numbers.strip_decimals(site) or (
                "(no site)" if "site" in self._columns else "default"
            )
            return site, title or cells.task_id or "(no title)"
        return site, title.removeprefix(f"{site}/") if self._layout is OWN_RUNS else title

    def _refuse_repeat(self, cells: Cells) -> None:
        """Leaves out a job that overlapping exports repeat.

        The id alone is not trusted, because spreadsheets round long numbers.
        """
        if cells.job_id:
            key = (cells.job_id, cells.submitted_at, cells.started_at, cells.task)
            if key in self._seen:
                raise NotAJob("the same job again", cells.job_id)
            self._seen.add(key)


@lru_cache(maxsize=2**16)
def _name(text: str) -> str:
    return unicodedata.normalize("NFC", unescape_formula(str(text))).replace("\xa0", " ")


def _item(cells: Cells) -> tuple[str, ...]:
    """Identifies the content that a Tableau job works on, without using its task id."""
    content = _CONTENT_ID.search(cells.args)
    named = normalize_word(cells.item_type), _name(cells.task), content[1] if content else ""
    return cells.site, normalize_word(cells.kind), *named


def _task_id_by_item(table: Table) -> dict[tuple[str, ...], str]:
    """Maps each item that has just one task id to that id, for manual refreshes, which lack one."""
    if all(table.columns["task_id"]):
        return {}
    ids = defaultdict(set)
    for _, cells in table.rows():
        if cells.task_id:
            ids[_item(cells)].add(numbers.strip_decimals(cells.task_id))
    return {item: found.pop() for item, found in ids.items() if len(found) == 1}
