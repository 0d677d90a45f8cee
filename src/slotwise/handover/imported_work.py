"""The tasks, chains and schedules that were imported from one Tableau."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from slotwise.config.imported import TableauId, digest_of
from slotwise.config.keys import WORK_SECTIONS, Body, Documents, Key, default_zone
from slotwise.config.renaming import with_steps_renamed
from slotwise.config.resolve import resolve_pattern
from slotwise.config.tasks import origin, step_keys
from slotwise.core.input_map import InputMap
from slotwise.core.model.chosen_days import crossing
from slotwise.core.model.clock import Instant, format_instant
from slotwise.core.model.recurrence import Pattern
from slotwise.handover.times import pattern_of
from slotwise.store.import_records import ImportRecord

_TIES = ("imported", "environment")


class ImportedWork:
    """Indexes one environment's imported definitions by their ids in Tableau."""

    def __init__(
        self,
        environment: str,
        documents: Documents,
        revision: int,
        records: Mapping[TableauId, ImportRecord],
        cutovers: Collection[str],
        inputs: InputMap,
    ) -> None:
        self.environment = environment
        self.documents = documents
        self.revision = revision  # of the documents
        self.inputs = inputs
        self.by_id: dict[str, Key] = {}  # Tableau's id of the task
        self.by_schedule: dict[str, list[Key]] = defaultdict(list)  # Tableau's id of the schedule
        self._schedule_names: dict[str, Counter[str]] = defaultdict(Counter)  # by Tableau's id
        self._tied_schedules: dict[str, str] = {}  # names by Tableau's id
        self._records = records
        self._cutovers = cutovers
        for key in sorted(documents):
            imported = documents[key].get("imported")
            if not imported or imported["environment"] != environment:
                continue
            if key.section == "schedule":
                self._tied_schedules[imported["id"]] = key.name
                continue
            self.by_id[imported["id"]] = key
            self.by_schedule[imported["schedule"]].append(key)
            if name := documents[key].get("schedule"):
                self._schedule_names[imported["schedule"]][name] += 1

    def with_edits(self, edits: Documents) -> "ImportedWork":
        documents = {**self.documents, **edits}
        return ImportedWork(
            self.environment, documents, self.revision, self._records, self._cutovers, self.inputs
        )

    def record(self, id: str) -> ImportRecord | None:
        """What this installation last read of one of Tableau's tasks or schedules."""
        return self._records.get(TableauId(self.environment, id))

    def base(self, key: Key, id: str) -> Body | None:
        """What Tableau last said of it, if that is known. Renaming its steps changes no chain."""
        if (record := self.record(id)) is None or record.base is None:
            return None
        names = {it: self.by_id[id].name for id, it in record.steps.items() if id in self.by_id}
        return (
            with_steps_renamed(key, record.base, names) if "steps" in record.base else record.base
        )

    def has_released_digest(self, key: Key, id: str, body: Body) -> bool:
        """Whether `body` is what release 0.1.0 imported, which kept only a digest of it."""
        if (record := self.record(id)) is None:
            return False
        names = {self.by_id[id].name: it for id, it in record.steps.items() if id in self.by_id}
        as_named_then = with_steps_renamed(key, body, names) if "steps" in body else body
        return digest_of(as_named_then) == record.digest

    def is_edited(self, key: Key) -> bool:
        """Whether it has been changed here. With no record of its import, it may have."""
        body, id = self.documents[key], self.id_of(key)
        if (base := self.base(key, id)) is None:
            return not self.has_released_digest(key, id, body)
        return base != {name: it for name, it in body.items() if name not in _TIES}

    def runs_as_tableaus(self, key: Key) -> bool:
        """Whether a schedule or loads start it, and it is enabled because Tableau had it so."""
        body, base = self.documents[key], self.base(key, self.id_of(key)) or {}
        return self.has_own_start(key) and "enabled" not in body and "enabled" not in base

    def id_of(self, key: Key) -> str:
        return str(self.documents[key]["imported"]["id"])

    @cached_property
    def duplicates(self) -> dict[str, list[Key]]:
        """The work that would fire twice or more, by its id. Release 0.1.0 let that be stored."""
        firing = defaultdict(list)
        for key in (key for id in self.by_schedule for key in self.firing(id)):
            firing[self.id_of(key)].append(key)
        return {id: sorted(keys) for id, keys in firing.items() if len(keys) > 1}

    @property
    def only_watches(self) -> bool:
        return bool(self.documents[Key("environment", self.environment)].get("watch_only"))

    def is_cut_over(self, schedule_id: str) -> bool:
        return schedule_id in self.cut_over

    @cached_property
    def cut_over(self) -> set[str]:
        """The ids of the schedules that are cut over, even if none of their work is left here."""
        prefix = origin(self.environment, "")
        return {it.removeprefix(prefix) for it in self._cutovers if it.startswith(prefix)}

    def schedule_id(self, key: Key) -> str:
        """The id of the Tableau schedule that this task or chain was imported from."""
        return str(self.documents[key]["imported"]["schedule"])

    def tied_schedule(self, schedule_id: str) -> str | None:
        """The name of the schedule here that takes its times from that Tableau schedule."""
        return self._tied_schedules.get(schedule_id)

    def schedule_name(self, schedule_id: str) -> str | None:
        """The name of the tied schedule, or else of the one that has most of that one's work."""
        counts = self._schedule_names.get(schedule_id)
        return self.tied_schedule(schedule_id) or (counts.most_common(1)[0][0] if counts else None)

    def schedule(self, schedule_id: str) -> Body | None:
        """The definition of the schedule that `schedule_name` gives, with its zone filled in."""
        if (name := self.schedule_name(schedule_id)) is None:
            return None
        body = {"timezone": default_zone(self.documents), **self.documents[Key("schedule", name)]}
        body.pop("imported", None)
        return body

    def pattern(self, schedule_id: str) -> Pattern | None:
        body = self.schedule(schedule_id)
        return pattern_of(body) if body and body.get("enabled", True) else None

    def moved_firing(self, schedule_id: str, now: Instant, *, to_tableau: bool) -> str | None:
        """Warn if a calendar has moved a firing across now, so that a handover would mistime it."""
        body, theirs = self.schedule(schedule_id), self.pattern(schedule_id)
        if not (body and theirs and "calendar" in body):
            return None
        ours = resolve_pattern(body, self.documents)
        found = crossing(ours, theirs, now) if to_tableau else crossing(theirs, ours, now)
        if found is None:
            return None
        here, there = map(format_instant, found if to_tableau else reversed(found))
        return (
            f"Its calendar moves Tableau's firing of {there} to {here}. Changing sides between "
            f"the two means that {'neither side makes' if found.is_lost else 'both sides make'} "
            f"it, so wait until after {format_instant(max(found))}."
        )

    def firing(self, schedule_id: str) -> list[Key]:
        """The work of that schedule that fires or runs on loads here, once it is cut over."""
        keys = self.by_schedule.get(schedule_id, [])
        return [key for key in keys if self.is_on(key)]

    def native(self) -> list[Key]:
        """Work in this environment that starts by itself, and did not come from Tableau."""
        return [
            key
            for key, body in sorted(self.documents.items())
            if key.section in WORK_SECTIONS
            and "imported" not in body
            and self.is_on(key)
            and not self.lacks_inputs(key)
            and self._runs_here(key)
        ]

    def native_chains(self, schedule_id: str) -> dict[Key, list[Key]]:
        """The chains among `native` that run tasks of that schedule, with those tasks."""
        tasks = set(self.by_schedule.get(schedule_id, ()))
        found = {
            key: [it for it in self.steps_of(key) if it in tasks] for key in self._native_chains
        }
        return {chain: steps for chain, steps in found.items() if steps}

    @cached_property
    def _native_chains(self) -> list[Key]:
        return [key for key in self.native() if key.section == "chain"]

    @cached_property
    def chains_by_step(self) -> dict[Key, list[Key]]:
        """The imported chains that each task is a step of."""
        found = defaultdict(list)
        for chain in self.by_id.values():
            for step in self.steps_of(chain):
                found[step].append(chain)
        return dict(found)

    def steps_of(self, key: Key) -> list[Key]:
        return step_keys(key, self.documents[key])

    def runs_on_loads(self, key: Key) -> bool:
        """Whether it has a `when` in place of a schedule."""
        return "schedule" not in self.documents[key] and key.name in self.inputs.asked_for

    def lacks_inputs(self, key: Key) -> bool:
        """Whether it is left to loads, although none is known that would start it."""
        return self.runs_on_loads(key) and not self.inputs.inputs_of(key.name).known

    def has_own_start(self, key: Key) -> bool:
        return "schedule" in self.documents[key] or self.runs_on_loads(key)

    def is_on(self, key: Key) -> bool:
        """Whether it is enabled, and runs on loads or on a schedule that is enabled."""
        body = self.documents[key]
        schedule = self.documents.get(Key("schedule", body.get("schedule", "")))
        has_times = bool(schedule and schedule.get("enabled", True))
        return bool(body.get("enabled", True)) and (has_times or self.runs_on_loads(key))

    def _runs_here(self, key: Key) -> bool:
        body = self.documents[key]
        if key.section == "task":
            return bool(body["environment"] == self.environment)
        return any(map(self._runs_here, self.steps_of(key)))


def describe_duplicates(keys: list[Key]) -> str:
    return (
        f"{keys[0].name} and {', '.join(key.name for key in keys[1:])} are tied to the same task "
        "in Tableau, and each of them fires once its schedule is cut over. Keep one, and delete "
        "or disable the rest. If one is a copy that does other work, make it again as a new task."
    )
