"""Commands."""

import shlex
from dataclasses import dataclass
from typing import Any, ClassVar

from slotwise.config.errors import refusal
from slotwise.config.keys import Body
from slotwise.web.editors.fields import Field, Options, Typed, first, plain_lines
from slotwise.web.editors.kinds.base import WorkForm
from slotwise.web.editors.rows import Column, Pairs, Row

_SOURCES = (
    ("text", "is the text"),
    ("secret_env", "is the secret in variable"),
    ("secret_file", "is the secret in file"),
)


@dataclass(frozen=True)
class Command(Field):
    """A list of arguments is shown quoted as for a shell, which can spell every list."""

    widget = "command"
    options: ClassVar[Options] = (
        ("shell", "Through the shell"),
        ("direct", "Directly, as a program and its arguments"),
    )

    def show(self, body: Body) -> Typed:
        stored = self.stored(body) or ""
        text, way = (stored, "shell") if isinstance(stored, str) else (shlex.join(stored), "direct")
        return {self.name: [plain_lines(text)], f"{self.name}.way": [way]}

    def take(self, typed: Typed) -> Typed:
        return {name: [first(typed, name)] for name in (self.name, f"{self.name}.way")}

    def value(self, typed: Typed) -> Any:
        text = first(typed, self.name)
        if not text.strip():
            return None
        if first(typed, f"{self.name}.way") != "direct":
            return text
        try:
            return shlex.split(text)
        except ValueError:
            raise refusal("a quote is left open, or a backslash ends the command") from None


@dataclass(frozen=True)
class Variables(Pairs):
    def cells_of(self, value: Any) -> Row:
        return next(iter(value.items())) if isinstance(value, dict) else ("text", value)

    def entry_of(self, *cells: str) -> Any:
        source, text = cells
        return text if source == "text" else {source: text}


VARIABLES = Variables(
    "env",
    "Variables",
    (
        Column("name", "Variable"),
        Column("source", "Source", _SOURCES),
        Column("value", "Value", lines=True),
    ),
    "variable",
    hint="Text is stored as typed. For a password, name where the node keeps it.",
)
COMMAND = WorkForm(
    "command",
    "Command",
    (
        Field("cwd", "Working folder"),
        Command("command", "Command", required=True),
        VARIABLES,
    ),
)
