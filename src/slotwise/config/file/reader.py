"""Reads set-up files into documents."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from slotwise.config.documents import Settings, SiteSpec, canonical_body
from slotwise.config.errors import (
    ConfigError,
    KeyPath,
    Problem,
    config_error,
    printable,
    quoted,
    raise_any,
    suggestion,
)
from slotwise.config.fields import values
from slotwise.config.fields.model import (
    as_mapping,
    is_blank,
    keys_of,
    own_keys,
    unknown_key_problem,
)
from slotwise.config.file.parser import MAX_FILE_BYTES, Tally, YamlMapping, parse, parse_sample
from slotwise.config.file.source import Entry, NamedFile, Place, SourceFile
from slotwise.config.keys import SETTINGS, SHARED_SECTIONS, WORK_SECTIONS, Body, Key
from slotwise.config.unused import MISPLACED_RULE

MAX_FILES = 10_000
MAX_FILE_NAME_CHARS = 1000
RENAMED_FROM = "renamed_from"

_TOP_KEYS = {**keys_of(Settings), **dict.fromkeys(f"{it}s" for it in (*SHARED_SECTIONS, "site"))}
_SITE_KEYS = {**keys_of(SiteSpec), **dict.fromkeys(("tasks", "chains"))}


def read_file(data: bytes) -> SourceFile:
    """Read one file that has no name."""
    return read_files([NamedFile("", data)])


def read_files(files: Sequence[NamedFile]) -> SourceFile:
    """Read files as one, and validate each document by itself. `plan` checks their references."""
    _check_limits(files)
    reader = _Reader(files)
    raise_any(reader.read(parse_sample))
    if not reader.is_whole:  # large files can take a gigabyte, and most errors show in a sample
        reader = _Reader(files)
        raise_any(reader.read(lambda data, tally: (parse(data, tally), True)))
    return reader.source()


def _check_limits(files: Sequence[NamedFile]) -> None:
    hint = "Apply them in parts."
    if len(files) > MAX_FILES:
        raise config_error(f"there are more than {MAX_FILES:,} files", hint)
    if len(files) > 1 and sum(len(file.data) for file in files) > MAX_FILE_BYTES:
        raise config_error(f"the files are larger than {MAX_FILE_BYTES // 2**20} MB in all", hint)
    if any(len(file.name) > MAX_FILE_NAME_CHARS for file in files):
        raise config_error(f"a file's name has at most {MAX_FILE_NAME_CHARS:,} characters")


class _Reader:
    """Each method stores the documents that it finds, and yields the problems."""

    def __init__(self, files: Sequence[NamedFile]) -> None:
        self.is_whole = True
        self._files = [NamedFile(printable(name), data) for name, data in files]
        self._is_blank = True
        self._documents: dict[Key, Body] = {}
        self._renames: dict[Key, Key] = {}
        self._entries: dict[KeyPath, Entry] = {}
        self._top = Entry(Place("", 1), None)  # of the file that is being read
        self._seen: set[Key] = set()  # in that file

    def source(self) -> SourceFile:
        names = tuple(file.name for file in self._files)
        empty = tuple(file.name for file in self._files if not file.data.strip())
        return SourceFile(
            self._documents, self._renames, names, self._is_blank, empty, self._entries
        )

    def read(self, parser: Callable[[bytes, Tally], tuple[Any, bool]]) -> Iterator[Problem]:
        tally = Tally()
        for name, data in self._files:
            try:
                root, is_whole = parser(data, tally)
            except ConfigError as error:
                yield from (replace(problem, file=name) for problem in error.problems)
                if tally.is_over_limit:
                    return
                continue
            self.is_whole &= is_whole
            self._is_blank &= root is None
            self._top, self._seen = Entry(Place(name, 1), root), set()
            yield from (self._top.at(it.path).placed(it) for it in self._file(root))
        yield from self._rename_problems()

    def _file(self, root: Any) -> Iterator[Problem]:
        yield from _shape_problems(root, (), _TOP_KEYS)
        if not isinstance(root, YamlMapping):
            return
        yield from self._shared(SETTINGS, own_keys(Settings, root), ())
        if not self._documents.get(SETTINGS):
            self._documents.pop(SETTINGS, None)
        for section in SHARED_SECTIONS:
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
            if section != "site" and (earlier := self._in_earlier_file(key)):
                cause = f"duplicate name {quoted(typed)}, already given {_where(earlier)}"
                yield Problem(here, None, cause, "Rename one, or take one out.")
                continue
            self._seen.add(key)
            entry = Entry(Place(self._top.place.file, raw.lines[typed]), body)
            self._entries.setdefault(key.path, entry)
            if section == "site":
                yield from self._site(key, body, here)
            else:
                yield from (self._work if prefix else self._document)(key, body, here)

    def _in_earlier_file(self, key: Key) -> Entry | None:
        for each in key.namesakes():
            if each not in self._seen and (entry := self._entries.get(each.path)):
                return entry
        return None

    def _site(self, key: Key, raw: Any, path: KeyPath) -> Iterator[Problem]:
        yield from _shape_problems(raw, path, _SITE_KEYS)
        given: Mapping[str, Any] = raw if isinstance(raw, YamlMapping) else {}
        yield from self._shared(key, own_keys(SiteSpec, given), path)
        for section in WORK_SECTIONS:
            here, named = (*path, f"{section}s"), given.get(f"{section}s")
            yield from self._named(section, f"{key.name}/", named, here, values.work_name)

    def _shared(self, key: Key, given: Mapping[str, Any], path: KeyPath) -> Iterator[Problem]:
        """Read this file's part of the settings or of a site. Other files may give other keys."""
        for name in (name for name, value in given.items() if not is_blank(value)):
            if earlier := self._entries.get((*key.path, name)):
                cause = f"this is already given {_where(earlier)}"
                yield Problem((*path, name), None, cause, "Keep all of it in one file.")
            else:
                self._entries[*key.path, name] = self._top.at((*path, name))
        yield from self._document(key, given, path)

    def _work(self, key: Key, raw: Any, path: KeyPath) -> Iterator[Problem]:
        if isinstance(raw, YamlMapping) and RENAMED_FROM in raw:
            raw = dict(raw)  # an alias may share the original
            if not is_blank(old := raw.pop(RENAMED_FROM)):
                try:
                    self._renames[key] = _old_key(key, old)
                except ConfigError as error:
                    yield from (it.under((*path, RENAMED_FROM)) for it in error.problems)
        for problem in self._document(key, raw, path):
            match problem.path[len(path) :]:
                case (str(typed),):  # the models do not know this key, so cannot suggest it
                    hint = problem.hint and suggestion(typed, [RENAMED_FROM], problem.hint)
                    yield replace(problem, hint=hint)
                case _:
                    yield problem

    def _document(self, key: Key, raw: Any, path: KeyPath) -> Iterator[Problem]:
        try:
            self._documents[key] = self._documents.get(key, {}) | canonical_body(key, raw)
        except ConfigError as error:
            yield from (problem.under(path) for problem in error.problems)

    def _rename_problems(self) -> Iterator[Problem]:
        claims: dict[str, Entry] = {}  # by old name
        for key, old in self._renames.items():
            entry, name = self._entries[key.path].at((RENAMED_FROM,)), quoted(str(old.path[-1]))
            defined = (self._entries.get(each.path) for each in old.namesakes())
            if still := next(filter(None, defined), None):
                cause = f"{name} is still defined {_where(still)}"
                hint = f"Take that out or, if both are meant, take out `{RENAMED_FROM}`."
            elif (first := claims.setdefault(old.name, entry)) is not entry:
                cause = f"{name} is already renamed {_where(first)}"
                hint = "Only one can take over its runs."
            else:
                continue
            yield entry.placed(Problem((*key.path, RENAMED_FROM), None, cause, hint))


def _old_key(key: Key, raw: object) -> Key:
    if "/" in values.label(raw):
        hint = f"Give the name without its site. A {key.section} is renamed only within its site."
        raise config_error('the old name cannot hold "/"', hint)
    old = Key(key.section, f"{key.site}/{values.work_name(raw)}")
    if old == key:
        raise config_error(f"this is the {key.section}'s own name", "Give the name that it had.")
    return old


def _where(entry: Entry) -> str:
    file, line = entry.place
    return f"on line {line} of {file}" if file else f"on line {line}"


def _shape_problems(
    raw: Any, path: KeyPath, known: Mapping[str, object] | None = None
) -> Iterator[Problem]:
    try:
        given = as_mapping(raw)
    except ConfigError as error:
        yield from (problem.under(path) for problem in error.problems)
        return
    if known is not None:
        for key in (key for key in given if key not in known):
            problem = MISPLACED_RULE if key == "unused" else unknown_key_problem(key, known)
            yield problem.under(path)
