"""Looks for drift between Tableau and Slotwise, and tells of each finding once."""

import logging
from collections.abc import Callable

from slotwise.core.clock import MINUTE, Instant
from slotwise.core.notices import Cause, Notice
from slotwise.core.refusals import Refusal, Unavailable
from slotwise.duty import Duty
from slotwise.executors.protocol import ExecutorError
from slotwise.handover.drift import Finding, find_drift
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.tableau.importing import estate_of, holdings_of, tableau_environments, teach
from slotwise.store import handover
from slotwise.store.database import DatabaseDown

LOOK_EVERY_S = 15 * MINUTE
CONFIRM_AFTER_S = MINUTE  # a cutover is itself active in neither, for a moment
_SLOTWISE = Caller("Slotwise", is_admin=True)

log = logging.getLogger(__name__)


class DriftWatcher(Duty):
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

    def look(self) -> bool:
        """True if something was seen for the first time, and wants a second look."""
        backend, environments = self._backend, tableau_environments(self._backend, _SLOTWISE)
        teach(backend, _SLOTWISE)
        with backend.database.write() as transaction:
            handover.forget_drift_outside(transaction, environments)
        unconfirmed = False
        for environment in environments:
            if not self._may_work():
                break
            try:
                unconfirmed |= self._look_at(environment)
            except (ExecutorError, Refusal) as error:
                log.warning("%s could not be checked for drift: %s", environment, error)
        return unconfirmed

    def _look_at(self, environment: str) -> bool:
        backend, findings, is_all = self._backend, list[Finding](), True
        holdings = holdings_of(backend, environment)
        if holdings.by_schedule:
            estate = estate_of(backend, _SLOTWISE, environment)
            findings, is_all = find_drift(estate, holdings, self._go_on)
        now = backend.database.now()
        notices = {each.key: _notices(each, environment, now) for each in findings}
        with backend.database.write() as transaction:
            return handover.note_drift(transaction, environment, notices, now, is_all=is_all)

    def _go_on(self, _progress: str) -> None:
        if not self._may_work():
            raise Unavailable("The node is stopping, or no longer leads.")

    def _turn(self) -> float:
        try:
            return CONFIRM_AFTER_S if self.look() else LOOK_EVERY_S
        except (DatabaseDown, Refusal) as error:
            log.debug("Drift is not watched: %s", error)
            return CONFIRM_AFTER_S
        except Exception:
            log.exception("Drift could not be checked")
            return LOOK_EVERY_S  # since each try may read all of Tableau's tasks


def _notices(finding: Finding, environment: str, now: Instant) -> list[Notice]:
    """One with neither owner nor site goes to the admins."""
    return [
        Notice(Cause.DRIFT, now, finding.detail, environment, site, finding.about, owner=owner)
        for owner, site in ((None, None), *finding.owners)
    ]
