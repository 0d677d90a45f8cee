"""What a report may hold, and how many tables are kept."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from slotwise.config.errors import ConfigError, Problem, config_error, quoted, raise_any
from slotwise.config.fields import values
from slotwise.config.loads import MAX_TABLE_NAME_BYTES, table
from slotwise.core.model.clock import Instant
from slotwise.core.model.loads import Load, Outcome, Report
from slotwise.core.model.refusals import Conflict
from slotwise.core.model.tables import table_key
from slotwise.services.backend import Backend
from slotwise.store import loads as stored

MAX_REPORT_BYTES = 32 * 2**20
MAX_LOADS = 30_000  # in one report
MAX_TABLES = 100_000  # in all
MAX_NAME_PARTS = 20  # each ending of a name is indexed
MAX_VERSION_CHARS = 1000
MAX_KEY_CHARS = 450  # with its source's name, it must fit PostgreSQL's index entry of 2,704 bytes
MAX_TEST_CHARS = 10_000  # dbt names a test after all the values that it accepts


def read_table(typed: str) -> str:
    """Read `source/table`."""
    if len(typed) > 2 * MAX_TABLE_NAME_BYTES:  # room for quotes
        raise config_error(f"a table's name has at most {MAX_TABLE_NAME_BYTES:,} bytes")
    if typed.partition("/")[2].count(".") >= MAX_NAME_PARTS:
        raise config_error(f"a table's name has at most {MAX_NAME_PARTS} parts")
    return table(typed)


def checked(given: Report, now: Instant) -> Report:
    """Return the report in the form in which it is stored, or refuse it whole."""
    if len(given.loads) > MAX_LOADS:
        raise config_error(f"a report has at most {MAX_LOADS:,} loads", "Send it in parts.")
    key = given.key
    if key is not None:
        key = values.read_at("key", partial(_line, "a key", MAX_KEY_CHARS), key)
    loads, read_name = [], cache(read_table)

    def problems() -> Iterator[Problem]:
        for load in given.loads:
            try:
                loads.append(_checked_load(load, read_name, now))
            except ConfigError as error:
                yield from (it.under((load.table,)) for it in error.problems)

    raise_any(problems())
    return Report(tuple(loads), given.way, key)


def with_room(backend: Backend, loads: Sequence[Load]) -> tuple[tuple[Load, ...], str | None]:
    """Leave out the new tables for which there is no room, unless some work reads them.

    Returns the rest, and a warning if any were left out. Refuses a report of which nothing is left.
    """
    names = {table_key(it.table): it.table for it in loads}
    with backend.database.read() as connection:
        room = max(MAX_TABLES - stored.count_tables(connection), 0)
        known = stored.known_tables(connection, names) if len(names) > room else names.keys()
    new = [key for key in names if key not in known]
    left_out = _unread(backend, loads, new)[room:] if len(new) > room else []
    if not left_out:
        return tuple(loads), None
    more = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
    warning = (
        f"Slotwise keeps at most {MAX_TABLES:,} tables, and now adds only those that some task "
        f"reads. It did not record {quoted(names[left_out[0]])}{more}."
    )
    if len(left_out) == len(names):
        raise Conflict(warning)
    dropped = set(left_out)
    return tuple(it for it in loads if table_key(it.table) not in dropped), warning


def _unread(backend: Backend, loads: Sequence[Load], keys: list[str]) -> list[str]:
    """The keys that no work reads, either itself or through a view."""
    snapshot = backend.snapshots.latest()
    if snapshot.revisions[0] != backend.snapshots.definitions().revision:
        return []  # a task that it lacks may read any of them
    tables, readers_of = snapshot.board.tables, snapshot.board.input_map.readers_of
    read_views = (it for it in loads if it.selects_from and readers_of(table_key(it.table)))
    under_views = {table_key(name) for it in read_views for name in it.selects_from or ()}
    return [
        key
        for key in keys
        if key not in under_views and not any(map(readers_of, (key, *tables.views_of(key))))
    ]


def _checked_load(load: Load, read_name: Callable[[str], str], now: Instant) -> Load:
    if load.at is not None and load.at <= 0:
        raise config_error("the time of a load must be after 1970")
    # A rebuild clears all earlier failures, and these names are most of a large dbt report.
    passed_tests = () if load.outcome is Outcome.LOADED else load.passed_tests
    for test in (*load.failed_tests, *passed_tests):
        _line("a test's name", MAX_TEST_CHARS, test)
    return Load(
        read_name(load.table),
        load.outcome,
        load.at or now,  # the leader may read it much later
        None if load.version is None else _line("a version", MAX_VERSION_CHARS, load.version),
        load.failed_tests,
        passed_tests,
        load.selects_from and tuple(map(read_name, load.selects_from)),
    )


def _line(what: str, most_chars: int, typed: str) -> str:
    if not 0 < len(typed.strip()) <= most_chars:
        raise config_error(f"{what} has 1 to {most_chars:,} characters")
    return values.line(typed)
