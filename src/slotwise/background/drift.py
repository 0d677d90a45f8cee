"""Checks for drift between Tableau and Slotwise, and reports each finding once."""

import logging
from collections.abc import Callable

from slotwise.background.loop import BackgroundLoop
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.core.model.refusals import Refusal, Unavailable
from slotwise.handover.drift import DetectedDrift, find_drift
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover.importing import (
    deployment_of,
    forget_unused_records,
    handover_environments,
    load_imported_work,
    seed_estimates,
)
from slotwise.store import handover
from slotwise.store.db.database import DatabaseDown
from slotwise.tableau.errors import TableauError

INTERVAL_S = 15 * MINUTE
CONFIRM_AFTER_S = MINUTE  # during a cutover, a schedule is briefly active on neither side
_SLOTWISE = Caller("Slotwise", is_admin=True)

log = logging.getLogger(__name__)


class DriftWatcher(BackgroundLoop):
    """Checks each Tableau for drift. It also seeds estimates, and tidies up after imports."""

    def __init__(self, backend: Backend, leads: Callable[[], bool]) -> None:
        super().__init__(
            "check for drift",
            backend.database,
            leads,
            idle_s=CONFIRM_AFTER_S,
            first_after_s=CONFIRM_AFTER_S,
            stop_within_s=1.0,
        )
        self._backend = backend

    def run_once(self) -> bool:
        """Check once. Returns true if a new finding must be confirmed by another check."""
        backend, environments = self._backend, handover_environments(self._backend, _SLOTWISE)
        seed_estimates(backend, _SLOTWISE)
        forget_unused_records(backend)
        with backend.database.write() as transaction:
            handover.forget_drift_except(transaction, environments)
        unconfirmed = False
        for environment in environments:
            if not self._may_work():
                break
            try:
                unconfirmed |= self._check_environment(environment)
            except (TableauError, Refusal) as error:
                log.warning("%s could not be checked for drift: %s", environment, error)
        return unconfirmed

    def _check_environment(self, environment: str) -> bool:
        backend, findings, is_complete = self._backend, list[DetectedDrift](), True
        imported_work = load_imported_work(backend, environment)
        if imported_work.by_schedule:
            deployment = deployment_of(backend, _SLOTWISE, environment)
            findings, is_complete = find_drift(deployment, imported_work, self._require_leading)
        now = backend.database.now()
        notices = {each.key: _notices(each, environment, now) for each in findings}
        with backend.database.write() as transaction:
            return handover.record_drift(
                transaction, environment, notices, now, is_complete=is_complete
            )

    def _require_leading(self, _progress: str) -> None:
        if not self._may_work():
            raise Unavailable("The node is stopping, or no longer leads.")

    def _tick(self) -> float:
        try:
            return CONFIRM_AFTER_S if self.run_once() else INTERVAL_S
        except (DatabaseDown, Refusal) as error:
            log.debug("Drift is not watched: %s", error)
            return CONFIRM_AFTER_S
        except Exception:
            log.exception("Drift could not be checked")
            return INTERVAL_S  # since each try may read all of Tableau's tasks


def _notices(finding: DetectedDrift, environment: str, now: Instant) -> list[Notice]:
    """A notice for each owner, and one with neither owner nor site, which goes to the admins."""
    return [
        Notice(Cause.DRIFT, now, finding.detail, environment, site, finding.about, owner=owner)
        for owner, site in ((None, None), *finding.owners)
    ]
