"""Recognises loopback hosts and expands `~`. The command line needs it, so it avoids pydantic."""

import ipaddress
import os
from pathlib import Path


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def expand_home(typed: str) -> Path:
    """Expand `~` as a shell does. Paths are stored as typed, since each node has its own home."""
    # `Path.expanduser` would raise for an unknown user.
    return Path(os.path.expanduser(typed))  # noqa: PTH111
