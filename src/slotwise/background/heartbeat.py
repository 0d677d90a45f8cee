"""Pings a monitoring service while this node schedules, so that it notices when no node does."""

import logging
import time
from collections.abc import Callable

from slotwise.background.loop import BackgroundLoop
from slotwise.config.fields.secrets import MissingSecret, SecretRef
from slotwise.config.settings.nodes import nodes_of
from slotwise.store.db.database import Database
from slotwise.store.definitions import load_settings

INTERVAL_S = 1.0
RETRY_AFTER_S = 10.0
TIMEOUT_S = 10.0

log = logging.getLogger(__name__)


class Heartbeat(BackgroundLoop):
    """Sends the ping at the configured interval, and sooner after a failure."""

    def __init__(self, database: Database, is_scheduling: Callable[[], bool]) -> None:
        super().__init__("heartbeat", database, is_scheduling, idle_s=INTERVAL_S, stop_within_s=0)
        self._tried_at_s = -float("inf")
        self._failure: str | None = None

    def step(self, now_s: float) -> None:
        if not self._may_work():
            return
        with self._database.read() as connection:
            settings = nodes_of(load_settings(connection))
        every_s = settings.heartbeat_every_s
        wait_s = min(every_s, RETRY_AFTER_S) if self._failure else every_s
        if settings.heartbeat and now_s - self._tried_at_s >= wait_s:
            self._tried_at_s = now_s
            failure = _ping(settings.heartbeat)
            if failure and failure != self._failure:
                log.warning("The heartbeat was not delivered. %s", failure)
            self._failure = failure

    def _tick(self) -> float:
        self.step(time.monotonic())
        return INTERVAL_S


def _ping(secret: SecretRef) -> str | None:
    """Send the ping, and return the cause if it fails. The cause never includes the secret URL."""
    import httpx  # only here, to save its memory on a server that has no heartbeat

    from slotwise.http_clients import HttpSettingError, client_for

    try:
        url = secret.read().strip()
        with client_for(url, timeout=TIMEOUT_S) as client, client.stream("GET", url) as reply:
            return None if reply.is_success else f"The monitor answered {reply.status_code}."
    except (MissingSecret, HttpSettingError) as error:
        return str(error)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, ValueError):
        return "Its secret must be a URL that begins with https:// or http://."
    except (httpx.HTTPError, OSError) as error:
        return f"The monitor cannot be reached ({type(error).__name__})."
