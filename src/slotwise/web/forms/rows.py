"""Fields that hold a list of rows, which the page's script adds, removes and moves."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, ClassVar, TypeAlias

from slotwise.config.errors import KeyPath, config_error, quoted
from slotwise.config.keys import Body
from slotwise.web.forms.fields import (
    Clash,
    Difference,
    Field,
    FormValues,
    Merged,
    Options,
    normalize_newlines,
    word_for,
)
from slotwise.web.forms.merging import merge_sets, merge_values

Row: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class RowColumn:
    """One control in each row of a `Rows` field."""

    name: str
    label: str
    options: Options = ()
    lookup: str = ""
    lines: bool = False  # its text may hold line breaks
    hidden: bool = False  # it carries what the row must keep, and has no control for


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

    def describe(self, typed: FormValues) -> str:
        return "\n".join(map(self.describe_row, self.rows(typed)))

    def describe_row(self, row: Row) -> str:
        cells = zip(self.columns, row, strict=True)
        return " ".join(word_for(column.options, cell) for column, cell in cells)

    def note_on(self, row: Row) -> str:
        """Says what the row's hidden columns hold."""
        return ""

    def combine(self, was: FormValues, theirs: FormValues, yours: FormValues) -> FormValues | None:
        rows = self.combine_rows(*map(self.rows, (was, theirs, yours)))
        return None if rows is None else self._typed(rows)

    def combine_rows(self, was: list[Row], theirs: list[Row], yours: list[Row]) -> list[Row] | None:
        return merge_sets(was, theirs, yours, empty_is_all=self.empty_is_all)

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

    def differences(self, one: FormValues, other: FormValues) -> list[Difference]:
        return [
            Difference(self.label_of(name), self._describe(before), self._describe(after))
            for name, (before, after) in self._by_name(one, other).items()
            if before != after
        ]

    def merge(self, was: FormValues, theirs: FormValues, yours: FormValues) -> Merged:
        rows, clashes = [], []
        for name, (their, your, old) in self._by_name(theirs, yours, was).items():
            entry = self.combine_entry(old, their, your)
            if entry is None:
                both = self._describe(their), self._describe(your)
                clashes.append(Clash(self.label_of(name), *both, self.clash_cause))
            rows += your if entry is None else entry
        return Merged(self._typed(rows), clashes)

    def combine_entry(
        self, was: list[Row], theirs: list[Row], yours: list[Row]
    ) -> list[Row] | None:
        """Merges the rows of one name."""
        return merge_values(was, theirs, yours)

    def label_of(self, name: str) -> str:
        return f"{self.full_label}: {name}"

    def _by_name(self, *versions: FormValues) -> dict[str, list[list[Row]]]:
        """Returns, for each name, its rows in each of the versions."""
        found: defaultdict[str, list[list[Row]]] = defaultdict(lambda: [[] for _ in versions])
        for index, typed in enumerate(versions):
            for row in self.rows(typed):
                found[row[0]][index].append(row)
        return found

    def _describe(self, rows: list[Row]) -> str:
        return "\n".join(map(self.describe_row, rows))
