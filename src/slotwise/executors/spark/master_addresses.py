"""The addresses of all the masters in Spark's own protocol, which a driver is given.

Left to itself, a master gives a driver only its own address. A driver that begins after that
master has gone would then never find the new leader.
"""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from cachetools import TTLCache

from slotwise.config.environments.spark import SparkEnvironment
from slotwise.core.model.clock import MINUTE
from slotwise.executors.protocol import Unreachable
from slotwise.executors.spark.wire import MasterListing

ASK_AGAIN_S = MINUTE


class MasterAddresses:
    """Learns each master's address from its web UI."""

    def __init__(self, spec: SparkEnvironment, ask: Callable[[str], MasterListing]) -> None:
        self._uis = spec.ui_url
        self._all = max(spec.ui_url, spec.url, key=len)  # a shorter list may name a balancer
        self._ask = ask
        self._known: dict[str, str] = {}  # `host:port` as each master gives it, by its web UI
        self._seen_leading: set[str] = set()  # REST servers whose master is among the known
        self._asked_under: TTLCache[str, bool] = TTLCache(1, ASK_AGAIN_S)  # by leader

    def master_url(self, leader: str) -> str | None:
        """The value for `spark.master`, or None to leave that to the leader.

        It is None if the leader has no standby, or if its own address is not known.
        """
        if len(self._all) == 1:
            return None
        if leader not in self._asked_under:
            self._ask_all(leader)
            self._asked_under[leader] = True
        if leader not in self._seen_leading:
            return None
        known = list(dict.fromkeys(self._known.values()))
        return "spark://" + ",".join([*known, *self._assumed(known, leader)])

    def _ask_all(self, leader: str) -> None:
        for ui in self._uis:
            with suppress(Unreachable):
                listing = self._ask(ui)
                if listing.own_address:
                    self._known[ui] = listing.own_address
                    if listing.status == "ALIVE":
                        self._seen_leading.add(leader)

    def _assumed(self, known: list[str], leader: str) -> list[str]:
        """Guess the addresses of masters that are down, since they may lead later.

        They are assumed to use the same port as the others.
        """
        if len(known) >= len(self._all):
            return []
        port = known[0].rpartition(":")[2]
        taken = {_host(each) for each in (leader, *self._known, *(f"//{it}" for it in known))}
        hosts = dict.fromkeys(map(_host, self._all))
        return [f"{host}:{port}" for host in hosts if host not in taken]


def _host(address: str) -> str:
    host = urlsplit(address).hostname or ""
    return f"[{host}]" if ":" in host else host
