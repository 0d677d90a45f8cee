"""The parts that the forms of several kinds of task share."""

from collections.abc import Sequence
from dataclasses import dataclass

from slotwise.web.forms.fields import Choice, Field

MODE = Choice("mode", "Mode", (("full", "Full"), ("incremental", "Incremental")), default="full")


@dataclass(frozen=True)
class WorkForm:
    """The title and the specific fields of one kind of task."""

    kind_key: str  # the key that makes a task this kind
    title: str
    fields: Sequence[Field]


def content_field(kind_key: str, label: str) -> Field:
    return Field(
        kind_key,
        label,
        placeholder="Search, or type Project/Name",
        required=True,
        wide=True,
        verbatim=True,
        lookup=kind_key,
    )
