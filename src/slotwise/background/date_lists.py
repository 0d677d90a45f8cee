"""Warns the admins, once for each last day, that a list of dates is about to run out."""

from collections.abc import Callable
from datetime import UTC, datetime, time

from slotwise.background.loop import BackgroundLoop
from slotwise.core.model.clock import DAY, MINUTE
from slotwise.core.model.notices import Cause, Notice
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.setup.calendars import running_out
from slotwise.store.audit import SYSTEM_ACTOR
from slotwise.store.notifications import deadline_warnings

INTERVAL_S = 5 * MINUTE
_START_DELAY_S = 5.0


class DateListWatcher(BackgroundLoop):
    """A list's last day is a deadline for extending it, and is recorded as other deadlines are."""

    def __init__(self, backend: Backend, leads: Callable[[], bool]) -> None:
        super().__init__(
            "check of lists of dates",
            backend.database,
            leads,
            idle_s=INTERVAL_S,
            first_after_s=_START_DELAY_S,
        )
        self._backend = backend

    def run_once(self) -> None:
        now, notices = self._database.now(), []
        for end in running_out(self._backend, Caller(SYSTEM_ACTOR, is_admin=True)):
            due_at = datetime.combine(end.day, time(), UTC).timestamp() + DAY
            if due_at > now:  # later, the record of a warning may have been forgotten
                name = f"{end.section} {end.name}"
                notices.append((due_at, Notice(Cause.RUNNING_OUT, now, end.text, name=name)))
        if notices and self._may_work():
            with self._database.write() as transaction:
                deadline_warnings.warn_once(transaction, notices)

    def _tick(self) -> float:
        self.run_once()
        return INTERVAL_S
