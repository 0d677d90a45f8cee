"""The tasks and chains that were imported from one Tableau."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from slotwise.config.imported import TableauId, digest_of
from slotwise.config.keys import SETTINGS, WORK_SECTIONS, Body, Documents, Key
from slotwise.config.renaming import with_steps_renamed
from slotwise.config.tasks import origin, step_tasks
from slotwise.core.model.recurrence import Pattern
from slotwise.handover.times import pattern_of
from slotwise.store.import_records import ImportRecord


class ImportedWork:
    """Indexes one environment's imported definitions by their ids in Tableau."""

    def __init__(
        self,
        environment: str,
        documents: Documents,
        revision: int,
        records: Mapping[TableauId, ImportRecord],
        cutovers: Collection[str],
    ) -> None:
        self.environment = environment
        self.documents = documents
        self.revision = revision  # of the documents
        self.by_id: dict[str, Key] = {}  # Tableau's id of the task
        self.by_schedule: dict[str, list[Key]] = defaultdict(list)  # Tableau's id of the schedule
        self._schedule_names: dict[str, Counter[str]] = defaultdict(Counter)  # by Tableau's id
        self._records = records
        self._cutovers = cutovers
        for key in sorted(documents):
            imported = key.section in WORK_SECTIONS and documents[key].get("imported")
            if imported and imported["environment"] == environment:
                self.by_id[imported["id"]] = key
                self.by_schedule[imported["schedule"]].append(key)
                if name := documents[key].get("schedule"):
                    self._schedule_names[imported["schedule"]][name] += 1

    def record(self, key: Key) -> ImportRecord | None:
        """What this task or chain was imported as, if it was imported into this installation."""
        return self._records.get(TableauId(self.environment, self.id_of(key)))

    def is_as_imported(self, key: Key, body: Body) -> bool:
        """Whether `body` is what was imported as `key`. Renaming its steps changes no chain."""
        if (record := self.record(key)) is None:
            return False
        names = {self.by_id[id].name: it for id, it in record.steps.items() if id in self.by_id}
        as_named_then = with_steps_renamed(key, body, names) if "steps" in body else body
        return digest_of(as_named_then) == record.digest

    def is_edited(self, key: Key) -> bool:
        """Whether it has changed here since its import. With no record of that, it may have."""
        return not self.is_as_imported(key, self.documents[key])

    def id_of(self, key: Key) -> str:
        return str(self.documents[key]["imported"]["id"])

    @cached_property
    def duplicates(self) -> dict[str, list[Key]]:
        """The work that would fire twice or more, by its id. Release 0.1.0 let that be stored."""
        firing = defaultdict(list)
        for key in (key for id in self.by_schedule for key in self.firing(id)):
            firing[self.id_of(key)].append(key)
        return {id: sorted(keys) for id, keys in firing.items() if len(keys) > 1}

    def is_cut_over(self, schedule_id: str) -> bool:
        return origin(self.environment, schedule_id) in self._cutovers

    def schedule_id(self, key: Key) -> str:
        """The id of the Tableau schedule that this task or chain was imported from."""
        return str(self.documents[key]["imported"]["schedule"])

    def schedule_name(self, schedule_id: str) -> str | None:
        """The name of the schedule here that has most of that Tableau schedule's work."""
        counts = self._schedule_names.get(schedule_id)
        return counts.most_common(1)[0][0] if counts else None

    def schedule(self, schedule_id: str) -> Body | None:
        """The definition of the schedule that `schedule_name` gives, with its zone filled in."""
        if (name := self.schedule_name(schedule_id)) is None:
            return None
        zone = self.documents.get(SETTINGS, {}).get("timezone", "UTC")
        return {"timezone": zone, **self.documents[Key("schedule", name)]}

    def pattern(self, schedule_id: str) -> Pattern | None:
        body = self.schedule(schedule_id)
        return pattern_of(body) if body and body.get("enabled", True) else None

    def firing(self, schedule_id: str) -> list[Key]:
        """The work of that schedule that fires here, once it is cut over."""
        keys = self.by_schedule.get(schedule_id, [])
        return [key for key in keys if self._fires(self.documents[key])]

    def native(self) -> list[Key]:
        """Scheduled work in this environment that did not come from Tableau."""
        return [
            key
            for key, body in sorted(self.documents.items())
            if key.section in WORK_SECTIONS
            and "imported" not in body
            and self._fires(body)
            and self._runs_here(key)
        ]

    def _fires(self, body: Body) -> bool:
        schedule = self.documents.get(Key("schedule", body.get("schedule", "")))
        return bool(schedule and schedule.get("enabled", True) and body.get("enabled", True))

    def _runs_here(self, key: Key) -> bool:
        body = self.documents[key]
        if key.section == "task":
            return bool(body["environment"] == self.environment)
        names = (name for step in body["steps"] for name in step_tasks(step))
        return any(self._runs_here(Key("task", f"{key.site}/{name}")) for name in names)


def describe_duplicates(keys: list[Key]) -> str:
    return (
        f"{keys[0].name} and {', '.join(key.name for key in keys[1:])} are tied to the same task "
        "in Tableau, and each of them fires once its schedule is cut over. Keep one, and delete "
        "or disable the rest. If one is a copy that does other work, make it again as a new task."
    )
