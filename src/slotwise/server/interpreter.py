"""Fits Python's own settings to a server that may hold a hundred thousand runs."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Libraries import these only if they can, and they cost 10 MB: httpx's own command line, with Rich
# and Pygments, and the former pydantic, whose models FastAPI looks out for.
_UNUSED = ("httpx._main", "pydantic.v1")
_M_ARENA_MAX = -8


@contextmanager
def loading_server() -> Iterator[None]:
    """To be put around the server's imports, in a process that does nothing else."""
    for name in _UNUSED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    # By default, collections take a third of the time of loading or firing many tasks.
    # Full ones must not be too rare, since only they free the boards of old pictures.
    gc.set_threshold(10_000, 5, 5)
    # Behind a busy thread, a request waits this long after each of its reads and writes.
    sys.setswitchinterval(0.001)
    yield
    gc.collect()
    gc.freeze()  # modules stay for good, so no later collection need look at them
    # glibc would keep a heap for each thread, and what one has freed would serve no other.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
