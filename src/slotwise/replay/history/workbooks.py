"""Reads the values in an xlsx workbook, a row at a time."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import openpyxl
from openpyxl.utils import column_index_from_string

from slotwise.replay.history.model import TOO_LARGE_HINT, HistoryError

_MAX_SHEETS = 50
_CHUNK_BYTES = 2**20
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d+):[A-Z]{1,3}(\d+)"')


def read_workbook(data: bytes, max_unpacked_bytes: int) -> list[tuple[str, Iterator[list[object]]]]:
    """Returns the name and the rows of each visible sheet."""
    with _refuse_if_damaged(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked_bytes = sum(part.file_size for part in archive.infolist())
    if unpacked_bytes > max_unpacked_bytes:
        limit = f"{max_unpacked_bytes // 2**20:,} MB"
        raise HistoryError(f"The workbook unpacks to more than {limit}. {TOO_LARGE_HINT}")
    with _refuse_if_damaged(), warnings.catch_warnings(action="ignore"):  # they are about styles
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    return [(sheet.title, _rows(sheet)) for sheet in visible[:_MAX_SHEETS]]


def _rows(sheet: Any) -> Iterator[list[object]]:
    """Yields a sheet's rows. A value that a crosstab merged down a column is repeated in each."""
    with _refuse_if_damaged():
        with sheet._get_source() as xml:  # openpyxl lists merges only with all cells in memory
            merges = _merges(xml)
        sheet.reset_dimensions()  # some writers state them wrongly
        repeated: dict[int, tuple[int, object]] = {}  # column -> the last row, and the value
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
            row = list(values)
            for column, last in merges.pop(number, ()):
                repeated[column] = last, row[column] if column < len(row) else None
            for column, (last, value) in repeated.items():
                if number <= last and column < len(row):
                    row[column] = value
            yield row


def _merges(xml: IO[bytes]) -> dict[int, set[tuple[int, int]]]:
    """Returns the column and the last row of each merged range, keyed by its first row."""
    merges, text = defaultdict(set), b""
    while chunk := xml.read(_CHUNK_BYTES):
        text = text[-64:] + chunk
        for letters, first, last in _MERGED.findall(text):
            merges[int(first)].add((column_index_from_string(letters.decode()) - 1, int(last)))
    return merges


@contextmanager
def _refuse_if_damaged() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        hint = "Unpack it, or save it again."
        raise HistoryError(f"This is no xlsx workbook, or a damaged one. {hint}") from error
