"""Takes and keeps the lease for one node. `store.lease` explains why that is safe."""

import time
import uuid
from contextlib import suppress

from slotwise.store import inbox, lease, nodes
from slotwise.store.database import Database, DatabaseDown
from slotwise.store.presence import Presence

LOOK_EVERY_S = 1.0  # how often a standby sees whether the leader is gone


class Tenure:
    """One term, as its holder's own monotonic clock sees it. Once over, it stays over."""

    def __init__(self, term: lease.Term, asked_at_s: float) -> None:
        self.term = term
        self.renewed_at_s = asked_at_s  # from before the request, so it ends before the lease does
        self._is_over = False

    def holds(self) -> bool:
        self._is_over |= time.monotonic() >= self.renewed_at_s + lease.TERM_S
        return not self._is_over

    def end(self) -> None:
        self._is_over = True


class Leadership:
    def __init__(self, database: Database, node: nodes.Identity) -> None:
        self._database = database
        self._node = node
        self._holder = uuid.uuid4().hex[:12]
        self._presence = Presence(database, self._holder)
        self._started_at = database.now()
        self._beat_at_s: float | None = None
        self.tenure: Tenure | None = None

    def announce(self) -> None:
        """Say that this node lives. Raises if another server has the SQLite file."""
        self._presence.keep()
        self._database.set_clock()
        now = self._database.now()
        with self._database.write() as transaction:
            nodes.heartbeat(transaction, self._node, self._started_at, now)
            inbox.drop_old_replies(transaction, now)
        self._beat_at_s = time.monotonic()

    def tend(self, *, fit_to_lead: bool) -> float:
        """Do what is due, and return the seconds until something next is."""
        try:
            return self._tend(fit_to_lead)
        except DatabaseDown:
            self._beat_at_s = None  # the presence lock may have gone with the connection
            raise

    def resign(self) -> None:
        tenure, self.tenure = self.tenure, None
        if tenure:
            tenure.end()
            with suppress(lease.Deposed, DatabaseDown):
                lease.release(self._database, tenure.term)

    def close(self) -> None:
        self.resign()
        self._presence.close()

    def _tend(self, fit_to_lead: bool) -> float:
        asked_at_s = time.monotonic()
        is_due = self._beat_at_s is None or asked_at_s - self._beat_at_s >= lease.RENEW_EVERY_S
        if is_due:
            self.announce()
        if self.tenure and not (self.tenure.holds() and fit_to_lead):
            self.resign()
        if self.tenure is None and fit_to_lead:
            self._try_to_lead()
        elif self.tenure and is_due:
            self._renew(self.tenure, asked_at_s)
        return lease.RENEW_EVERY_S if self.tenure else LOOK_EVERY_S

    def _renew(self, tenure: Tenure, asked_at_s: float) -> None:
        try:
            lease.renew(self._database, tenure.term)
        except lease.Deposed:
            self.resign()
        if tenure.holds():
            tenure.renewed_at_s = asked_at_s

    def _try_to_lead(self) -> None:
        with self._database.read() as connection:
            holder = lease.holder(self._database, connection)
            is_anothers = holder is not None and holder != self._holder
            if holder and is_anothers and not self._presence.is_gone(connection, holder):
                return
        asked_at_s = time.monotonic()
        if term := lease.acquire(self._database, self._holder, self._node.name, dead=holder):
            self.tenure = Tenure(term, asked_at_s)
