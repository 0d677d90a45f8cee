"""One running scheduler: a thread that tends the lease, one that leads, and one that relays."""

import logging
import threading
import time

from slotwise.engine.leadership import LOOK_EVERY_S, Leadership, Tenure
from slotwise.engine.leading import Leading
from slotwise.engine.relay import RELAY_EVERY_S, Relay
from slotwise.engine.runner import MakeExecutor
from slotwise.executors.protocol import Executor, ExecutorError
from slotwise.store import inbox, lease
from slotwise.store.database import Database, DatabaseDown
from slotwise.store.nodes import Identity

STUCK_AFTER_S = 120.0
REST_AFTER_FAULT_S = 2.0

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self, database: Database, identity: Identity, make_executor: MakeExecutor, local: Executor
    ) -> None:
        self._database = database
        self._identity = identity
        self._make_executor = make_executor
        self._local = local
        self._leadership = Leadership(database, identity)
        self._leading: Leading | None = None
        self._engine_thread: threading.Thread | None = None
        self._threads = [
            threading.Thread(target=self._tend, name="lease", daemon=True),
            threading.Thread(target=self._relay, name="relay", daemon=True),
        ]
        self._stopping = threading.Event()
        self._look_again = threading.Event()
        self._database_trouble: str | None = "It is starting."
        self._step_trouble: str | None = None
        self._rest_until_s = 0.0

    @property
    def leads(self) -> bool:
        tenure = self._leadership.tenure
        return tenure is not None and tenure.holds()

    def start(self) -> None:
        self._leadership.announce()
        self._database.hear_other_nodes()
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Hand the lease back. Work that is running goes on."""
        self._stopping.set()
        self._look_again.set()
        for thread in self._threads:
            if thread.is_alive():
                thread.join()
        if self._leading and (engine_thread := self._engine_thread):
            self._leading.stop()
            engine_thread.join(lease.TERM_S)
        self._leadership.close()

    def trouble(self) -> str | None:
        """Why this node neither leads nor stands by, or None if it does."""
        leading = self._leading if self._is_at_work() else None
        if self._database_trouble:
            return self._database_trouble
        if leading and self._is_stuck():
            return "The scheduler's loop is stuck."
        if leading and not leading.has_stepped:
            return self._step_trouble or "It is taking over."
        return self._step_trouble if time.monotonic() < self._rest_until_s else None

    def _tend(self) -> None:
        with self._database.bell.listening(lease.LEASE, self._look_again.set):
            while not self._stopping.is_set():
                self._look_again.clear()
                self._look_again.wait(self._tend_once())

    def _tend_once(self) -> float:
        # The last term's thread must be gone before another begins.
        fit = not self._is_stuck() if self.leads else not self._is_at_work()
        try:
            wait_s = self._leadership.tend(
                fit_to_lead=fit and time.monotonic() >= self._rest_until_s
            )
        except DatabaseDown as error:
            if self._database_trouble != str(error):
                log.warning("%s", error)
            self._database_trouble = str(error)
            return LOOK_EVERY_S
        except Exception:
            log.exception("The lease could not be tended")
            self._database_trouble = "The lease could not be tended; see the log."
            return LOOK_EVERY_S
        tenure = self._leadership.tenure
        if tenure and tenure.holds() and not self._is_at_work():
            self._begin_term(tenure)
        self._database_trouble = None
        return wait_s

    def _begin_term(self, tenure: Tenure) -> None:
        log.info("%s leads, in term %s", self._identity.name, tenure.term.epoch)
        self._leading = Leading(
            self._database, self._identity, tenure, self._make_executor, self._local
        )
        self._engine_thread = threading.Thread(
            target=self._lead, args=(self._leading,), name="engine", daemon=True
        )
        self._engine_thread.start()

    def _lead(self, leading: Leading) -> None:
        try:
            leading.run()
        except (lease.Deposed, inbox.Withdrawn):
            pass
        except DatabaseDown as error:
            log.warning("%s", error)
            self._rest(str(error))
        except Exception:
            log.exception("A step of the scheduler failed")
            self._rest("A step of the scheduler failed; see the log.")
        log.info("%s no longer leads", self._identity.name)
        self._engine_thread = None
        self._look_again.set()

    def _rest(self, trouble: str) -> None:
        """Leave the lease alone for a moment, in which a healthier node may take it."""
        self._step_trouble = trouble
        self._rest_until_s = time.monotonic() + REST_AFTER_FAULT_S

    def _relay(self) -> None:
        relay = Relay(self._database, self._identity.keeper, self._local)
        while not self._stopping.wait(RELAY_EVERY_S):
            try:
                relay.step(leads=self.leads)
            except (DatabaseDown, ExecutorError) as error:
                log.debug("Nothing was relayed: %s", error)
            except Exception:
                log.exception("This node's commands could not be relayed")

    def _is_at_work(self) -> bool:
        return self._engine_thread is not None

    def _is_stuck(self) -> bool:
        leading = self._leading
        return leading is not None and time.monotonic() - leading.stepped_at_s > STUCK_AFTER_S
