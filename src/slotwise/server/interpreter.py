"""Tunes Python's garbage collector and thread switching for a server with very many runs."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_server() -> Iterator[None]:
    """Wrap the server's imports in this. Its settings apply to the whole process."""
    # Loading or firing many tasks makes many objects, and little garbage, so collect less often.
    # Full collections must not be too rare, since only they free the boards of old snapshots.
    gc.set_threshold(10_000, 5, 5)
    # While another thread is busy, a request waits this long after each of its reads and writes.
    sys.setswitchinterval(0.001)
    yield
    gc.collect()
    gc.freeze()  # modules are never unloaded, so later collections can skip them
