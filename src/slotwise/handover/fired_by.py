"""Says which side really fires each imported task, from what was last seen in Tableau."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from slotwise.config.keys import Key
from slotwise.core.model.clock import Instant
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.survey import Survey
from slotwise.store.seen_schedules import SeenSchedule


class FiredBy(StrEnum):
    NOBODY = "nobody"
    UNKNOWN = "unknown"
    TABLEAU = "tableau"
    SLOTWISE = "slotwise"
    RETIRED = "retired"  # nobody, since Tableau has deleted or suspended it


class TaskFiring(NamedTuple):
    name: str
    fired_by: FiredBy
    why: str  # empty if that is as the cutover, or the lack of one, would have it


def seen_in(
    survey: Survey, before: Mapping[str, SeenSchedule], environment: str, at: Instant
) -> Iterator[SeenSchedule]:
    """Tableau's schedules after a survey. What it could not read stays as it was last seen."""
    entries = survey.by_schedule()
    for id in survey.schedules.keys() | before.keys():
        schedule, old = survey.schedules.get(id), before.get(id)
        work = {
            work_id: site
            for work_id, site in (old.work.items() if old else ())
            if work_id not in survey.listed and not survey.has_read(site)
        }
        work |= {entry.work.id: entry.site for entry in entries[id] if entry.fires}
        if schedule and schedule.type:  # a subscription names its schedule without its state
            yield SeenSchedule(environment, id, schedule.name, schedule.active, work, at)
        elif old and work:
            yield SeenSchedule(environment, id, old.name, old.active, work, at)


def firings_by_schedule(
    ours: ImportedWork, seen: Mapping[str, SeenSchedule], *, is_off: bool
) -> dict[str, list[TaskFiring]]:
    """Each schedule's work, with what needs attention first. A chain stands for its steps."""
    theirs = {id: schedule for schedule in seen.values() for id in schedule.work}
    steps = ours.chains_by_step

    def firing(key: Key) -> TaskFiring:
        body, schedule = ours.documents[key], theirs.get(ours.id_of(key))
        is_cut_over = ours.is_cut_over(ours.schedule_id(key))
        if schedule and schedule.active:
            why = _why_in_tableau(ours, key, schedule.name, is_off=is_off)
            return TaskFiring(key.name, FiredBy.TABLEAU, why)
        if "enabled" in body and "enabled" in (ours.base(key, ours.id_of(key)) or {}):
            return TaskFiring(key.name, FiredBy.RETIRED, "It was deleted or suspended in Tableau.")
        if is_cut_over:
            why = _why_not_here(ours, key, is_off=is_off)
            return TaskFiring(key.name, FiredBy.NOBODY if why else FiredBy.SLOTWISE, why)
        if not seen:
            return TaskFiring(key.name, FiredBy.UNKNOWN, "Tableau has not been read yet.")
        there = f"'{schedule.name}' is suspended in" if schedule else "It is not scheduled in"
        return TaskFiring(key.name, FiredBy.NOBODY, f"{there} Tableau, and is not cut over.")

    def order(it: TaskFiring) -> tuple[int, str]:
        return list(FiredBy).index(it.fired_by), it.name

    return {
        id: sorted((firing(key) for key in fired), key=order)
        for id, keys in ours.by_schedule.items()
        if (fired := [it for it in keys if it not in steps or ours.has_own_start(it)])
    }


def _why_in_tableau(ours: ImportedWork, key: Key, schedule: str, *, is_off: bool) -> str:
    is_cut_over = ours.is_cut_over(ours.schedule_id(key))
    if not ours.runs_on_loads(key):
        return f"'{schedule}' is active in Tableau, so Slotwise stands down." if is_cut_over else ""
    if not is_cut_over:
        return f"No load starts it until '{schedule}' is cut over."
    here = _why_not_here(ours, key, is_off=is_off) or "Loads start it here too."
    return f"'{schedule}' is active in Tableau. {here}"


def _why_not_here(ours: ImportedWork, key: Key, *, is_off: bool) -> str:
    if not ours.documents[key].get("enabled", True):
        return "It is disabled here."
    if not ours.has_own_start(key):
        return "It has no schedule here."
    if ours.lacks_inputs(key):
        return "It has no schedule here, and no known inputs whose loads would start it."
    if not ours.is_on(key):
        return "Its schedule is disabled here."
    if ours.only_watches:
        return "Its environment is only watched."
    return "Slotwise, or its environment, is switched off." if is_off else ""
