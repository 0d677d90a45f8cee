"""Where a handover stands, read from the database without calling Tableau."""

from collections.abc import Iterator

from slotwise.core.model.clock import Instant
from slotwise.handover.drift import DUPLICATE, HELD
from slotwise.handover.fired_by import FiredBy, firings_by_schedule
from slotwise.handover.imported_work import ImportedWork, describe_duplicates
from slotwise.handover.load_warnings import lost_by_rollback
from slotwise.handover.names import listed
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover.importing import handover_environments, load_imported_work
from slotwise.services.operations.controls import server_state
from slotwise.services.views import Time, View
from slotwise.store.drift import load_drift
from slotwise.store.seen_schedules import load_seen


class ImportedTask(View):
    name: str
    fired_by: FiredBy
    why: str


class ImportedSchedule(View):
    environment: str
    id: str  # Tableau's
    schedule: str | None  # Slotwise's name for it
    name_in_tableau: str | None
    sites: int
    work: int  # how many tasks and chains
    cut_over: bool
    seen_at: Time | None  # when it was last read in Tableau
    tasks: list[ImportedTask]  # what needs attention comes first, and a chain stands for its steps
    rollback_warnings: list[str]


class DriftView(View):
    environment: str
    detail: str
    found_at: Time
    settles: list[str] | None  # the names to give to a sync's `keep` or `take`
    disables: bool  # whether taking Tableau's side disables them


class HandoverView(View):
    environments: list[str]
    schedules: list[ImportedSchedule]
    drift: list[DriftView]
    duplicates: list[str]  # a sentence for each of Tableau's tasks that would fire twice here


def handover_state(backend: Backend, caller: Caller) -> HandoverView:
    environments = handover_environments(backend, caller)
    imported = [load_imported_work(backend, name) for name in environments]
    schedules = [it for each in imported for it in _schedules(backend, caller, each)]
    schedules.sort(key=lambda it: (it.environment, it.schedule or it.name_in_tableau or "", it.id))
    with backend.database.read() as connection:
        findings = [it for it in load_drift(connection) if it.told]
    return HandoverView(
        environments=environments,
        schedules=schedules,
        drift=[
            DriftView(
                environment=it.environment,
                detail=it.detail,
                found_at=it.found_at,
                settles=it.settles,
                disables=it.key == HELD,
            )
            for it in findings
            if not it.key.startswith(DUPLICATE)
        ],
        duplicates=[
            describe_duplicates(keys) for it in imported for keys in it.duplicates.values()
        ],
    )


def _schedules(backend: Backend, caller: Caller, ours: ImportedWork) -> Iterator[ImportedSchedule]:
    with backend.database.read() as connection:
        seen = load_seen(connection, ours.environment)
    is_enabled = backend.setup().environments[ours.environment].enabled
    is_off = not is_enabled or server_state(backend, caller).switched_off
    firings, now = firings_by_schedule(ours, seen, is_off=is_off), backend.database.now()
    for id in ours.by_schedule.keys() | ours.cut_over:
        keys = ours.by_schedule.get(id, [])
        yield ImportedSchedule(
            environment=ours.environment,
            id=id,
            schedule=ours.schedule_name(id),
            name_in_tableau=seen[id].name if id in seen else None,
            sites=len({key.site for key in keys}),
            work=len(keys),
            cut_over=ours.is_cut_over(id),
            seen_at=seen[id].seen_at if id in seen else None,
            tasks=[ImportedTask(**it._asdict()) for it in firings.get(id, ())],
            rollback_warnings=[
                *_rollback_warnings(ours, id, now),
                *lost_by_rollback(ours, id),
            ],
        )


def _rollback_warnings(ours: ImportedWork, schedule_id: str, now: Instant) -> Iterator[str]:
    for chain, steps in ours.native_chains(schedule_id).items():
        yield (
            f"The chain {chain.name} was made in Slotwise, and also runs "
            f"{listed([it.name for it in steps])}. It goes on while Tableau has this schedule, "
            "so both sides then run that work."
        )
    if moved := ours.moved_firing(schedule_id, now, to_tableau=True):
        yield moved
