"""Turns a file's bytes into rows of text, once for each way in which it might be read."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeAlias

from slotwise.replay.history.encodings import decode_text
from slotwise.replay.history.model import TOO_LARGE_HINT, HistoryError

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000

_MAX_UNPACKED_BYTES = 4 * MAX_BYTES
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Row: TypeAlias = tuple[int, list[str]]
"""The number of the line or row on which a row begins, and its cells."""


class StoredNumber(str):
    """A cell that the file stores as a number, so that its point is surely a decimal point."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Sheet:
    """One way to read a file as rows: a workbook's sheet, JSON, or text with one delimiter."""

    rows: Iterator[Row]
    unit: str  # what messages call a row: line, row or item
    name: str = ""  # in a workbook
    delimiter: str = ""
    code_page: str | None = None  # set if the text is not Unicode


def read_sheets(data: bytes, encoding: str | None) -> list[Sheet]:
    """Returns a workbook's sheets, a JSON array, or a text split by each usual delimiter."""
    if len(data) > MAX_BYTES:
        raise HistoryError(f"The file is larger than {MAX_BYTES // 2**20} MB. {TOO_LARGE_HINT}")
    if data.startswith(_ZIP):
        from slotwise.replay.history.workbooks import read_workbook  # slow to import

        found = read_workbook(data, _MAX_UNPACKED_BYTES)
        return [Sheet(_value_rows(rows), "row", name) for name, rows in found]
    if data.startswith(_OLD_OFFICE):
        raise HistoryError("This workbook is in the old format, or locked. Save it as xlsx or CSV.")
    text, code_page = decode_text(data, encoding)
    opening = "".join(text[:1000].split())
    if not opening:
        raise HistoryError("The file is empty.")
    if opening.startswith(("[{", "[]", "{")):
        return [Sheet(_json_rows(text), "item", code_page=code_page)]
    return [
        Sheet(_text_rows(text, mark), "line", delimiter=mark, code_page=code_page)
        for mark in ",;\t|"
    ]


def _text_rows(text: str, delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)  # Tableau's notes hold whole stack traces
    # A NUL is added to find an unclosed quote: without one, the NUL is a row of its own.
    lines = io.TextIOWrapper(
        io.BytesIO(f"{text}\n\0".encode(errors="replace")), "utf-8", newline=""
    )
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        if cells and cells[-1].endswith("\0"):
            if cells[-1].endswith("\n\0"):
                raise HistoryError(f"A quotation mark on line {line} is never closed.")
            if cells == ["\0"]:
                continue
        yield line, cells
        line = reader.line_num + 1


def _json_rows(text: str) -> Iterator[Row]:
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise HistoryError(f"This is not valid JSON: {error}.") from None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise HistoryError("Expected a JSON array of objects, as `slotwise runs --json` prints.")
    if not items:
        raise HistoryError("The file holds no jobs or loads.")
    keys = list(dict.fromkeys(key for item in items for key in item))
    if len(keys) > 1000:
        raise HistoryError("The objects have more than 1,000 different keys.")
    yield 0, keys
    for number, item in enumerate(items, 1):
        yield number, [_cell_text(item.get(key)) for key in keys]


def _value_rows(rows: Iterable[Iterable[object]]) -> Iterator[Row]:
    for number, values in enumerate(rows, 1):
        yield number, [_cell_text(value) for value in values]


def _cell_text(value: object) -> str:
    match value:
        case None:
            return ""
        case str() | bool():
            return str(value)
        case int() | float():
            return StoredNumber(repr(value).removesuffix(".0"))
        case timedelta():
            return StoredNumber(value.total_seconds())
        case datetime():
            return value.isoformat()
    return str(value)
