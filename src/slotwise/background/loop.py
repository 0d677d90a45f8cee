"""The base class for periodic work that the leader does on a thread of its own."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from slotwise.store.db.database import Database, DatabaseDown

REST_S = 0.2  # the shortest pause between ticks, however often the loop is woken

log = logging.getLogger(__name__)


class BackgroundLoop(ABC):
    """Calls `_tick` repeatedly while this node leads, and survives any error in it.

    A long tick should check `_may_work` as it goes.
    """

    def __init__(
        self,
        name: str,
        database: Database,
        leads: Callable[[], bool],
        *,
        idle_s: float,
        first_after_s: float = 0.0,
        woken_by: Iterable[str] = (),
        stop_within_s: float = 5.0,
    ) -> None:
        """`idle_s` is how long to wait on a standby node, and after a tick that failed."""
        self._name = name
        self._database = database
        self._leads = leads
        self._idle_s = idle_s
        self._first_after_s = first_after_s
        self._topics = tuple(woken_by)
        self._stop_within_s = stop_within_s
        self._last_error: type[Exception] | None = None
        self._woken = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Stop the loop. A stuck tick is abandoned, so that the node can still shut down."""
        self._stopping.set()
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(self._stop_within_s)

    @abstractmethod
    def _tick(self) -> float:
        """Do what is due, and return the seconds until the next tick."""

    def _may_work(self) -> bool:
        return not self._stopping.is_set() and self._leads()

    def _run(self) -> None:
        with ExitStack() as stack:
            for topic in self._topics:
                stack.enter_context(self._database.notifier.listening(topic, self._woken.set))
            self._stopping.wait(self._first_after_s)
            while not self._stopping.is_set():
                self._woken.clear()
                wait_s = self._try_tick()
                if not self._stopping.wait(REST_S):
                    self._woken.wait(wait_s - REST_S)

    def _try_tick(self) -> float:
        try:
            wait_s = self._tick() if self._may_work() else self._idle_s
        except DatabaseDown as error:
            log.debug("The %s waits for the database: %s", self._name, error)
            return self._idle_s
        except Exception as error:
            if type(error) is not self._last_error:
                log.exception("The %s met a fault, and keeps trying.", self._name)
            self._last_error = type(error)
            return self._idle_s
        self._last_error = None
        return wait_s
