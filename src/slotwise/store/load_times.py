"""Reads when tables were loaded, for the forecast to learn from."""

from sqlalchemy import Connection, bindparam, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import Outcome, Way
from slotwise.store.tables.loads import loads

_DERIVED = (Way.VIEW, Way.WRITES)  # the rules make these again, from another load or from a run
_REPORTS_PER_LOAD = 2  # OpenLineage also tells of each start
_LATEST = (
    select(loads.c.heard_at, loads.c.outcome, loads.c.way)
    .where(loads.c.key == bindparam("key"), loads.c.id <= bindparam("last_id"))
    .order_by(loads.c.id.desc())
    .limit(bindparam("limit"))
)


def load_times(connection: Connection, key: str, last_id: int, limit: int) -> list[Instant]:
    """When a table's latest loads were heard of, oldest first. It reads a bounded range of rows."""
    wanted = {"key": key, "last_id": last_id, "limit": limit * _REPORTS_PER_LOAD}
    return sorted(
        at
        for at, outcome, way in connection.execute(_LATEST, wanted).all()
        if outcome == Outcome.LOADED and way not in _DERIVED
    )[-limit:]
