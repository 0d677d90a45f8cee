"""What a set of files defines, and where in them each thing stands."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from slotwise.config.errors import KeyPath, Problem, raise_any
from slotwise.config.file.parser import YamlList, YamlMapping
from slotwise.config.keys import SPLIT_SECTIONS, Body, Key


class NamedFile(NamedTuple):
    name: str  # empty if it came with none, as the body of a request does
    data: bytes


def digest_of_files(files: Sequence[NamedFile]) -> str:
    """The SHA-256 of one file, or of the digests of several. Moving a file does not change it."""
    digests = sorted(hashlib.sha256(file.data).hexdigest() for file in files)
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


class Place(NamedTuple):
    file: str
    line: int


class Entry(NamedTuple):
    """A value as it was typed, and where it stands."""

    place: Place
    value: Any

    def at(self, path: KeyPath) -> "Entry":
        """The entry under a key path, or under as much of the path as this value has."""
        node, line = self.value, self.place.line
        for part in path:
            if isinstance(node, YamlMapping) and (key := _typed_key(node, str(part))) is not None:
                node, line = node[key], node.lines[key]
            elif isinstance(node, YamlList) and isinstance(part, int) and part < len(node):
                node, line = node[part], node.lines[part]
            else:
                break
        return Entry(Place(self.place.file, line), node)

    def placed(self, problem: Problem) -> Problem:
        """Give a problem the file and line of this entry."""
        return replace(problem, file=self.place.file, line=self.place.line)


@dataclass(frozen=True, slots=True)
class SourceFile:
    """The documents of one file or several, and the places that they came from."""

    documents: dict[Key, Body]
    renames: dict[Key, Key] = field(default_factory=dict)  # each new key's old key
    names: tuple[str, ...] = ()  # of the files
    is_blank: bool = False  # whether the files hold nothing but comments
    empty_names: tuple[str, ...] = ()  # of the files that do not even hold a comment
    # By key path: each definition, each top-level setting, and each site's own keys.
    _entries: Mapping[KeyPath, Entry] = field(default_factory=dict, repr=False)

    def file_of(self, key: Key, *path: str | int) -> Place | None:
        """Where a definition stands, or a key within it. None if the files do not define it.

        The settings and a site may be spread over files. With no `path`, they stand where their
        first stored key does, and a site that has none stands where it is first named.
        """
        if key not in self.documents:
            return None
        if not path and key.section in SPLIT_SECTIONS:
            path = tuple(self.documents[key])[:1]
        entry = self._entry((*key.path, *path))
        return entry.place if entry else None

    def placed(self, key: Key, problem: Problem) -> Problem:
        """Give a problem in a document its whole path, its file and its line."""
        problem = problem.under(key.path)
        if key in self.documents and (entry := self._entry(problem.path)):
            return entry.placed(problem)
        return replace(problem, file=self.names[0] if len(self.names) == 1 else "")

    def check_prunable(self) -> None:
        """Refuse empty files, which are more often left by a failed `export > file` than meant."""
        loss = "everything" if self.is_blank else "whatever it held"
        cause = f"the file is empty, so pruning would delete {loss}"
        names = self.names if self.is_blank else self.empty_names
        raise_any(Problem((), 1, cause, "If that is meant, write {} in it.", it) for it in names)

    def _entry(self, path: KeyPath) -> Entry | None:
        for length in range(len(path), 0, -1):
            if entry := self._entries.get(path[:length]):
                return entry.at(path[length:])
        return None


def _typed_key(keys: YamlMapping, wanted: str) -> str | None:
    """Find the key as it was typed, since validation may have trimmed or split it."""
    if wanted in keys:
        return wanted
    for key in keys:
        clean = unicodedata.normalize("NFC", key.strip())
        if wanted in (clean, clean.lower(), re.split("[:=]", key)[0]):
            return key
    return None
