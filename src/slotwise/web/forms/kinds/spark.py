"""The fields of a task that runs a Spark application."""

import shlex
from dataclasses import dataclass
from typing import Any

from slotwise.config.errors import config_error
from slotwise.config.keys import Body
from slotwise.web.forms.fields import Field, FormValues, TextArea, first_value, normalize_newlines
from slotwise.web.forms.kinds.base import WorkForm
from slotwise.web.forms.kinds.command import VARIABLES
from slotwise.web.forms.rows import Pairs, RowColumn

SETTINGS = Pairs(
    "conf",
    "Spark settings",
    (RowColumn("name", "Setting"), RowColumn("value", "Setting's value")),
    "setting",
    hint="Such as spark.executor.memory. Without spark.cores.max, it may take every core.",
)


@dataclass(frozen=True)
class Arguments(TextArea):
    """A list of arguments. Shell quoting shows any list without loss."""

    def show(self, body: Body) -> FormValues:
        return {self.name: [normalize_newlines(shlex.join(self.stored(body) or ()))]}

    def value(self, typed: FormValues) -> Any:
        try:
            return shlex.split(first_value(typed, self.name)) or None
        except ValueError:
            raise config_error("a quote is left open, or a backslash ends the arguments") from None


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
