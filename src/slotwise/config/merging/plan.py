"""Works out what applying a file changes, or why it cannot be applied."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, starmap

from slotwise.config.documents import canonical_body
from slotwise.config.errors import MAX_PROBLEMS, ConfigError, Problem, raise_any
from slotwise.config.file.source import SourceFile
from slotwise.config.keys import SETTINGS, Body, Documents, Key
from slotwise.config.merging import values
from slotwise.config.merging.differences import (
    Difference,
    differences,
    named_part,
    stored_body,
    with_names,
)
from slotwise.config.merging.names import merge_names
from slotwise.config.merging.records import (
    SPLIT_SECTIONS,
    FileRecord,
    RecordEdits,
    Records,
    aliases,
)
from slotwise.config.planning import Change, reference_problems


class MergeConflicts(Exception):
    """The file and someone else have changed the same things."""

    def __init__(self, conflicts: Iterable[Difference]) -> None:
        self.conflicts = sorted(conflicts, key=lambda it: it.key.order())


@dataclass(frozen=True, slots=True)
class FilePlan:
    changes: list[Change]
    record_edits: RecordEdits
    kept: list[Difference]  # edits made elsewhere, in which the result still differs from the file


def plan_file(
    current: Documents,
    records: Records,
    file: SourceFile,
    *,
    prune: bool = False,
    overwrite: bool = False,
    served: Documents | None = None,
) -> FilePlan:
    """Merge a file into the set-up. With `overwrite`, the file wins wherever they differ.

    For a start-up file, `served` is what it said at the last start. Only what it has changed since
    then counts, so that a restart does not undo the files that were applied meanwhile.
    """
    if prune and current:
        file.check_prunable()
    merger = _Merger(current, records, file, served or {}, prune=prune, overwrite=overwrite)
    changes = merger.changes()
    if merger.conflicts:
        raise MergeConflicts(merger.conflicts)
    if problems := list(islice(reference_problems(current, changes), MAX_PROBLEMS + 1)):
        if overwrite:
            raise_any(file.placed(key, problem) for key, problem in problems)
        # This raises if the file is at fault. If not, the two sides' edits are, together.
        plan_file(current, records, file, prune=prune, overwrite=True)
        raise MergeConflicts(_invalid(key, key, problem) for key, problem in problems)
    return FilePlan(changes, merger.record_edits(), merger.kept())


def plan(current: Documents, file: SourceFile, *, prune: bool) -> list[Change]:
    """The changes that make the set-up say what a file says."""
    return plan_file(current, {}, file, prune=prune, overwrite=True).changes


class _Merger:
    """Merges the names first, so that the three sides' bodies can then be compared as they are."""

    def __init__(
        self,
        current: Documents,
        records: Records,
        file: SourceFile,
        served: Documents,
        *,
        prune: bool,
        overwrite: bool,
    ) -> None:
        self._current, self._old_records, self._file = current, records, file
        self._served, self._prune, self._overwrite = served, prune, overwrite
        names = merge_names(current, records, file, overwrite=overwrite)
        self._records, self._renames, self.conflicts = names.records, names.renames, names.conflicts
        self._aliases = aliases(self._records)
        self._stored = {
            self._renames.get(key, key): with_names(key, body, self._renames)
            for key, body in current.items()
        }
        self._said = file.documents if overwrite else dict(self._changed_since_served())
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
        records = self._records_after
        edits = {key: records.get(key) for key in (*self._old_records, *records)}
        return {key: it for key, it in edits.items() if it != self._old_records.get(key)}

    def kept(self) -> list[Difference]:
        records = {
            key: replace(record, body=self._file.documents.get(key))
            for key, record in self._records_after.items()
        }
        return list(differences(self._result, records))

    def _changed_since_served(self) -> Iterator[tuple[Key, Body]]:
        """Yield each definition that has changed, as those changes on top of the last file's."""
        for key, body in self._file.documents.items():
            served, record = self._served.get(key), self._records.get(key)
            if served is None or (served != body and not (record and record.body)):
                yield key, body
            elif served != body and record and record.body:
                said = named_part(key, record.body, body)
                merged, _ = values.merge(named_part(key, served, body), said, body)
                try:
                    yield key, canonical_body(key, merged)
                except ConfigError:
                    yield key, body

    def _merge_documents(self) -> None:
        taken = set(self._aliases.values())
        for key, body in self._said.items():
            stored_key = self._aliases.get(key, key)
            # If another definition has been renamed to its name, this one is not the stored one.
            is_displaced = key in taken and key not in self._aliases
            stored = None if is_displaced else stored_body(self._stored, stored_key)
            merged = self._merged(key, stored_key, stored, with_names(key, body, self._aliases))
            if merged is not None and is_displaced:
                cause = "another definition was renamed to this name"
                self.conflicts.append(_invalid(key, key, Problem((), None, cause)))
            elif merged is not None:
                self._result[stored_key] = merged
        if self._result.get(SETTINGS) == {}:
            del self._result[SETTINGS]

    def _merged(self, key: Key, stored_key: Key, stored: Body | None, in_file: Body) -> Body | None:
        record = self._records.get(key)
        is_base_known = record is None or record.body is not None
        conflict = partial(Difference, key, stored_key=stored_key, is_base_known=is_base_known)
        if stored is None:
            if record is None or self._overwrite:
                return in_file
            if not (record.is_in_file and self._base(key, in_file) == in_file):
                self.conflicts.append(conflict((), None, in_file))
            return None
        named = named_part(key, stored, in_file)
        rest = {} if self._prune else {name: stored[name] for name in stored.keys() - named.keys()}
        if self._overwrite or named == in_file:
            return rest | in_file
        if is_base_known:
            merged, conflicts = values.merge(self._base(key, in_file), named, in_file)
        else:
            merged, conflicts = named, list(values.compare(named, in_file))
        self.conflicts += starmap(conflict, conflicts)
        if not conflicts and merged not in (named, in_file):
            self.conflicts += _misfits(key, stored_key, named, in_file, merged)
        return {**rest, **merged}

    def _base(self, key: Key, in_file: Body) -> Body:
        """What a file last said. If none has named it, both sides have added all that they have."""
        record = self._records.get(key)
        if record is None or record.body is None:
            return {}
        return named_part(key, with_names(key, record.body, self._aliases), in_file)

    @cached_property
    def _records_after(self) -> dict[Key, FileRecord]:
        file, records = self._file, {} if self._prune else dict(self._records)
        for key in filter(self._is_dropped, list(records)):
            if self._aliases.get(key, key) in self._result:
                records[key] = replace(records[key], is_dropped=True)
            else:
                del records[key]
        for key, body in self._said.items():
            known = self._records.get(key, FileRecord(None))
            if key.section in SPLIT_SECTIONS and not self._prune:
                body = (known.body or {}) | body
            place, old = file.file_of(key), file.renames.get(key)
            name, old_name = place.file if place else "", old.name if old else known.renamed_from
            records[key] = FileRecord(body, name, known.renamed_to, old_name)
        return records

    def _is_dropped(self, key: Key) -> bool:
        """Whether this same file named the definition last time, and no longer does."""
        file, name = self._file, self._records[key].file
        if key in file.documents:
            return False
        # Two teams' files may have one name, but then they are about different sites.
        is_about_its_site = key.site is not None and Key("site", key.site) in file.documents
        return key in self._served or (name in file.names and name != "" and is_about_its_site)


def _misfits(
    key: Key, stored_key: Key, stored: Body, in_file: Body, merged: Body
) -> list[Difference]:
    """The conflicts of a merged body that is invalid, or that means what neither side said."""
    try:
        meant = canonical_body(key, merged)
    except ConfigError as error:
        return [_invalid(key, stored_key, problem) for problem in error.problems]
    # A default may fill a gap: with `purge` removed here and its age changed there, it is on again.
    altered = [name for name in merged | meant if merged.get(name) != meant.get(name)]
    return [Difference(key, (it,), stored.get(it), in_file.get(it), stored_key) for it in altered]


def _invalid(key: Key, stored_key: Key, problem: Problem) -> Difference:
    path = tuple(part for part in problem.path if isinstance(part, str))
    return Difference(key, path, None, None, stored_key, problem.cause)
