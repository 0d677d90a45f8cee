"""Merges each definition of a file with the stored one."""

from dataclasses import replace
from functools import cached_property, partial
from itertools import starmap

from slotwise.config.errors import Problem
from slotwise.config.file.source import SourceFile
from slotwise.config.imported import with_ties_of
from slotwise.config.keys import SETTINGS, SPLIT_SECTIONS, Body, Documents, Key
from slotwise.config.merging import bases, values
from slotwise.config.merging.bases import FileHistory
from slotwise.config.merging.bodies import merge_bodies
from slotwise.config.merging.differences import (
    Difference,
    differences,
    misfit,
    named_part,
    stored_body,
)
from slotwise.config.merging.names import NameMerger
from slotwise.config.merging.records import FileRecord, RecordEdits, aliases
from slotwise.config.planning import Change
from slotwise.config.renaming import with_names


class Merger:
    """Merges the names first, so that the three sides' bodies can then be compared as they are."""

    def __init__(
        self,
        current: Documents,
        history: FileHistory,
        file: SourceFile,
        *,
        prune: bool,
        overwrite: bool,
    ) -> None:
        self._current, self._history, self._file = current, history, file
        self._prune, self._overwrite = prune, overwrite
        self._wanted = file.documents
        if not overwrite:
            self._wanted = bases.changed_since_served(history, file.documents)

        records = bases.with_missing_bases(history, self._wanted)
        names = NameMerger(current, records, file, overwrite=overwrite)
        self._records = names.merge(self._wanted, prune=prune)
        self._renames, self.conflicts = names.renames, names.conflicts
        self._aliases = aliases(self._records)

        self._stored = {
            self._renames.get(key, key): with_names(key, body, self._renames)
            for key, body in current.items()
        }
        self._result = {} if prune else dict(self._stored)
        if not self.conflicts:
            self._merge_documents()

    def changes(self) -> list[Change]:
        old_keys = {new: old for old, new in self._renames.items() if new in self._result}
        left = set(old_keys.values())
        before = {key: body for key, body in self._current.items() if key not in left}
        changes = [
            Change(new, self._current[old], self._result[new], old) for new, old in old_keys.items()
        ]
        changes += [
            Change(key, before.get(key), self._result.get(key))
            for key in (before | self._result).keys() - old_keys.keys()
            if before.get(key) != self._result.get(key)
        ]
        return sorted(changes, key=lambda it: it.key.order())

    def record_edits(self) -> RecordEdits:
        before, after = self._history.records, self._records_after
        return {
            key: after.get(key) for key in {*before, *after} if after.get(key) != before.get(key)
        }

    def kept(self) -> list[Difference]:
        records = {
            key: replace(record, body=self._file.documents.get(key))
            for key, record in self._records_after.items()
        }
        return list(differences(self._result, records))

    def _merge_documents(self) -> None:
        taken = set(self._aliases.values())
        for key, body in self._wanted.items():
            stored_key = self._aliases.get(key, key)
            # If another definition has been renamed to its name, this one is not the stored one.
            is_displaced = key in taken and key not in self._aliases
            stored = None if is_displaced else stored_body(self._stored, stored_key)
            merged = self._merged(key, stored_key, stored, with_names(key, body, self._aliases))
            if merged is not None and is_displaced:
                cause = "another definition was renamed to this name"
                self.conflicts.append(misfit(key, key, Problem((), None, cause)))
            elif merged is not None:
                self._result[stored_key] = merged
        if self._result.get(SETTINGS) == {}:
            del self._result[SETTINGS]

    def _merged(self, key: Key, stored_key: Key, stored: Body | None, in_file: Body) -> Body | None:
        base = self._base(key)
        conflict = partial(Difference, key, stored_key=stored_key, is_base_known=base is not None)
        if stored is None:
            if key not in self._records or self._overwrite:
                return in_file
            if in_file != base:
                self.conflicts.append(conflict((), None, in_file))
            return None
        if key.section != "schedule" or "imported" not in (base or {}):
            in_file = with_ties_of(stored, key, in_file)
        base = base and with_ties_of(stored, key, base)
        named = named_part(key, stored, in_file)
        rest = {} if self._prune else {name: stored[name] for name in stored.keys() - named.keys()}
        if self._overwrite or named == in_file:
            return rest | in_file
        if base is None:
            self.conflicts += starmap(conflict, values.compare(named, in_file))
            return rest | named
        merged, conflicts, problems = merge_bodies(key, base, named, in_file)
        self.conflicts += starmap(conflict, conflicts)
        self.conflicts += (misfit(key, stored_key, problem) for problem in problems)
        return {**rest, **merged}

    def _base(self, key: Key) -> Body | None:
        """What the file said before, or None if that is not known.

        If no file has named the definition, both sides have added all that they have.
        """
        said = self._records[key].body if key in self._records else {}
        if said is None:
            return None
        base = bases.with_exported_values(self._history, key, said, self._wanted[key])
        return with_names(key, named_part(key, base, self._wanted[key]), self._aliases)

    @cached_property
    def _records_after(self) -> dict[Key, FileRecord]:
        file, served = self._file, self._history.served or {}
        records = {} if self._prune else dict(self._records)
        # Only a start-up file is known to be the same file as before, and so to drop a name.
        for key in (served.keys() - file.documents.keys()) & records.keys():
            if records[key].body == served[key]:
                del records[key]
        for key, body in self._wanted.items():
            known = self._records.get(key, FileRecord(None))
            if key.section in SPLIT_SECTIONS and not self._prune:
                body = (known.body or {}) | body
            place, old = file.file_of(key), file.renames.get(key)
            name = place.file if place else ""
            records[key] = FileRecord(body, name, known.renamed_to, old.name if old else None)
        return records
