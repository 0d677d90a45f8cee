"""Work stops starting a little before a disk is full, while results can still be stored."""

import shutil
from collections.abc import Iterable
from pathlib import Path

RESERVE_BYTES = 50 * 2**20
RESERVE_SHARE = 0.05  # of a disk too small to spare that much


def lack_of_room(folders: Iterable[Path]) -> str | None:
    """The message names no path, since /readyz shows it to anyone."""
    for folder in folders:
        try:
            disk = shutil.disk_usage(folder)
        except OSError as error:
            return f"Its state folder cannot be read: {error.strerror}."
        if disk.free < min(RESERVE_BYTES, RESERVE_SHARE * disk.total):
            return "The disk is full, so nothing starts. Free some space, and work goes on."
    return None
