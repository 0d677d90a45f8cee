"""Fields that hold a list of rows, which the page's script adds, removes and moves."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar, TypeAlias

from slotwise.config.errors import KeyPath, config_error, quoted
from slotwise.config.keys import Body
from slotwise.web.forms.fields import Field, FormValues, Options, normalize_newlines

Row: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class RowColumn:
    """One control in each row of a `Rows` field."""

    name: str
    label: str
    options: Options = ()
    lookup: str = ""
    lines: bool = False  # its text may hold line breaks


@dataclass(frozen=True)
class Rows(Field):
    """A list of texts with one row for each, and the base of all fields that have rows."""

    widget = "rows"
    ordered: ClassVar[bool] = False

    columns: tuple[RowColumn, ...] = ()
    noun: str = "row"

    def rows_of(self, stored: Any) -> Iterable[Row]:
        return ((item,) for item in stored)

    def value_of(self, rows: list[Row]) -> Any:
        return [text for (text,) in rows]

    def rows(self, typed: FormValues) -> list[Row]:
        """Returns the rows in which something was typed."""
        cells = (typed.get(f"{self.name}.{column.name}", ()) for column in self.columns)
        return [
            row
            for row in zip_longest(*cells, fillvalue="")
            if any(
                cell.strip() for cell, it in zip(row, self.columns, strict=True) if not it.options
            )
        ]

    def show(self, body: Body) -> FormValues:
        stored = self.stored(body)
        return self._typed(list(self.rows_of(stored)) if stored else [])

    def own_values(self, typed: FormValues) -> FormValues:
        return self._typed(self.rows(typed))

    def value(self, typed: FormValues) -> Any:
        return self.value_of(self.rows(typed)) or None

    def row_at(self, path: KeyPath, typed: FormValues) -> int | None:
        return path[0] if path and isinstance(path[0], int) else None

    def _typed(self, rows: list[Row]) -> FormValues:
        return {
            f"{self.name}.{column.name}": [normalize_newlines(row[index]) for row in rows]
            for index, column in enumerate(self.columns)
        }


@dataclass(frozen=True)
class Pairs(Rows):
    """A mapping, with its keys in the first column."""

    def cells_of(self, value: Any) -> Row:
        return (value,)

    def entry_of(self, *cells: str) -> Any:
        return cells[0]

    def rows_of(self, stored: Any) -> Iterable[Row]:
        return ((name, *self.cells_of(stored[name])) for name in sorted(stored))

    def value_of(self, rows: list[Row]) -> Any:
        found = {}
        for name, *cells in rows:
            if name in found:
                raise config_error(f"{quoted(name)} is given twice", "Keep one.", at=(name,))
            found[name] = self.entry_of(*cells)
        return found

    def row_at(self, path: KeyPath, typed: FormValues) -> int | None:
        names = [row[0].strip() for row in self.rows(typed)]
        wanted = str(path[0]).strip() if path else None
        return names.index(wanted) if wanted is not None and wanted in names else None
