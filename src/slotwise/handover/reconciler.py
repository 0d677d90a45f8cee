"""Collects what one reading of Tableau changes in Slotwise, and the records for the next one."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

from slotwise.config.imported import digest_of
from slotwise.config.keys import Body, Key
from slotwise.config.merging.values import ValueDifference
from slotwise.core.model.clock import Instant
from slotwise.handover import merging
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.merging import TABLEAUS_KEYS, Side, tableaus_part
from slotwise.store.import_records import NO_OFFER, ImportRecord


@dataclass(frozen=True, slots=True)
class Version:
    """A task, chain or schedule as Tableau has it now."""

    body: Body  # with its `imported` key
    unknown: Collection[str] = ()  # keys that Tableau did not show, and so has no say in
    addresses: Mapping[str, str] = field(default_factory=dict)  # of its owner, by name
    steps: Mapping[str, str] = field(default_factory=dict)  # a chain's tasks, by Tableau's id


class Reconciler:
    """`winner` gives the side that an admin has chosen for a definition's conflicts, if any."""

    def __init__(
        self,
        imported_work: ImportedWork,
        now: Instant,
        winner: Callable[[Key], Side | None] = lambda _: None,
    ) -> None:
        self.documents: dict[Key, Body] = {}  # those that are new or have changed
        self.records: list[ImportRecord] = []
        self.conflicts: dict[Key, list[ValueDifference]] = {}
        self.settled: dict[Key, Side] = {}
        self.winner = winner
        self._imported_work, self._now = imported_work, now

    def add(self, key: Key, theirs: Version) -> None:
        self.documents[key] = theirs.body
        self._offer(theirs.body, tableaus_part(theirs.body), theirs)

    def update(self, key: Key, theirs: Version) -> None:
        stored, said = self._imported_work.documents[key], tableaus_part(theirs.body)
        id = (stored if "imported" in stored else theirs.body)["imported"]["id"]
        if earlier := self._imported_work.record(id):
            by_id = self._imported_work.by_id
            steps = {id: by_id[id].name for id in earlier.steps if id in by_id}
            addresses = {**earlier.addresses, **theirs.addresses}
            theirs = replace(theirs, addresses=addresses, steps={**steps, **theirs.steps})
        base = self._base(key, id, theirs)

        # To the merge, a key that Tableau did not show is one that nobody has changed.
        old, new = (_with_keys(theirs.unknown, stored, it) for it in (base, said))
        winner = self.winner(key)
        merged = merging.merge(key, old, stored, new)
        if winner and (merged.conflicts or is_disabling(stored, merged.body)):
            if winner is Side.SLOTWISE:
                old = _with_keys(["enabled"], new, old)
            merged, self.settled[key] = merging.merge(key, old, stored, new, winner), winner
        if merged.conflicts:
            self.conflicts[key] = merged.conflicts

        body = merged.body | {"imported": theirs.body["imported"]}
        next_base = _with_keys(theirs.unknown, base, merged.base)
        if body == stored:
            self._keep(id, stored, next_base, theirs)
            return
        self.documents[key] = body
        base = _with_keys(theirs.unknown, base, merging.agreed(old, stored, new))
        self._keep(id, stored, base, theirs, even_if_known=True)  # the offer may take its place
        self._offer(body, next_base, theirs)

    def disable(self, key: Key) -> None:
        """Merge the news that Tableau no longer runs it. An admin may enable it again for good."""
        body = {"imported": self._imported_work.documents[key]["imported"], "enabled": False}
        self.update(key, Version(body, TABLEAUS_KEYS - {"enabled"}))

    def remember(self, record: ImportRecord) -> None:
        """Keep the record of work that was deleted here, for as long as Tableau has that work."""
        self.records.append(replace(record, read_at=self._now))

    def _base(self, key: Key, id: str, theirs: Version) -> Body:
        stored, said = self._imported_work.documents[key], tableaus_part(theirs.body)
        is_moved = _schedule_id(stored) != _schedule_id(theirs.body)
        if (base := self._imported_work.base(key, id)) is not None:
            # A digest leaves out the schedule, so another edit may have passed for the move.
            is_early = is_moved and base.get("schedule") == said.get("schedule")
            return _with_keys(["schedule"], stored, base) if is_early else base

        def was_imported(body: Body) -> bool:
            as_task = _with_keys(["environment"], stored, body)
            return self._imported_work.has_released_digest(key, id, as_task)

        base = merging.recover_base(stored, said, was_imported)
        has_new_times = is_moved or "schedule" not in stored or "schedule" not in said
        return _with_keys(["schedule"], stored if has_new_times else said, base)

    def _keep(
        self, id: str, stored: Body, base: Body, theirs: Version, *, even_if_known: bool = False
    ) -> None:
        record = self._record(id, NO_OFFER, stored, base, theirs)
        known = self._imported_work.record(id)
        is_known = known and known.applied_in is not None and _facts(known) == _facts(record)
        if even_if_known or not is_known:
            self.records.append(replace(record, applied_in=self._imported_work.revision))

    def _offer(self, body: Body, base: Body, theirs: Version) -> None:
        self.records.append(
            self._record(body["imported"]["id"], digest_of(body), body, base, theirs)
        )

    def _record(
        self, id: str, digest: str, body: Body, base: Body, theirs: Version
    ) -> ImportRecord:
        addresses = {name: it for name, it in theirs.addresses.items() if name == body.get("owner")}
        environment, steps = self._imported_work.environment, dict(theirs.steps)
        return ImportRecord(environment, id, digest, base, addresses, steps, self._now)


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
