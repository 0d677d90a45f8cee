"""What a file last said of each definition, which is the base of the next merge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from slotwise.config.keys import Body, Key
from slotwise.config.planning import Change


@dataclass(frozen=True, slots=True)
class FileRecord:
    """What a file last said of one definition. It is kept under the name that the file uses."""

    body: Body | None  # None: not known, as the definition is older than these records
    file: str = ""
    renamed_to: str | None = None  # its stored name, if it has been renamed elsewhere
    renamed_from: str | None = None  # the file's rename that has been carried out


Records: TypeAlias = Mapping[Key, FileRecord]
RecordEdits: TypeAlias = dict[Key, FileRecord | None]  # None deletes


def aliases(records: Records) -> dict[Key, Key]:
    """The stored key of each definition that a file knows by another name."""
    return {key: Key(key.section, it.renamed_to) for key, it in records.items() if it.renamed_to}


def stored_keys(records: Records) -> dict[Key, Key]:
    """The key of the definition that each record is about.

    A record is left out if its definition was deleted, and another was then renamed to its name.
    """
    renamed = aliases(records)
    taken = set(renamed.values())
    return {key: key for key in records if key not in taken} | renamed


def follow_edits(records: Records, changes: Sequence[Change]) -> RecordEdits:
    """Keep the records tied to their definitions through renames that no file made."""
    file_keys = {stored: key for key, stored in stored_keys(records).items()}
    edits: RecordEdits = {}
    for change in changes:
        if change.renamed_from and (key := file_keys.get(change.renamed_from)):
            name = None if change.key == key else change.key.name
            edits[key] = replace(records[key], renamed_to=name)
    # A deleted definition loses its claim to a name that another takes.
    taken = {change.key for change in changes if change.renamed_from}
    for key, stored in aliases(records).items():
        if stored in taken and key not in edits:
            edits[key] = replace(records[key], renamed_to=None)
    return edits
