"""The options of an import, its report, and the file that it writes."""

import textwrap
from collections import Counter
from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, Field

from slotwise.config.fields.model import Model
from slotwise.config.fields.times import ZoneName
from slotwise.config.fields.values import Line, Name
from slotwise.config.file.export import export
from slotwise.config.imported import digest
from slotwise.config.keys import Documents
from slotwise.config.work import Mode
from slotwise.core.model.clock import Instant
from slotwise.handover.names import printable_line
from slotwise.plurals import pluralize

MAX_HISTORY_DAYS = 30


class ImportOptions(Model):
    timezone: ZoneName
    sites: list[Name] = Field(default=[])  # all by default
    flow_mode: Mode | None = None  # of the flow tasks whose mode Tableau does not show
    modes: dict[Line, Mode] = Field(default={})  # the same, by Tableau's id of the task
    history_days: Annotated[int, Field(ge=0, le=MAX_HISTORY_DAYS)] = 7


class Level(StrEnum):
    UNSEEN = "Could not be read"
    LEFT_OUT = "Not carried over"
    CHECK = "To check"
    KEPT = "Kept as it is here"


class Note(BaseModel):
    level: Level
    about: str
    text: str
    page_text: str | None = None  # if `text` names keys or options, for which a page has fields

    def __str__(self) -> str:
        return printable_line(f"{self.about}: {self.text}" if self.about else self.text)


class NextFiring(BaseModel):
    schedule: str
    theirs: Instant | None  # None if it is suspended, or Tableau does not say
    ours: Instant | None  # None if it never fires again
    agrees: bool | None


class Report(BaseModel):
    file: str  # only what is new or has changed
    basis: str  # a digest of what it would replace
    added: dict[str, int]  # by section
    changed: int
    unchanged: int
    starts_firing: list[str] = []  # once this is applied, as their schedules are cut over
    notes: list[Note]
    firings: list[NextFiring]
    history: str  # as CSV, for replay
    jobs: int


def basis_of(documents: Documents, stored: Documents) -> str:
    """A digest of the stored definitions that the file would replace."""
    return digest([stored.get(key) for key in sorted(documents) if key.section != "site"])


def count_added(documents: Documents, stored: Documents) -> dict[str, int]:
    counts = Counter(key.section for key in documents if key not in stored)
    return {section: counts[section] for section in ("schedule", "task", "chain")}


def describe_firing(starting: int) -> str:
    """What applying an import does, given how many of its tasks then start firing."""
    if not starting:
        return "Applying it makes no task start firing. That takes a cutover."
    tasks = pluralize(starting, "task")
    return f"Applying it makes {tasks} start firing, on schedules that are cut over."


def file_text(environment: str, documents: Documents, notes: list[Note], starting: int) -> str:
    lines = [
        f"Imported from Tableau, for the environment {printable_line(environment)}.",
        "It holds only what is new or has changed, so apply it without --prune.",
        "Do not apply it again after a later import, whose changes it would undo.",
        describe_firing(starting),
    ]
    for level in Level:
        if found := [note for note in notes if note.level is level]:
            lines += ["", f"{level} ({len(found):,}):"]
        for note in found:
            lines += textwrap.wrap(
                str(note),
                98,
                initial_indent="- ",
                subsequent_indent="  ",
                break_on_hyphens=False,
                break_long_words=False,
            )
    return "".join(f"# {line}".rstrip() + "\n" for line in lines) + "\n" + export(documents)
