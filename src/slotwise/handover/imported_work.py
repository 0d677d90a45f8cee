"""The tasks and chains that were imported from one Tableau."""

from collections import Counter, defaultdict
from collections.abc import Collection

from slotwise.config.keys import SETTINGS, Body, Documents, Key
from slotwise.config.tasks import origin, step_tasks
from slotwise.core.model.recurrence import Pattern
from slotwise.handover.survey import digest
from slotwise.handover.times import pattern_of


def digest_of(body: Body) -> str:
    """A digest of a definition, leaving out the schedule's name, which Slotwise chooses."""
    return digest({key: it for key, it in body.items() if key not in ("imported", "schedule")})


def is_edited(body: Body) -> bool:
    return bool(body["imported"].get("digest") != digest_of(body))


class ImportedWork:
    """Indexes one environment's imported definitions by their ids in Tableau."""

    def __init__(self, environment: str, documents: Documents, cutovers: Collection[str]) -> None:
        self.environment = environment
        self.documents = documents
        self.by_id: dict[str, Key] = {}  # Tableau's id of the task
        self.by_schedule: dict[str, list[Key]] = defaultdict(list)  # Tableau's id of the schedule
        self._schedule_names: dict[str, Counter[str]] = defaultdict(Counter)  # by Tableau's id
        self._cutovers = cutovers
        for key in sorted(documents):
            imported = key.section in ("task", "chain") and documents[key].get("imported")
            if imported and imported["environment"] == environment:
                self.by_id[imported["id"]] = key
                self.by_schedule[imported["schedule"]].append(key)
                if name := documents[key].get("schedule"):
                    self._schedule_names[imported["schedule"]][name] += 1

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
            if key.section in ("task", "chain")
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
