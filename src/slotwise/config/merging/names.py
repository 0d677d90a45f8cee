"""Merges names: pairs each definition of a file with the stored one that it is about.

Either side may have renamed a task or chain. The name is merged as any other value is.
"""

from dataclasses import dataclass, field, replace

from slotwise.config.errors import ConfigError, Problem, quoted
from slotwise.config.file.source import SourceFile
from slotwise.config.keys import Documents, Key
from slotwise.config.merging.differences import NAME, Difference, with_names
from slotwise.config.merging.records import FileRecord, Records, aliases, stored_keys


@dataclass(slots=True)
class MergedNames:
    records: dict[Key, FileRecord]  # under the names that the file now uses
    renames: dict[Key, Key] = field(default_factory=dict)  # each stored key's new key
    conflicts: list[Difference] = field(default_factory=list)


def merge_names(
    current: Documents, records: Records, file: SourceFile, *, overwrite: bool
) -> MergedNames:
    """Work out which stored definitions get new names, and move their records."""
    result, stored_as = MergedNames(dict(records)), stored_keys(records)
    file_keys = {stored: key for key, stored in stored_as.items()}
    moved: dict[Key, Key] = {}  # the file's own old key, and its new one

    for new, old in file.renames.items():
        if new in records and records[new].renamed_from == old.name:
            continue  # it was carried out, and the old name may since have been used again
        stored = stored_as.get(old, None if old in file_keys else old)
        if stored is None or stored not in current:
            if old in records and records[old].is_in_file and new not in current:
                moved[old] = new
                if not overwrite:
                    result.conflicts.append(Difference(new, (), None, file.documents[new], old))
            continue
        moved[old] = new
        if stored not in (old, new) and not overwrite:
            result.conflicts.append(Difference(new, NAME, stored.name, new.name, stored))
        elif stored != new and new in current:
            raise _name_in_use(file, new, old)
        elif stored != new:
            result.renames[stored] = new

    for key, stored in aliases(records).items():
        if key in moved or stored in result.renames:
            continue
        # A file has caught up with a rename if it has the new name in place of the old one.
        is_replaced = key not in file.documents or key in current
        is_new_to_file = stored not in records or not records[stored].is_in_file
        if stored in file.documents and is_replaced and is_new_to_file:
            moved[key] = stored
        elif overwrite and (key in file.documents or stored in file.documents):
            result.records[key] = replace(records[key], renamed_to=None)
            if key in file.documents and stored in current and key not in current:
                result.renames[stored] = key

    taken = {old: result.records.pop(old) for old in moved if old in records}
    for old, new in moved.items():
        result.records.pop(new, None)
        if old in taken:
            result.records[new] = replace(taken[old], renamed_to=None)
    for key, record in result.records.items() if moved else ():
        if record.body:
            result.records[key] = replace(record, body=with_names(key, record.body, moved))
    return result


def _name_in_use(file: SourceFile, new: Key, old: Key) -> ConfigError:
    cause = f"{quoted(old.name)} cannot be renamed, since {quoted(new.name)} exists too"
    hint = "Delete one of the two first, or take `renamed_from` out."
    return ConfigError([file.placed(new, Problem(("renamed_from",), None, cause, hint))])
