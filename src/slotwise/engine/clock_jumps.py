"""Shifts the stored times after a jump of the clock, before a board is loaded from them."""

import logging

from slotwise.core import clock_changes
from slotwise.core.model.clock import SMALLEST_JUMP_S, Instant
from slotwise.core.model.state import StoredState
from slotwise.store.clock_changes import rewind_future_times
from slotwise.store.cluster import lease
from slotwise.store.db.database import Database
from slotwise.store.stored_state import save_changes

log = logging.getLogger(__name__)


def apply_clock_jump(
    database: Database, term: lease.Term, stored: StoredState, now: Instant, jump_s: float
) -> bool:
    """Store the changes that a jump calls for. If it returns true, load `stored` again.

    `jump_s` is a jump that this leader saw. A jump back that no leader saw shows as stored times
    that lie in the future.
    """
    # This process may have been paused since it read `now`, while its lease was renewed.
    ahead_s = (stored.led_until or now) - max(now, database.now())
    by_s = jump_s or (-ahead_s if ahead_s >= SMALLEST_JUMP_S else 0.0)
    if not by_s and not clock_changes.has_cursors_far_ahead(stored, now):
        # A jump forward that no leader saw looks like downtime, but may still undo a rewind.
        if changes := clock_changes.undo_rewinds(stored, now):
            with lease.fenced(database, term) as transaction:
                save_changes(transaction, changes)
        return bool(changes)
    changes = clock_changes.shift_times(stored, by_s, now, is_exact=bool(jump_s))
    with lease.fenced(database, term, led_until=now) as transaction:
        save_changes(transaction, changes)
        rewind_future_times(transaction, now)
    log.warning("%s", changes.notices[0].detail)
    return True
