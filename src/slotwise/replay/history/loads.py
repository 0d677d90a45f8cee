"""Reads a list of loads, saved in any of the ways that a history may be."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from slotwise.config import loads as keys
from slotwise.config.errors import ConfigError
from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import Outcome
from slotwise.core.model.tables import plain_name
from slotwise.replay.history.encodings import encoding_note
from slotwise.replay.history.layouts import LOADS, normalize_word
from slotwise.replay.history.model import (
    HistoryError,
    LeftOutGroup,
    NotAJob,
    ReadOptions,
    UnreadableRow,
)
from slotwise.replay.history.reader import (
    leave_out,
    non_data_row,
    read_time,
    refuse_cut_times,
    refuse_if_misread,
)
from slotwise.replay.history.sheets import read_sheets
from slotwise.replay.history.table import Table, read_table
from slotwise.replay.history.times import TimeParser
from slotwise.spreadsheet import unescape_formula

_EXPECTED = (
    "Expected the columns loaded_at, source and table, as `slotwise loads --csv` writes them. "
    "Name others with --column FIELD=HEADER."
)
_NO_LOAD = {normalize_word(it) for it in (Outcome.FAILED, Outcome.UNDER_WAY)}


class PastLoad(NamedTuple):
    at: Instant
    table: str  # source/table


@dataclass(frozen=True, slots=True)
class LoadsFile:
    loads: list[PastLoad]  # oldest first, each once
    left_out: list[LeftOutGroup]  # the commonest cause first
    notes: list[str]

    @property
    def rows_left_out(self) -> int:
        return sum(rows.count for rows in self.left_out)


def read_loads(data: bytes, options: ReadOptions | None = None) -> LoadsFile:
    options = options or ReadOptions()
    table = read_table(read_sheets(data, options.encoding), options, [LOADS], _EXPECTED)
    columns, time_title = table.columns, table.header.title("loaded_at")
    is_utc = normalize_word(time_title).endswith("utc")
    times = TimeParser(columns["loaded_at"], options, in_utc=is_utc)
    loads: set[PastLoad] = set()
    by_cause: dict[str, LeftOutGroup] = {}
    for line, *cells in zip(table.lines, *columns.values(), strict=True):
        row = dict(zip(columns, cells, strict=True))
        try:
            if (load := _load(table, line, row, times)) in loads:
                raise NotAJob("the same load again")
            loads.add(load)
        except NotAJob as raised:
            why = non_data_row(cells, row["loaded_at"], time_title) or raised
            leave_out(by_cause, why, table.place(line))
    left_out = sorted(by_cause.values(), key=lambda rows: -rows.count)
    if not loads:
        refuse_cut_times(table, "loaded_at")
    if table.lines:  # with none, the rows of upstream tasks may be all the loads that there are
        refuse_if_misread(len(loads), left_out, "loads")
        if not times.has_times_of_day:
            raise HistoryError(f'"{time_title}" holds dates with no time of day. Export the times.')
    notes = [*table.notes, *([] if is_utc else times.notes())]
    if table.sheet.code_page:
        names = chain(columns["source"], columns["table"])
        notes.insert(0, encoding_note(table.sheet.code_page, names))
    return LoadsFile(sorted(loads), left_out, notes)


def _load(table: Table, line: int, row: dict[str, str], times: TimeParser) -> PastLoad:
    if line in table.too_wide:
        raise UnreadableRow("more cells than the header has")
    if normalize_word(row.get("outcome", "")) in _NO_LOAD:
        raise NotAJob("failed, or still under way")
    at = read_time(times, row["loaded_at"], table.header.title("loaded_at"))
    for field in ("source", "table"):
        if not row[field]:
            raise UnreadableRow(f"{table.header.title(field)} is blank")
    return PastLoad(at, _name(row["source"], row["table"]))


@lru_cache(maxsize=2**16)
def _name(source: str, table: str) -> str:
    name = "/".join(unescape_formula(str(it)).replace("\xa0", " ") for it in (source, table))
    try:
        return plain_name(keys.table(name))
    except ConfigError:
        raise UnreadableRow("not the name of a source and a table", name) from None
