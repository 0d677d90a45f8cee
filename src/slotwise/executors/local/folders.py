"""Chooses a command's working folder and its home."""

import logging
import os
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from slotwise.config.localhost import expand_home
from slotwise.executors.protocol import Refused

SPARE_NOTE = "spare-folder"  # the file that holds the path of the temporary working folder

log = logging.getLogger(__name__)


class WorkingFolders:
    """Keeps commands out of Slotwise's own folders, unless a task names one."""

    def __init__(self, state: Path, others: Iterable[Path] = ()) -> None:
        """`others` also hold Slotwise's files, but their subfolders belong to the user."""
        self._state = state.resolve()
        self._inside_state = f"{self._state}/"
        self._ours = {str(folder.resolve()) for folder in (state, *others)}

    def working(self, named: str | None) -> str:
        try:
            if not named:
                return self._default()
            folder = expand_home(named).absolute()
            if not named.startswith("/") and os.path.realpath(folder) in self._ours:
                return self._default()
            if folder.is_dir():
                return str(folder)
        except OSError as error:
            raise Refused(f"Cannot use the working folder {named or '.'!r}: {error}") from error
        raise Refused(f"The working folder {str(folder)!r} does not exist.")

    def home(self, server_home: str) -> str:
        """The HOME for a command: the server's, unless that is in the state folder.

        A service's user often has the state folder as its home, and a bare `cd` would lead there.
        """
        is_in_state = self._is_in_state(os.path.realpath(server_home))
        return self.working(None) if is_in_state else server_home

    def _default(self) -> str:
        cwd = os.getcwd()  # noqa: PTH109 (a `Path` costs as much as all the rest)
        return self._spare() if cwd in self._ours or self._is_in_state(cwd) else cwd

    def _is_in_state(self, folder: str) -> bool:
        return f"{folder}/".startswith(self._inside_state)

    def _spare(self) -> str:
        """A temporary working folder. It is reused after a restart, for as long as it exists."""
        note = self._state / SPARE_NOTE
        with suppress(FileNotFoundError):
            spare = os.fsdecode(note.read_bytes())
            found = os.lstat(spare)
            # Once it has been cleared away, anyone may make something of that name.
            if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid():
                return spare
        temporary = os.path.realpath(tempfile.gettempdir())
        if self._is_in_state(temporary):
            raise Refused(
                "The server's folder holds Slotwise's own files, and its temporary folder is in "
                "the state folder. Start the server in another folder."
            )
        spare = tempfile.mkdtemp(prefix="slotwise-work-", dir=temporary)
        note.write_bytes(os.fsencode(spare))
        log.warning(
            "The server's folder holds Slotwise's own files, so commands run in %s. To give them "
            "a lasting folder, start the server in one.",
            spare,
        )
        return spare
