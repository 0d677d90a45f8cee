"""Tells a file's own edits from values that it only copies from an earlier start or an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from slotwise.config.documents import canonical_body
from slotwise.config.errors import ConfigError
from slotwise.config.keys import Body, Documents, Key
from slotwise.config.merging import values
from slotwise.config.merging.differences import named_part
from slotwise.config.merging.records import FileRecord, Records, aliases, stored_keys


class Exported(NamedTuple):
    """What exports have said of one definition, since a file last changed it."""

    bodies: Sequence[Body]  # oldest first
    renamed_to: str | None = None  # its stored name, if it has been renamed since


@dataclass(frozen=True, slots=True)
class FileHistory:
    """All that is known of what a file may have said before."""

    records: Records = field(default_factory=dict)
    exports: Mapping[Key, Exported] = field(default_factory=dict)
    served: Documents | None = None  # only for a start-up file: what it said at the last start


def changed_since_served(history: FileHistory, documents: Documents) -> dict[Key, Body]:
    """What a start-up file has changed, on top of what any file last said.

    So a restart with an old copy does not undo the files that were applied meanwhile.
    """
    changed = {}
    for key, body in documents.items():
        served, record = (history.served or {}).get(key), history.records.get(key)
        if served == body:
            continue
        changed[key] = body
        if served is not None and record and record.body is not None:
            old, latest = (named_part(key, it, body) for it in (served, record.body))
            try:
                changed[key] = canonical_body(key, values.merge(old, latest, body)[0])
            except ConfigError:
                continue  # the two files' changes do not fit, so this one wins whole
    return changed


def with_missing_bases(history: FileHistory, documents: Documents) -> dict[Key, FileRecord]:
    """The records, with a base for each definition that only a start or an export has named."""
    records = dict(history.records)
    renamed = set(aliases(records).values())
    file_keys = {stored: key for key, stored in stored_keys(records).items()}
    for key, body in documents.items():
        record, exported = records.get(key), history.exports.get(key)
        if record and record.body is None:
            is_exported = exported is not None and body in exported.bodies
            base = body if is_exported else (history.served or {}).get(key)
            records[key] = replace(record, body=base)
        elif record is None and exported and key not in renamed:
            # An older file may know it by an older name, and then that file's record is the base.
            older = file_keys.get(Key(key.section, exported.renamed_to or key.name))
            base = records.pop(older).body if older and older not in documents else None
            closest = min(exported.bodies, key=lambda it: len(list(values.compare(it, body))))
            records[key] = FileRecord(base or closest, renamed_to=exported.renamed_to)
    return records


def with_exported_values(history: FileHistory, key: Key, base: Body, in_file: Body) -> Body:
    """A base that already has each value that the file shares with an export."""
    for exported in history.exports[key].bodies if key in history.exports else ():
        base = values.with_shared(base, exported, in_file) or {}
    return base
