"""A driver's logs, which its worker's web UI serves, and the cause of a failure in them."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlencode

from slotwise.executors.local.output import Cleaner
from slotwise.executors.protocol import Unreachable
from slotwise.executors.spark.http import HttpClient

TAIL_BYTES = 128 * 1024  # of each stream
WORKER_TIMEOUT_S = 5.0
MAX_CAUSE_LINES = 8

_LAUNCH_BYTES = 1024 * 1024  # the most that a worker gives at once
_RANGE = re.compile(r"==== Bytes (\d+)-\d+ of \d+ of .* ====\n")
_LAUNCH = re.compile(r"\ALaunch Command: .*?\n={40}\n\n", re.DOTALL)
_FRAME = re.compile(r"\s+(at |\.\.\. \d+ more)|\t")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)*")
_THROWN = re.compile(r'^(?:Exception in thread "main"|Caused by:) ', re.MULTILINE)


class DriverLogs(NamedTuple):
    stdout: str
    stderr: str

    def text(self) -> str:
        parts = [("The driver's stderr", self.stderr), ("The driver's stdout", self.stdout)]
        return "\n".join(f"--- {title} ---\n{text}" for title, text in parts if text.strip())

    def cause(self, *, is_python: bool) -> str:
        """The innermost exception. Both of Python's own streams go to the driver's stdout."""
        if is_python and _TRACEBACK.search(self.stdout):
            return without_frames(_TRACEBACK.split(self.stdout)[-1].partition("\n\n")[0])
        if is_python and self.stdout.strip():
            return _last_lines(self.stdout)
        if _THROWN.search(self.stderr):
            return without_frames(_THROWN.split(self.stderr)[-1].partition("\n\tat ")[0])
        return _last_lines(self.stderr)


class WorkerClient:
    """Reads logs from workers. Make one for each poll, so that a dead worker is awaited once."""

    def __init__(self, http: HttpClient) -> None:
        self._http = http
        self._down: dict[str, str] = {}

    def launch_command(self, worker: str, driver_id: str) -> str | None:
        """The command that launched the driver, or None if it has not been launched."""
        _, text = self._read(worker, driver_id, "stderr", offset=0, byteLength=_LAUNCH_BYTES)
        return found[0] if (found := _LAUNCH.match(text)) else None

    def logs(self, worker: str, driver_id: str, secrets: Iterable[str]) -> DriverLogs:
        tails = []
        for stream in ("stdout", "stderr"):
            start, text = self._read(worker, driver_id, stream, byteLength=TAIL_BYTES)
            if start:  # its first line may begin in the middle of a secret
                text = f"[{start:,} bytes of output cut]\n" + text.partition("\n")[2]
            # The launch command holds the environment's settings, which only admins may read.
            tails.append(mask_secrets(_LAUNCH.sub("", text), secrets))
        return DriverLogs(*tails)

    def _read(self, worker: str, driver_id: str, stream: str, **part: int) -> tuple[int, str]:
        if worker not in self._down:
            path = "/log/?" + urlencode({"driverId": driver_id, "logType": stream, **part})
            try:
                reply = self._http.send(worker, path, within_s=WORKER_TIMEOUT_S)
            except Unreachable as error:
                self._down[worker] = str(error)
            else:
                if found := _RANGE.match(reply.text):
                    return int(found[1]), reply.text[found.end() :]
                raise Unreachable(f"{worker} answered HTTP {reply.status}, and gave no log.")
        raise Unreachable(self._down[worker])


def page_url(worker: str, driver_id: str, *, is_python: bool) -> str:
    stream = "stdout" if is_python else "stderr"
    return f"{worker}/logPage/?" + urlencode({"driverId": driver_id, "logType": stream})


def mask_secrets(text: str, secrets: Iterable[str]) -> str:
    data = Cleaner(secrets).feed(text.encode(errors="replace"), final=True)
    return data.decode(errors="replace").replace("\0", "\ufffd")


def without_frames(trace: str) -> str:
    lines = [line for line in trace.splitlines() if line.strip() and not _FRAME.match(line)]
    return "\n".join(lines[:MAX_CAUSE_LINES])


def _last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-3:])
