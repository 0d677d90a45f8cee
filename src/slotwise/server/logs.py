"""The server's log: a JSON object on each line, or text for a person at a terminal."""

import json
import logging
import sys
import threading
from datetime import UTC, datetime

from slotwise.config.errors import printable
from slotwise.server.settings import LogFormat


class JsonLines(logging.Formatter):
    def __init__(self, node: str) -> None:
        super().__init__()
        self._node = node

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "node": self._node,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class TextLines(logging.Formatter):
    """Formats records for a terminal.

    A message may quote a user's text, so further lines are marked and control characters escaped.
    """

    def format(self, record: logging.LogRecord) -> str:
        lines = map(printable, super().format(record).splitlines())
        return f"{_time(record)} {record.levelname} " + "\n  | ".join(lines)


def log_to_stderr(log_format: LogFormat | None, node: str) -> None:
    is_text = log_format is LogFormat.TEXT if log_format else sys.stderr.isatty()
    handler = logging.StreamHandler()
    handler.setFormatter(TextLines() if is_text else JsonLines(node))
    # Below this level, libraries log the URLs that they call, and some of those are secrets.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("slotwise").setLevel(logging.INFO)
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_error


def _log_thread_error(error: threading.ExceptHookArgs) -> None:
    name = error.thread and error.thread.name
    logging.getLogger(__name__).error("The thread %s ended.", name, exc_info=error.exc_value)


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
