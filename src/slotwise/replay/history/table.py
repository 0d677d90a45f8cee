"""Finds the table in a file, and keeps the columns of it that replay needs."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

from slotwise.config.errors import quoted
from slotwise.replay.history.layouts import FIELDS, Cells, Header, Layout, best_header, check_header
from slotwise.replay.history.model import TOO_LARGE_HINT, HistoryError, ReadOptions
from slotwise.replay.history.sheets import MAX_ROWS, Row, Sheet, StoredNumber

_MAX_TITLE_ROWS = 50
_NULLS = dict.fromkeys(("NULL", "Null", "null", "\\N", "(null)", "%null%", "N/A", "NA", "-"), "")
_NULLS |= dict.fromkeys(("n/a", "#N/A", "NaN", "nan", "NaT", "None", "–", "—"), "")
_NAMES = ("site", "task", "source", "table")  # which may really be called "NA"


@dataclass(frozen=True, slots=True)
class Table:
    """The columns that replay needs, as text, and the line that each row came from."""

    sheet: Sheet
    header: Header
    lines: list[int]
    columns: dict[str, list[str]]  # every field that the file has
    too_wide: set[int]  # the lines with more cells than the header
    notes: list[str]

    def rows(self) -> Iterator[tuple[int, Cells]]:
        blank = [""] * len(self.lines)
        columns = (self.columns.get(field, blank) for field in FIELDS)
        return zip(self.lines, map(Cells, *columns), strict=True)

    def place(self, line: int) -> str:
        return f"{self.sheet.unit} {line}"


def read_table(
    sheets: list[Sheet], options: ReadOptions, layouts: Sequence[Layout], expected: str
) -> Table:
    """`expected` says which columns the file should have, in case it has none of them."""
    found = [(it, header) for it in sheets if (header := _find_header(it, options, layouts))]
    if not found:
        raise HistoryError("The file is empty.")
    sheet, header = max(found, key=lambda it: (it[1].fit, len(it[1].cells)))
    if not header.places and not options.columns:
        raise HistoryError(f"No header row was found. {expected}")
    check_header(header, options)
    others = [
        it.name
        for it, other_header in found
        if it.name and it is not sheet and not other_header.missing
    ]
    notes = [f"Only the sheet {quoted(sheet.name)} was read, not {quoted(it)}." for it in others]
    return _read_rows(sheet, header, notes)


def _find_header(sheet: Sheet, options: ReadOptions, layouts: Sequence[Layout]) -> Header | None:
    """Reads up to the first complete header, or returns the closest match if there is none."""
    near = []
    try:
        for _, cells in islice(sheet.rows, _MAX_TITLE_ROWS):
            header = best_header(cells, options, layouts)
            if not header.missing:
                return header
            if not sheet.delimiter:
                _refuse_unsplit(cells, options, layouts)
            near.append(header)
    except HistoryError:
        if not sheet.delimiter:  # with the wrong delimiter, quotes may seem unclosed
            raise
    return max(near, key=lambda header: (header.fit, len(header.cells)), default=None)


def _refuse_unsplit(cells: list[str], options: ReadOptions, layouts: Sequence[Layout]) -> None:
    splits = ("".join(cells).split(mark) for mark in ",;")
    if any(not best_header(it, options, layouts).missing for it in splits):
        raise HistoryError(
            "Each row is in one cell: the spreadsheet did not split the file into columns. "
            "Replay the file as it was exported."
        )


def _split_wrapped_line(cells: list[str], delimiter: str, width: int) -> list[str]:
    """Splits a line that a spreadsheet took for a single cell, and so quoted when saving."""
    inner = next(csv.reader([" ".join(cells[0].splitlines())], delimiter=delimiter))
    return inner if len(inner) == width else cells


def _read_rows(sheet: Sheet, header: Header, notes: list[str]) -> Table:
    width, pick = len(header.cells), itemgetter(*header.places.values())
    lines, picked, too_wide = [], [], set()
    for line, cells in _non_empty(sheet.rows):
        if len(cells) == 1 and sheet.delimiter:
            cells = _split_wrapped_line(cells, sheet.delimiter, width)
        if len(cells) < width:
            cells += [""] * (width - len(cells))
        elif len(cells) > width and sheet.delimiter and "".join(cells[width:]).strip():
            too_wide.add(line)
        lines.append(line)
        picked.append(pick(cells))
    columns = {
        field: _clean_cells([row[at] for row in picked], {} if field in _NAMES else _NULLS)
        for at, field in enumerate(header.places)
    }
    return Table(sheet, header, lines, columns, too_wide, notes)


def _non_empty(rows: Iterator[Row]) -> Iterator[Row]:
    filled = (row for row in rows if any(map(str.strip, row[1])))
    yield from islice(filled, MAX_ROWS)
    if next(filled, None):
        raise HistoryError(f"The file has more than {MAX_ROWS:,} rows. {TOO_LARGE_HINT}")


def _clean_cells(cells: list[str], nulls: dict[str, str]) -> list[str]:
    trimmed = (cell if type(cell) is StoredNumber else cell.strip() for cell in cells)
    return [nulls.get(cell, cell) for cell in trimmed]
