"""Spark applications."""

import shlex
from dataclasses import dataclass
from typing import Any

from slotwise.config.errors import refusal
from slotwise.config.keys import Body
from slotwise.web.editors.fields import Field, Lines, Typed, first, plain_lines
from slotwise.web.editors.kinds.base import WorkForm
from slotwise.web.editors.kinds.command import VARIABLES
from slotwise.web.editors.rows import Column, Pairs

SETTINGS = Pairs(
    "conf",
    "Spark settings",
    (Column("name", "Setting"), Column("value", "Setting's value")),
    "setting",
    hint="Such as spark.executor.memory. Without spark.cores.max, it may take every core.",
)


@dataclass(frozen=True)
class Arguments(Lines):
    """Quoted as for a shell, which can spell every list."""

    def show(self, body: Body) -> Typed:
        return {self.name: [plain_lines(shlex.join(self.stored(body) or ()))]}

    def value(self, typed: Typed) -> Any:
        try:
            return shlex.split(first(typed, self.name)) or None
        except ValueError:
            raise refusal("a quote is left open, or a backslash ends the arguments") from None


SPARK = WorkForm(
    "spark",
    "Spark job",
    (
        Field(
            "spark",
            "Application",
            hint="A .jar or .py file: a path on every worker, or an address that they can fetch.",
            required=True,
            wide=True,
        ),
        Field("main_class", "Main class", hint="For a jar.", wide=True),
        Arguments("args", "Arguments", hint="Parted by spaces. Quote one that holds a space."),
        SETTINGS,
        VARIABLES,
    ),
)
