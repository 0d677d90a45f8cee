"""Waiting for another thread or process."""

import time


def eventually(check, timeout_s=30.0, every_s=0.02):
    """Wait until `check()` gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {check}"
        time.sleep(every_s)
    return result
