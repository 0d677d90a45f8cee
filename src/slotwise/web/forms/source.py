"""The form for a source."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from slotwise.config.errors import config_error
from slotwise.config.fields.bounded import check_collections
from slotwise.config.fields.model import as_mapping
from slotwise.config.keys import Body
from slotwise.web.forms.fields import Field, NameField, TextArea
from slotwise.web.forms.form import FieldGroup, Form
from slotwise.web.forms.rows import Row, RowColumn, Rows

_PATTERNS = (
    ("weekly", "Weekly at"),
    ("daily", "Daily at"),
    ("monthly", "Monthly at"),
    ("every", "Every"),
    ("cron", "By cron"),
)
_TEXT_KEYS = ("days", "for", "timezone")


@dataclass(frozen=True)
class Closures(Rows):
    """A source's closures. The keys that have no column travel with their row, as JSON."""

    def rows_of(self, stored: Any) -> Iterable[Row]:
        for closure in stored:
            rest = dict(closure)
            pattern = next((key for key, _ in _PATTERNS if key in rest), _PATTERNS[0][0])
            texts = [_as_text(rest.pop(key, "")) for key in (pattern, *_TEXT_KEYS)]
            yield pattern, *texts, json.dumps(rest, sort_keys=True) if rest else ""

    def value_of(self, rows: list[Row]) -> Any:
        return [_closure(index, row) for index, row in enumerate(rows)]

    def describe_row(self, row: Row) -> str:
        pattern, when, days, lasts, zone, _ = row
        parts = (
            when and f"{dict(_PATTERNS).get(pattern, pattern)} {when}",
            days and f"on {days}",
            lasts and f"for {lasts}",
            zone and f"in {zone}",
            (kept := self.note_on(row)) and f"({kept})",
        )
        return " ".join(filter(None, parts))

    def note_on(self, row: Row) -> str:
        try:
            return "; ".join(_describe_keys(_kept_keys(row[-1])))
        except ValueError:
            return ""


def _as_text(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _describe_keys(keys: Body) -> Iterator[str]:
    return (f"{key.replace('_', ' ')}: {_as_text(value)}" for key, value in keys.items())


def _kept_keys(text: str) -> Body:
    try:
        check_collections(text.encode())
        return dict(as_mapping(json.loads(text or "{}")))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _closure(index: int, row: Row) -> Body:
    pattern, when, days, lasts, zone, kept = map(str.strip, row)
    try:
        closure = _kept_keys(kept)
    except ValueError:
        raise config_error("the row did not arrive whole", "Remove it.", at=(index,)) from None
    if not (when or closure):
        raise config_error("say when it closes", "Such as 22:00.", at=(index,))
    if not lasts:
        raise config_error("say how long it stays closed", "Such as 6h.", at=(index,))
    if pattern != "every":
        closure.pop("between", None)  # it has no column in which to clear it
    typed = zip((pattern, *_TEXT_KEYS), (when, days, lasts, zone), strict=True)
    return closure | {key: text for key, text in typed if text}


_HOSTS = Rows(
    "hosts",
    "Hosts",
    (RowColumn("host", "Host"),),
    "host",
    hint="Such as db.example.com or db.example.com:1521. A refresh or a flow that connects to one "
    "uses this source. Any other task names it under Reads.",
)
_CONCURRENT = Field(
    "concurrent",
    "Jobs at once",
    placeholder="No limit",
    hint="Across all sites and environments. Jobs that others start in Tableau count too.",
)
_CLOSURE_COLUMNS = (
    RowColumn("pattern", "Repeats", _PATTERNS),
    RowColumn("when", "Time"),
    RowColumn("days", "Days"),
    RowColumn("for", "For"),
    RowColumn("timezone", "Time zone"),
    RowColumn("kept", "", hidden=True),
)


def source_form(default_zone: str, *, is_new: bool) -> Form:
    hint = (
        "Nothing starts while it is closed, or if it would run into a closure. For example: Weekly "
        f"at, 22:00, sat, 6h. The time zone is {default_zone} unless you give another."
    )
    closures = Closures("closed", "Closures", _CLOSURE_COLUMNS, "closure", hint=hint)
    description = TextArea("description", "Description", hint="Only admins see it.")
    naming = [FieldGroup("", [NameField("name", "Name", required=True)])] if is_new else []
    return Form(
        [
            *naming,
            FieldGroup("Where it is", [_HOSTS]),
            FieldGroup("How it is protected", [_CONCURRENT, closures]),
            FieldGroup("About", [description]),
        ]
    )
