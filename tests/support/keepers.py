"""Detects the keeper process, for tests that run local commands."""

import fcntl
import os


def is_keeper_alive(folder):
    """A keeper holds the lock on its folder for as long as it lives."""
    if not folder.exists():
        return False
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(fd)
    return False
