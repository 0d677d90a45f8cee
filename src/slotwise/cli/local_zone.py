"""The terminal's time zone."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import available_timezones


def zone_name() -> str | None:
    """Return its IANA name, for the server to write times in, or None if it has none."""
    given = os.environ.get("TZ", "/etc/localtime").removeprefix(":") or "UTC"
    name = os.path.realpath(given).rpartition("/zoneinfo/")[2] if given[0] == "/" else given
    if name == "/etc/localtime":  # a copy, and not a link
        with suppress(OSError, UnicodeError):
            name = Path("/etc/timezone").read_text().strip()
    name = name.removeprefix("posix/")
    return name if name in available_timezones() - {"localtime"} else None


def format_local(iso_time: str | None, pattern: str = "%Y-%m-%d %H:%M %Z") -> str:
    return datetime.fromisoformat(iso_time).astimezone().strftime(pattern) if iso_time else ""
