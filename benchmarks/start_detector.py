"""Detects when a command starts under any scheduler. The command opens a named pipe."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path


class StartDetector:
    def __init__(self, folder: Path) -> None:
        self._pipe = folder / "witness"
        os.mkfifo(self._pipe)
        self.command = ["cp", "/dev/null", str(self._pipe)]

    def delay_s(self, cause: Callable[[], object], timeout_s: float = 300) -> float:
        """Call `cause`, and return the seconds from that call until the command runs."""
        seen_at_s: list[float] = []

        def watch() -> None:
            with self._pipe.open("rb") as pipe:
                seen_at_s.append(time.perf_counter())
                pipe.read()

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        began_s = time.perf_counter()
        cause()
        watcher.join(timeout_s)
        if not seen_at_s:
            raise TimeoutError(f"The command did not start within {timeout_s:.0f} s.")
        return seen_at_s[0] - began_s
