"""Loads what the core remembers, and saves what a pass changed."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Table, delete, insert, select, update

from slotwise.core.clock import DAY, Instant
from slotwise.core.estimates import Durations
from slotwise.core.memory import (
    Bucket,
    Changes,
    EnvironmentState,
    Memory,
    Pause,
    Scope,
    Switch,
    TaskState,
)
from slotwise.store.database import Transaction, upsert
from slotwise.store.outbox import add_notices
from slotwise.store.runs import live_runs, save_runs
from slotwise.store.tables.coordination import lease
from slotwise.store.tables.work import (
    cutovers,
    durations,
    environment_states,
    installation,
    pauses,
    task_states,
    usage,
)

_TASK = TypeAdapter(TaskState)
_ENVIRONMENT = TypeAdapter(EnvironmentState)
_DURATIONS = TypeAdapter(Durations)


def memory_revision(connection: Connection) -> int:
    """A number that each of the leader's commits raises."""
    return int(connection.execute(select(lease.c.revision)).scalar_one())


def load_switch(connection: Connection) -> Switch:
    row = connection.execute(select(installation)).one()
    return Switch(row.switched_off, row.restored)


def load_memory(connection: Connection, now: Instant) -> Memory:
    counters = connection.execute(select(lease)).one()
    memory = Memory(counters.last_run_id, counters.led_until, load_switch(connection))
    memory.cutovers = load_cutovers(connection)
    memory.runs = live_runs(connection)
    memory.pauses = {
        Pause(Scope(scope), name) for scope, name in connection.execute(select(pauses))
    }
    for row in connection.execute(select(task_states)):
        memory.tasks[row.name] = _TASK.validate_python(row.state)
    for row in connection.execute(select(environment_states)):
        memory.environments[row.name] = _ENVIRONMENT.validate_python(row.state)
    for row in connection.execute(select(usage).where(usage.c.start >= int(now - 2 * DAY))):
        memory.usage_s[Bucket(row.environment, row.site, row.start)] = row.seconds
    for row in connection.execute(select(durations)):
        known = memory.durations.setdefault(row.environment, {})
        known[row.name] = _DURATIONS.validate_python(row.state)
    return memory


def save_changes(transaction: Transaction, changes: Changes) -> None:
    connection = transaction.connection
    save_runs(transaction, changes.runs.values())
    add_notices(transaction, changes.notices)
    _save_states(
        connection,
        task_states,
        [
            {"site": state.site, "name": name, "state": _dump(_TASK, state)}
            for name, state in changes.tasks.items()
        ],
    )
    _save_states(
        connection,
        environment_states,
        [
            {"name": name, "state": _dump(_ENVIRONMENT, state)}
            for name, state in changes.environments.items()
        ],
    )
    _save_states(
        connection,
        durations,
        [
            {"environment": environment, "name": name, "state": _dump(_DURATIONS, seen)}
            for (environment, name), seen in changes.durations.items()
        ],
    )
    _add_usage(connection, changes)
    _save_pauses(connection, changes)
    if changes.cutovers is not None:
        _save_cutovers(connection, changes.cutovers)
    if switch := changes.switch:
        connection.execute(
            update(installation).values(switched_off=switch.off, restored=switch.restored)
        )


def load_cutovers(connection: Connection) -> frozenset[str]:
    return frozenset(connection.scalars(select(cutovers.c.origin)))


def _dump(adapter: TypeAdapter[Any], value: object) -> Any:
    return adapter.dump_python(value, mode="json", exclude_defaults=True)


def _save_states(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        statement = upsert(connection, table)
        connection.execute(
            statement.on_conflict_do_update(
                index_elements=list(table.primary_key), set_={"state": statement.excluded.state}
            ),
            rows,
        )


def _add_usage(connection: Connection, changes: Changes) -> None:
    if changes.usage_s:
        statement = upsert(connection, usage)
        connection.execute(
            statement.on_conflict_do_update(
                index_elements=list(usage.primary_key),
                set_={"seconds": usage.c.seconds + statement.excluded.seconds},
            ),
            [{**key._asdict(), "seconds": seconds} for key, seconds in changes.usage_s.items()],
        )


def _save_pauses(connection: Connection, changes: Changes) -> None:
    for pause, paused in changes.pauses.items():
        if paused:
            connection.execute(upsert(connection, pauses).on_conflict_do_nothing(), pause._asdict())
        else:
            connection.execute(
                delete(pauses).where(pauses.c.scope == pause.scope, pauses.c.name == pause.name)
            )


def _save_cutovers(connection: Connection, origins: frozenset[str]) -> None:
    connection.execute(delete(cutovers))
    if origins:
        connection.execute(insert(cutovers), [{"origin": origin} for origin in origins])
