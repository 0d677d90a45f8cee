"""Finds and reads the set-up files that a command is given."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from slotwise.cli.exits import CommandError
from slotwise.config.errors import printable
from slotwise.config.file.parser import MAX_FILE_BYTES
from slotwise.config.file.reader import MAX_FILES
from slotwise.config.file.source import NamedFile

_STANDARD_INPUT = Path("-")
_SUFFIXES = (".yaml", ".yml")
# Hidden entries, such as .git and a ConfigMap's ..data, and the lock files that Office leaves.
_IGNORED_STARTS = (".", "~$")


def load(paths: Iterable[Path]) -> list[NamedFile]:
    """Read files, and the set-up files in folders. A file that is reached twice counts once."""
    files: dict[str, NamedFile] = {}
    room = MAX_FILE_BYTES
    for path in (found for given in paths for found in _expand(given)):
        if (real := os.path.realpath(path)) in files:
            continue
        if len(files) == MAX_FILES:
            raise CommandError(f"There are more than {MAX_FILES:,} files. Apply them in parts.")
        data = _read(path, room + 1)
        if len(data) > room:
            subject = f"{path} and the files before it are" if files else f"{path} is"
            hint = "Apply them in parts." if files else "Split it, and apply the parts one by one."
            raise CommandError(f"{subject} larger than {MAX_FILE_BYTES // 2**20} MB. {hint}")
        room -= len(data)
        files[real] = NamedFile(printable(path.as_posix()), data)
    return list(files.values())


def load_again(paths: Sequence[Path]) -> list[NamedFile]:
    """The files as they are now, or none if they cannot be read a second time."""
    if not all(path.is_file() or path.is_dir() for path in paths):  # such as a pipe
        return []
    try:
        return load(paths)
    except CommandError:
        return []


def files_in(folder: Path) -> Iterator[Path]:
    """The set-up files in a folder and its subfolders, in the order of their names.

    Whatever cannot be read is an error, since `--prune` would delete what it defines.
    """
    real = folder.resolve()
    visited = {real, *real.parents}  # a link that leads back up is not followed
    waiting = _entries(folder)
    while waiting:
        path = waiting.pop()
        try:
            if path.is_symlink():
                path.stat()  # a broken link may have led to a folder
            if path.is_dir():
                if (real := path.resolve()) not in visited:
                    visited.add(real)
                    waiting += _entries(path)
            elif path.suffix.lower() in _SUFFIXES:
                if not path.is_file():  # reading a pipe would wait for ever
                    raise CommandError(f"{path} cannot be read: it is not an ordinary file.")
                yield path
        except OSError as error:
            raise _unreadable(path, error) from None


def _entries(folder: Path) -> list[Path]:
    """What a folder holds, with the first name last."""
    try:
        paths = sorted(folder.iterdir(), reverse=True)
    except OSError as error:
        raise _unreadable(folder, error) from None
    return [path for path in paths if not path.name.startswith(_IGNORED_STARTS)]


def _expand(path: Path) -> Iterator[Path]:
    try:
        is_folder = path != _STANDARD_INPUT and path.is_dir()
    except OSError as error:
        raise _unreadable(path, error) from None
    if not is_folder:
        yield path
        return
    found = files_in(path)
    if (first := next(found, None)) is None:
        raise CommandError(f"The folder {path} holds no .yaml or .yml file.")
    yield first
    yield from found


def _read(path: Path, max_bytes: int) -> bytes:
    try:
        with sys.stdin.buffer if path == _STANDARD_INPUT else path.open("rb") as file:
            return file.read(max_bytes)
    except OSError as error:
        raise _unreadable(path, error) from None


def _unreadable(path: Path, error: OSError) -> CommandError:
    return CommandError(f"{path} cannot be read: {error.strerror}.")
