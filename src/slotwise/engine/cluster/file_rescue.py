"""Saves the data of a SQLite file that was deleted or replaced while a node had it open."""

import logging
import shlex
import sqlite3
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

from slotwise.core.model.refusals import Refusal
from slotwise.store.backups.folder import atomic_path, writing_to
from slotwise.store.db.held_file import HeldFile

TRY_EVERY_S = 10.0

log = logging.getLogger(__name__)


class FileRescue:
    def __init__(self, file: HeldFile) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._copy: Path | None = None
        self._failure: str | None = None
        self._next_try_s = 0.0

    def tick(self, *, is_last_chance: bool = False) -> None:
        """Save a copy if the file is gone. If the copy is deleted too, another is made."""
        with self._lock:
            if not self._file.is_gone():
                self._copy = self._failure = None
                return
            is_saved = self._copy is not None and self._copy.exists()
            if not is_saved and (is_last_chance or time.monotonic() >= self._next_try_s):
                self._save()

    def _save(self) -> None:
        file = self._file
        copy = file.path.with_name(_name(file.path, f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"))
        lost = f"{file.path}, or its -wal or -shm file, was deleted or replaced, so nothing starts."
        try:
            with writing_to(copy.parent):
                copy.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with atomic_path(copy, overwrite=True) as draft:
                file.copy_to(draft)
        except (Refusal, sqlite3.Error) as error:
            if self._failure != str(error):
                log.error(
                    "%s Its data could not be saved (%s). This node keeps trying while it runs. "
                    "If that cannot be mended, stop it and restore a backup.",
                    lost,
                    str(error).rstrip("."),
                )
            self._failure, self._next_try_s = str(error), time.monotonic() + TRY_EVERY_S
            return
        self._copy, self._failure = copy, None
        file.checkpoint()
        log.error(
            "%s All its data is saved in %s. Stop this node, run `%s`, and start it again.",
            lost,
            copy,
            recovery_command(copy, file.path),
        )


def newest_copy(file: Path) -> Path | None:
    start, _, end = _name(file, "\0").partition("\0")
    copies = [it for it in file.parent.glob(f"*{end}") if it.name.startswith(start)]
    return max(copies, default=None)


def recovery_command(copy: Path, file: Path) -> str:
    """The shell command that puts the copy in place. It first deletes the stale log files."""
    stale = shlex.join(map(str, HeldFile(file).companions))
    return f"rm -f {stale} && mv {shlex.join([str(copy), str(file)])}"


def _name(file: Path, moment: str) -> str:
    """The copy's name. It has no `.db`, so that what deleted the file does not match it."""
    return f"rescued-{file.stem}-{moment}.sqlite"
