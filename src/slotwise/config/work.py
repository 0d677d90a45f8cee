"""What a task does. Executors load these from `Task.work`."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.errors import refusal
from slotwise.config.model import Model
from slotwise.config.secrets import SecretRef
from slotwise.config.values import Line, Text, each, keyed_by, line, one_of, text
from slotwise.core.setup import Kind

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def _command(raw: object) -> list[str] | str:
    command = each(raw, text) if isinstance(raw, list | tuple) else text(raw)
    program = command if isinstance(command, str) else "".join(command[:1])
    if not program.strip():
        raise refusal("the command is empty", "Give a list, or one string for the shell.")
    if isinstance(command, str) and "\u00a0" in command:
        # Pasted from a web page, it looks like a space but does not part the shell's words.
        mend = "Retype it as a space or, if it is meant, give the command as a list."
        raise refusal("the command holds a no-break space", mend)
    return command


def _variable_name(raw: object) -> str:
    typed = line(raw)
    if "=" in typed:
        raise refusal('a variable\'s name cannot hold "="', "Write it as `NAME: value`.")
    return typed


def _variable_value(raw: object) -> str | SecretRef:
    if isinstance(raw, Mapping | SecretRef):
        return SecretRef.model_validate(raw)
    return text(raw)


def _content(raw: object) -> str:
    typed = unicodedata.normalize("NFC", line(raw))
    return typed.lower() if _ID.fullmatch(typed) else typed


def _outputs(raw: object) -> list[str]:
    return sorted(set(each(raw, _content)))


Content = Annotated[str, BeforeValidator(_content)]
"""Tableau content, by its project path and name, or by its id."""
Mode = Annotated[Literal["full", "incremental"], one_of(("full", "incremental"), "mode")]
_Variable = Annotated[str | SecretRef, BeforeValidator(_variable_value)]


class Work(Model):
    kind: ClassVar[Kind]
    marks: ClassVar[tuple[str, ...]]  # a task that has one of these keys is of this kind
    on_tableau: ClassVar[bool] = False  # then the mark's value is the content that it works on


class CommandWork(Work):
    kind = Kind.COMMAND
    marks = ("command",)

    command: Annotated[list[str] | str, BeforeValidator(_command)]
    env: Annotated[dict[str, _Variable], keyed_by(_variable_name)] = Field(default={})
    cwd: Line | None = None


class ExtractWork(Work):
    kind = Kind.EXTRACT
    marks = ("datasource", "workbook")
    on_tableau = True

    datasource: Content | None = None
    workbook: Content | None = None
    mode: Mode = "full"

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if (self.datasource is None) == (self.workbook is None):
            raise refusal("a refresh needs exactly one of `datasource` and `workbook`")
        return self


class FlowWork(Work):
    kind = Kind.FLOW
    marks = ("flow",)
    on_tableau = True

    flow: Content
    mode: Mode = "full"
    outputs: Annotated[list[str], BeforeValidator(_outputs)] = Field(default=[])  # empty: all
    parameters: Annotated[dict[str, Text], keyed_by(_content)] = Field(default={})


WORK: tuple[type[Work], ...] = (CommandWork, ExtractWork, FlowWork)
"""Every kind of task. A new kind is added here, and to the `kinds` of an environment type."""

WORK_BY_MARK = {mark: work for work in WORK for mark in work.marks}


def mark_of(task: Mapping[str, object]) -> str:
    """The key that says what a stored task does."""
    return next(mark for mark in WORK_BY_MARK if mark in task)
