"""Sends sign-out requests without holding up the caller for long."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from slotwise.tableau.errors import TableauError

MAX_WAIT_S = 2.0
_AT_ONCE = 8  # a password has a session on each site


def send_all(requests: Iterable[Callable[[], object]]) -> None:
    """Send in parallel, and wait at most `MAX_WAIT_S`. Slower requests go on in the background.

    Failures are ignored, since a session that is left open expires by itself.
    """
    waiting = deque(requests)

    def send() -> None:
        with contextlib.suppress(IndexError):
            while waiting:  # though another thread may take the last one
                with contextlib.suppress(TableauError):
                    waiting.popleft()()

    count, deadline = min(len(waiting), _AT_ONCE), time.monotonic() + MAX_WAIT_S
    threads = [threading.Thread(target=send, name="signing out", daemon=True) for _ in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0.0))
