"""Merges names: pairs each definition of a file with the stored one that it is about.

Either side may have renamed a task or chain, so it can have three names: the one that a file last
used (its record's), the one in the file now, and the stored one.
"""

from collections.abc import Collection
from dataclasses import replace

from slotwise.config.errors import quoted
from slotwise.config.file.source import SourceFile
from slotwise.config.keys import Documents, Key
from slotwise.config.merging.differences import NAME, Difference
from slotwise.config.merging.records import FileRecord, Records, aliases, stored_keys
from slotwise.config.renaming import with_names


class NameMerger:
    """Works out which stored definitions get new names, and which records."""

    def __init__(
        self, current: Documents, records: Records, file: SourceFile, *, overwrite: bool
    ) -> None:
        self._current, self._records, self._file = current, dict(records), file
        self._overwrite = overwrite
        self._stored_keys = stored_keys(records)
        self._record_keys = {stored: key for key, stored in self._stored_keys.items()}
        self._moved_records: dict[Key, Key] = {}  # each record's new key
        self.renames: dict[Key, Key] = {}  # each stored definition's new key
        self.conflicts: list[Difference] = []

    def merge(self, changed: Collection[Key], *, prune: bool) -> dict[Key, FileRecord]:
        """Return the records under the names that the file now uses."""
        for new, old in self._file.renames.items():
            # Once a rename is carried out, its old name may be used again.
            if new not in self._records or self._records[new].renamed_from != old.name:
                self._rename(old, new)
        self._undo_reverted_renames(changed, prune=prune)
        for key, stored in aliases(self._records).items():
            if key not in self._moved_records and stored not in self.renames:
                self._follow_rename_made_elsewhere(key, stored)
        return self._records_after_moves()

    def _rename(self, old: Key, new: Key) -> None:
        """Carry out a `renamed_from`, which may give the record's name or the stored one."""
        recorded = old if old in self._stored_keys else self._record_keys.get(old, old)
        stored = self._stored_keys.get(recorded, old)
        if recorded in self._file.documents:
            self._refuse(new, stored, f"{quoted(recorded.name)} in this file is the same one")
        elif stored not in self._current:
            if recorded in self._records and new not in self._current:
                self._moved_records[recorded] = new
                self._conflict(Difference(new, (), None, self._file.documents[new], stored))
        elif stored != new and new in self._current:
            both = f"{quoted(stored.name)} cannot be renamed, since {quoted(new.name)} exists too"
            self._refuse(new, stored, f"{both}. Delete one of the two, or take `renamed_from` out")
        else:
            self._moved_records[recorded] = new
            if stored not in (old, new):
                self._conflict(Difference(new, NAME, stored.name, new.name, stored))
            if stored != new:
                self.renames[stored] = new

    def _undo_reverted_renames(self, changed: Collection[Key], *, prune: bool) -> None:
        """Find where this file has the name from before another file's rename, and not the new."""
        for key, record in self._records.items():
            old = Key(key.section, record.renamed_from or key.name)
            stored = self._stored_keys.get(key)
            is_free = old not in self._records and old not in self._current
            is_left_out = key not in self._file.documents and key not in self._moved_records
            if old in changed and is_free and is_left_out and stored and stored in self._current:
                if not prune:  # it may be a new task, in a file that is only a part of the set-up
                    self._conflict(Difference(old, NAME, stored.name, old.name, stored))
                self._moved_records[key], self.renames[stored] = old, old

    def _follow_rename_made_elsewhere(self, key: Key, stored: Key) -> None:
        in_file = self._file.documents
        # The file has caught up if it has the new name in place of the old one.
        is_replaced = key not in in_file or key in self._current
        is_new_to_file = stored not in self._records or self._records[stored].body is None
        if stored in in_file and is_replaced and is_new_to_file:
            self._moved_records[key] = stored
        elif self._overwrite and (key in in_file or stored in in_file):
            self._records[key] = replace(self._records[key], renamed_to=None)
            if key in in_file and stored in self._current and key not in self._current:
                self.renames[stored] = key

    def _records_after_moves(self) -> dict[Key, FileRecord]:
        moves = self._moved_records
        if not moves:
            return self._records
        replaced = {*moves, *moves.values()}
        records = {key: it for key, it in self._records.items() if key not in replaced} | {
            new: replace(self._records[old], renamed_to=None)
            for old, new in moves.items()
            if old in self._records
        }
        return {
            key: replace(it, body=it.body and with_names(key, it.body, moves))
            for key, it in records.items()
        }

    def _conflict(self, difference: Difference) -> None:
        if not self._overwrite:
            self.conflicts.append(difference)

    def _refuse(self, key: Key, stored: Key, problem: str) -> None:
        """Add a conflict that letting the file win does not settle."""
        self.conflicts.append(Difference(key, NAME, None, None, stored, problem))
