"""Collects what one reading of Tableau changes in Slotwise, and the records for the next one."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from slotwise.config.imported import content_id, digest_of
from slotwise.config.keys import Body, Key
from slotwise.config.merging.values import ValueDifference
from slotwise.core.model.clock import Instant
from slotwise.handover import merging
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.merging import TABLEAUS_KEYS, Side, tableaus_part
from slotwise.store.import_records import NO_OFFER, ImportRecord

_OFTEN_UNKNOWN = {"outputs", "parameters", "enabled", "schedule"}  # even if every list came whole


@dataclass(frozen=True, slots=True)
class Version:
    """A task, chain or schedule as Tableau has it now."""

    body: Body  # with its `imported` key
    unknown: Collection[str] = ()  # keys that Tableau did not show, and so has no say in
    addresses: Mapping[str, str] = field(default_factory=dict)  # of its owner, by name
    steps: Mapping[str, str] = field(default_factory=dict)  # a chain's tasks, by Tableau's id


@dataclass(slots=True)
class _Reading:
    """What to remember of one definition for the next merge."""

    theirs: Version
    base_if_edited: Body  # once the merged definition is stored
    base_until_then: Body | None = None  # None if the definition is new


class Reconciler:
    """`winner` gives the side that an admin has chosen for a definition's conflicts, if any."""

    def __init__(
        self,
        imported_work: ImportedWork,
        now: Instant,
        winner: Callable[[Key], Side | None] = lambda _: None,
    ) -> None:
        self.documents: dict[Key, Body] = {}  # the new and the changed; a caller may drop some
        self.conflicts: dict[Key, list[ValueDifference]] = {}
        self.settled: dict[Key, Side] = {}
        self.winner = winner
        self._imported_work, self._stored, self._now = imported_work, imported_work.documents, now
        self._readings: dict[Key, _Reading] = {}
        self._of_deleted: dict[str, ImportRecord] = {}

    def add(self, key: Key, theirs: Version) -> None:
        self.documents[key] = theirs.body
        self._readings[key] = _Reading(theirs, tableaus_part(theirs.body))

    def update(self, key: Key, theirs: Version) -> None:
        stored, base = self._stored[key], self._base(key, theirs)
        unknown = set(theirs.unknown)
        if "enabled" in stored and "enabled" not in base:
            unknown.add("enabled")  # an admin has disabled it, and only an admin undoes that
        # To the merge, an unknown key is one that nobody has changed. Its base stays as it is.
        old, new = (_with_keys(unknown, stored, it) for it in (base, tableaus_part(theirs.body)))
        merged = merging.merge(key, old, stored, new)
        if merged.conflicts and (winner := self.winner(key)):
            merged, self.settled[key] = merging.merge(key, old, stored, new, winner), winner
        elif merged.conflicts:
            self.conflicts[key] = merged.conflicts
        bases = (merged.base, merging.agreed(old, stored, new))
        self._readings[key] = _Reading(theirs, *(_with_keys(unknown, base, it) for it in bases))
        self._put(key, merged.body | {"imported": theirs.body["imported"]})

    def disable(self, key: Key) -> None:
        """Merge the news that Tableau no longer runs it. An admin may enable it again for good."""
        body = {"imported": self._stored[key]["imported"], "enabled": False}
        self.update(key, Version(body, TABLEAUS_KEYS - {"enabled"}))

    def keep_enabled(self, key: Key) -> None:
        """Overrule a merge that disables it, as if an admin had enabled it again afterwards."""
        self._put(key, _with_keys(["enabled"], {}, self.documents.pop(key)))

    def remember_if_deleted(self, id: str) -> bool:
        """Whether work that is not here once was. That is kept for as long as Tableau has it."""
        if (record := self._imported_work.record(id)) is None or record.is_offer:
            return False
        self._of_deleted[id] = replace(record, digest=NO_OFFER, read_at=self._now)
        return True

    def is_read_in_full(self, key: Key) -> bool:
        """Whether Tableau showed all that it ever does of it, so that any conflict was found."""
        reading = self._readings.get(key)
        return reading is not None and not set(reading.theirs.unknown) - _OFTEN_UNKNOWN

    def records(self) -> list[ImportRecord]:
        records = list(self._of_deleted.values())
        for key, reading in self._readings.items():
            edit = self.documents.get(key)
            if reading.base_until_then is not None:
                id = self._id_of(key, reading.theirs)
                record = self._record(key, id, self._stored[key], reading.base_until_then)
                known = self._imported_work.record(id)
                # The offer may take the place of the record that is in force.
                if edit or not (
                    known and known.applied_in is not None and _facts(known) == _facts(record)
                ):
                    records.append(replace(record, applied_in=self._imported_work.revision))
            if edit:
                offer = self._record(key, edit["imported"]["id"], edit, reading.base_if_edited)
                records.append(replace(offer, digest=digest_of(edit)))
        return records

    def _put(self, key: Key, body: Body) -> None:
        if body == self._stored[key]:
            self._readings[key].base_until_then = self._readings[key].base_if_edited
        else:
            self.documents[key] = body

    def _id_of(self, key: Key, theirs: Version) -> str:
        """The id that it has had so far, since publishing again gives it another."""
        tie: Body = self._stored.get(key, {}).get("imported") or theirs.body["imported"]
        return str(tie["id"])

    def _base(self, key: Key, theirs: Version) -> Body:
        stored, said, id = self._stored[key], tableaus_part(theirs.body), self._id_of(key, theirs)
        is_moved = _schedule_id(stored) != _schedule_id(theirs.body)
        if (base := self._imported_work.base(key, id)) is not None:
            # A digest leaves out the schedule, so another edit may have passed for the move.
            is_early = is_moved and base.get("schedule") == said.get("schedule")
            return _with_keys(["schedule"], stored, base) if is_early else base

        def was_imported(body: Body) -> bool:
            as_task = _with_keys(["environment"], stored, body)
            return self._imported_work.has_released_digest(key, id, as_task)

        base = merging.recover_base(stored, said, was_imported)
        if content_id(stored):  # so its path is as Tableau gave it
            base = _with_keys(["datasource", "workbook", "flow"], stored, base)
        has_new_times = is_moved or "schedule" not in stored or "schedule" not in said
        return _with_keys(["schedule"], stored if has_new_times else said, base)

    def _record(self, key: Key, id: str, body: Body, base: Body) -> ImportRecord:
        theirs, by_id = self._readings[key].theirs, self._imported_work.by_id
        addresses, steps = dict(theirs.addresses), dict(theirs.steps)
        if earlier := self._imported_work.record(self._id_of(key, theirs)):
            addresses = earlier.addresses | addresses
            steps = {it: by_id[it].name for it in earlier.steps if it in by_id} | steps
        addresses = {name: it for name, it in addresses.items() if name == body.get("owner")}
        environment = self._imported_work.environment
        return ImportRecord(environment, id, NO_OFFER, base, addresses, steps, self._now)


def is_disabling(before: Body, after: Body) -> bool:
    return bool(before.get("enabled", True)) and not after.get("enabled", True)


def _with_keys(names: Collection[str], source: Body, body: Body) -> Body:
    """`body`, with these keys as `source` has them or lacks them."""
    rest = {name: it for name, it in body.items() if name not in names}
    return rest | {name: source[name] for name in names if name in source}


def _schedule_id(body: Body) -> str | None:
    id: str | None = body.get("imported", {}).get("schedule")
    return id


def _facts(record: ImportRecord) -> tuple[object, ...]:
    return record.base, record.addresses, record.steps
