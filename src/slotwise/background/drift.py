"""Syncs with each Tableau, which also checks for drift and reports each finding once."""

import contextlib
import logging
from collections.abc import Callable

from slotwise.background.loop import BackgroundLoop
from slotwise.config.errors import ConfigError
from slotwise.core.model.clock import MINUTE, NEVER, Instant
from slotwise.core.model.refusals import Refusal, Unavailable
from slotwise.handover.drift import CONFIRM_AFTER_S, UNREAD, unread
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover import syncing
from slotwise.services.handover.importing import (
    forget_unused_records,
    handover_environments,
    load_imported_work,
    seed_estimates,
)
from slotwise.services.operations.controls import server_state
from slotwise.services.tableau.sites import tableau_environment
from slotwise.store import drift
from slotwise.store.db.database import DatabaseDown
from slotwise.store.definitions import SETUP
from slotwise.tableau.errors import TableauError

INTERVAL_S = 15 * MINUTE
_AFTER_EDIT_S = 10.0  # the least time between two checks, since each reads all of Tableau's tasks
_SYNC = Caller("Tableau sync", is_admin=True)

log = logging.getLogger(__name__)


class DriftWatcher(BackgroundLoop):
    """Syncs with each Tableau. It also seeds estimates, and tidies up after imports."""

    def __init__(self, backend: Backend, leads: Callable[[], bool]) -> None:
        super().__init__(
            "check for drift",
            backend.database,
            leads,
            idle_s=CONFIRM_AFTER_S,
            first_after_s=CONFIRM_AFTER_S,
            woken_by=[SETUP],
            stop_within_s=1.0,
        )
        self._backend = backend
        self._checked_at: Instant = -NEVER
        self._wait_s = INTERVAL_S
        self._revision = -1  # of the set-up, after the last check

    def run_once(self) -> bool:
        """Check once. Returns true if another check must follow soon."""
        backend, environments = self._backend, handover_environments(self._backend, _SYNC)
        seed_estimates(backend, _SYNC)
        forget_unused_records(backend)
        with backend.database.write() as transaction:
            drift.forget_drift_except(transaction, environments)
        was_cut_short = False
        for environment in environments:
            if self._may_work():
                was_cut_short |= not self._check(environment)
        unconfirmed = (it for it in self._findings() if not it.key.startswith(UNREAD))
        return was_cut_short or any(not it.told for it in unconfirmed)

    def _check(self, environment: str) -> bool:
        """Returns false if an edit got in the way."""
        backend = self._backend
        is_on = not server_state(backend, _SYNC).switched_off
        applies = is_on and tableau_environment(backend, environment).sync == "apply"
        try:
            syncing.check(backend, _SYNC, environment, self._require_leading, applies=applies)
        except syncing.EditedMeanwhile:
            return False
        except (TableauError, Refusal, ConfigError) as error:
            log.warning("%s could not be checked for drift: %s", environment, error)
            if self._may_work() and load_imported_work(backend, environment).cut_over:
                syncing.record_findings(
                    backend, environment, [unread(None, str(error))], lambda _: True
                )
        return True

    def _require_leading(self, _progress: str) -> None:
        if not self._may_work():
            raise Unavailable("The node is stopping, or no longer leads.")

    def _findings(self) -> list[drift.DriftFinding]:
        with self._database.read() as connection:
            return drift.load_drift(connection)

    def _tick(self) -> float:
        is_edited = self._backend.snapshots.definitions().revision != self._revision
        # An edit may have put a finding right, and it should then not stay on the page.
        wait_s = _AFTER_EDIT_S if is_edited and self._findings() else self._wait_s
        if is_edited:  # it may have applied an import
            with contextlib.suppress(Refusal):
                seed_estimates(self._backend, _SYNC)
        if 0 <= (since_s := self._database.now() - self._checked_at) < wait_s:
            return wait_s - since_s
        try:
            self._wait_s = CONFIRM_AFTER_S if self.run_once() else INTERVAL_S
        except (DatabaseDown, Refusal) as error:
            log.debug("Drift is not watched: %s", error)
            self._wait_s = CONFIRM_AFTER_S
        except Exception:
            log.exception("Drift could not be checked")
            self._wait_s = INTERVAL_S
        self._checked_at = self._database.now()
        self._revision = self._backend.snapshots.definitions().revision
        return self._wait_s
