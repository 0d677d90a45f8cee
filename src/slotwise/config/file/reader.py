"""Reads a set-up file into documents."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from slotwise.config.documents import Settings, SiteSpec, canonical_body
from slotwise.config.errors import ConfigError, KeyPath, Problem, raise_any
from slotwise.config.fields import values
from slotwise.config.fields.model import as_mapping, keys_of, own_keys, unknown_key_problem
from slotwise.config.file.parser import YamlList, YamlMapping, parse, parse_sample
from slotwise.config.keys import SETTINGS, Body, Key

_TOP_KEYS = {**keys_of(Settings), **dict.fromkeys(("environments", "schedules", "sites"))}
_SITE_KEYS = {**keys_of(SiteSpec), **dict.fromkeys(("tasks", "chains"))}


@dataclass(frozen=True, slots=True)
class SourceFile:
    """The documents of a file, and the lines that they came from."""

    documents: dict[Key, Body]
    _root: Any = field(default=None, repr=False)

    @property
    def is_blank(self) -> bool:
        """Whether the file holds nothing but comments."""
        return self._root is None

    def line_of(self, path: KeyPath) -> int | None:
        """The line of a key path, or of as much of it as the file has."""
        node, line = self._root, None
        for part in path:
            if isinstance(node, YamlMapping) and (key := _typed_key(node, str(part))) is not None:
                node, line = node[key], node.lines[key]
            elif isinstance(node, YamlList) and isinstance(part, int) and part < len(node):
                node, line = node[part], node.lines[part]
            else:
                break
        return line


def read_file(data: bytes) -> SourceFile:
    """Read a file, and validate each document by itself. `plan` checks their references."""
    root, is_whole = parse_sample(data)
    if not is_whole:  # a large file can take a gigabyte, and most errors show in a sample
        _read_documents(root)
        root = parse(data)
    return _read_documents(root)


def _read_documents(root: Any) -> SourceFile:
    file = SourceFile({}, root)
    problems = _Reader(file.documents).top(root)
    raise_any(replace(problem, line=file.line_of(problem.path) or 1) for problem in problems)
    return file


def _typed_key(keys: YamlMapping, wanted: str) -> str | None:
    """Find the key as it was typed, since validation may have trimmed or split it."""
    if wanted in keys:
        return wanted
    for key in keys:
        clean = unicodedata.normalize("NFC", key.strip())
        if wanted in (clean, clean.lower(), re.split("[:=]", key)[0]):
            return key
    return None


class _Reader:
    """Each method stores the documents that it finds, and yields the problems."""

    def __init__(self, documents: dict[Key, Body]) -> None:
        self._documents = documents
        self._seen: set[Key] = set()

    def top(self, root: Any) -> Iterator[Problem]:
        yield from _shape_problems(root, (), _TOP_KEYS)
        if not isinstance(root, YamlMapping):
            return
        yield from self._document(SETTINGS, own_keys(Settings, root), ())
        if not self._documents.get(SETTINGS):
            self._documents.pop(SETTINGS, None)
        for section in ("environment", "schedule"):
            path = (f"{section}s",)
            yield from self._named(section, "", root.get(path[0]), path, values.name)
        yield from self._named("site", "", root.get("sites"), ("sites",), values.work_name)

    def _named(
        self, section: str, prefix: str, raw: Any, path: KeyPath, read_name: Callable[[str], str]
    ) -> Iterator[Problem]:
        yield from _shape_problems(raw, path)
        for typed, body in raw.items() if isinstance(raw, YamlMapping) else ():
            here = (*path, typed)
            try:
                key = Key(section, prefix + read_name(typed))
            except ConfigError as error:
                yield from (problem.under(here) for problem in error.problems)
                continue
            if key in self._seen:
                hint = "Names that differ only in how spaces or accents are typed are the same."
                yield Problem(here, None, "duplicate name", hint)
                continue
            self._seen.add(key)
            yield from (self._site if section == "site" else self._document)(key, body, here)

    def _site(self, key: Key, raw: Any, path: KeyPath) -> Iterator[Problem]:
        yield from _shape_problems(raw, path, _SITE_KEYS)
        given: Mapping[str, Any] = raw if isinstance(raw, YamlMapping) else {}
        yield from self._document(key, own_keys(SiteSpec, given), path)
        for section in ("task", "chain"):
            here, named = (*path, f"{section}s"), given.get(f"{section}s")
            yield from self._named(section, f"{key.name}/", named, here, values.work_name)

    def _document(self, key: Key, raw: Any, path: KeyPath) -> Iterator[Problem]:
        try:
            self._documents[key] = canonical_body(key, raw)
        except ConfigError as error:
            yield from (problem.under(path) for problem in error.problems)


def _shape_problems(
    raw: Any, path: KeyPath, known: Mapping[str, object] | None = None
) -> Iterator[Problem]:
    try:
        given = as_mapping(raw)
    except ConfigError as error:
        yield from (problem.under(path) for problem in error.problems)
        return
    if known is not None:
        yield from (
            unknown_key_problem(key, known).under(path) for key in given if key not in known
        )
