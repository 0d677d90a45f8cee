"""The fields of a command task."""

import shlex
from dataclasses import dataclass
from typing import Any, ClassVar

from slotwise.config.errors import config_error
from slotwise.config.keys import Body
from slotwise.web.forms.fields import (
    CommaList,
    Field,
    FormValues,
    Options,
    first_value,
    normalize_newlines,
    word_for,
)
from slotwise.web.forms.kinds.base import WorkForm
from slotwise.web.forms.rows import Pairs, Row, RowColumn

_SOURCES = (
    ("text", "is the text"),
    ("secret_env", "is the secret in variable"),
    ("secret_file", "is the secret in file"),
)


@dataclass(frozen=True)
class CommandField(Field):
    """A shell command, or a list of arguments. Shell quoting shows any list without loss."""

    widget = "command"
    options: ClassVar[Options] = (
        ("shell", "Through the shell"),
        ("direct", "Directly, as a program and its arguments"),
    )

    def show(self, body: Body) -> FormValues:
        stored = self.stored(body) or ""
        text, way = (stored, "shell") if isinstance(stored, str) else (shlex.join(stored), "direct")
        return {self.name: [normalize_newlines(text)], f"{self.name}.way": [way]}

    def own_values(self, typed: FormValues) -> FormValues:
        return {name: [first_value(typed, name)] for name in (self.name, f"{self.name}.way")}

    def value(self, typed: FormValues) -> Any:
        text = first_value(typed, self.name)
        if not text.strip():
            return None
        if first_value(typed, f"{self.name}.way") != "direct":
            return text
        try:
            return shlex.split(text)
        except ValueError:
            raise config_error("a quote is left open, or a backslash ends the command") from None

    def describe(self, typed: FormValues) -> str:
        way = word_for(self.options, first_value(typed, f"{self.name}.way"))
        return f"{text} ({way.lower()})" if (text := super().describe(typed)) else ""


@dataclass(frozen=True)
class Variables(Pairs):
    """Environment variables, each holding either text or a reference to a secret."""

    def cells_of(self, value: Any) -> Row:
        return next(iter(value.items())) if isinstance(value, dict) else ("text", value)

    def entry_of(self, *cells: str) -> Any:
        source, text = cells
        return text if source == "text" else {source: text}


VARIABLES = Variables(
    "env",
    "Variables",
    (
        RowColumn("name", "Variable"),
        RowColumn("source", "Source", _SOURCES),
        RowColumn("value", "Value", lines=True),
    ),
    "variable",
    hint="Text is stored as typed. For a password, name where the node keeps it.",
)
COMMAND = WorkForm(
    "command",
    "Command",
    (
        Field("cwd", "Working folder"),
        CommandField("command", "Command", required=True),
        VARIABLES,
        CommaList(
            "skip_on_exit",
            "Exit statuses that mean nothing to do",
            hint="Such as 99. The run and the rest of its chain are then skipped.",
        ),
    ),
)
