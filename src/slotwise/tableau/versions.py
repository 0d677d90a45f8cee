"""Agrees on a version of the REST API with Tableau."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from cachetools import TTLCache

from slotwise.core.model.clock import MINUTE
from slotwise.tableau import wire
from slotwise.tableau.errors import Rejected, TableauUnreachable
from slotwise.tableau.site import Request

if TYPE_CHECKING:
    from slotwise.tableau.transport import Transport

ASK_EVERY_S = 10 * MINUTE
UNSUPPORTED = 404001
VERSION_REQUEST = Request(
    "give its version", "GET", "/serverinfo", wire.read_version, of_site=False
)
_OLDEST = (3, 6)
_NEWEST = (3, 30)


class VersionNegotiator:
    """Remembers the version for a while only, since Tableau gets upgraded. Thread-safe."""

    def __init__(self, transport: "Transport", timer: Callable[[], float]) -> None:
        self._transport = transport
        self._agreed: TTLCache[None, wire.Version] = TTLCache(1, ASK_EVERY_S, timer)
        self._lock = threading.Lock()  # for the cache only, and never held across a request

    def agreed(self) -> wire.Version:
        with self._lock:
            version = self._agreed.get(None)
        return version or self.negotiate()

    def forget(self) -> None:
        with self._lock:
            self._agreed.clear()

    def negotiate(self) -> wire.Version:
        """Ask Tableau, and choose the newest version that both sides know. It needs no sign-in."""
        try:
            theirs = self._transport.send(VERSION_REQUEST, "/api/2.4")
        except Rejected as error:
            raise TableauUnreachable(str(error)) from None
        if theirs < _OLDEST:
            raise TableauUnreachable(
                f"This Tableau has REST API {wire.format_version(theirs)}. Slotwise needs 3.6 "
                "(Tableau 2019.4) or later."
            )
        with self._lock:
            version = self._agreed[None] = min(theirs, _NEWEST)
        return version
