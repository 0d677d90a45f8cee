"""Speeds up tests that commit often, and never cut the power."""

from sqlalchemy import event


def skip_disk_syncs(database):
    """Call it before the database is first used. The tests' PostgreSQL never syncs anyway."""
    if database.is_sqlite:
        event.listen(database.engine, "connect", lambda it, _: it.execute("PRAGMA synchronous = 0"))
    return database
