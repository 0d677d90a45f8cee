"""Finds or makes the schedule in Slotwise for each of Tableau's, and follows its times."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from slotwise.config.keys import Body, Key, default_zone
from slotwise.config.resolve import resolve_pattern
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.recurrence import Pattern
from slotwise.handover import times
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.merging import UNKNOWN
from slotwise.handover.names import NameAllocator, cleaned_name
from slotwise.handover.reconciler import Reconciler, Version
from slotwise.handover.report import Level, NextFiring
from slotwise.tableau.scheduled_work import TableauSchedule


class ScheduleImporter:
    """`zone` is that of Tableau's schedules. With None, it is taken from earlier imports."""

    def __init__(
        self,
        imported_work: ImportedWork,
        reconciler: Reconciler,
        note: Callable[[Level, str, str], None],
        zone: str | None,
        *,
        hides_weekdays: bool,
    ) -> None:
        self.names: dict[str, str] = {}  # by Tableau's id
        self.untranslatable: dict[str, str] = {}  # why those that were followed no longer are
        self.unread: list[Key] = []  # those whose times Tableau did not show
        self.firings: list[NextFiring] = []
        self._imported_work, self._reconciler, self._note = imported_work, reconciler, note
        self._zone, self._hides_weekdays = zone, hides_weekdays
        self._stored = stored = imported_work.documents
        self._allocator = NameAllocator(key.name for key in stored if key.section == "schedule")
        self._uses = Counter(body.get("schedule") for body in stored.values())
        self._tied: set[str] = set()  # by this import

    def add(self, schedule: TableauSchedule, now: Instant) -> None:
        about = f"schedule '{schedule.name}'"
        try:
            translation = times.translate(schedule, self._zone_of(schedule.id))
        except times.Untranslatable as error:
            self._add_untranslatable(schedule, about, str(error))
            return
        body = translation.body | {
            "imported": {"environment": self._imported_work.environment, "id": schedule.id}
        }
        name = self._existing(schedule, body)
        key = Key("schedule", name or self._allocator.take(schedule.name))
        if name:
            # Once it is here, only an admin disables it. A suspension may be a cutover's.
            self._reconciler.update(key, Version(body, () if schedule.active else ["enabled"]))
        else:
            if self._imported_work.is_cut_over(schedule.id) and self._was_enabled(schedule.id):
                body.pop("enabled", None)
            self._reconciler.add(key, Version(body))
            if key.name != cleaned_name(schedule.name):
                self._note(Level.CHECK, about, f"Its name is taken, so here it is '{key.name}'.")
        self.names[schedule.id] = key.name
        self._tied.add(key.name)

        result = self._reconciler.documents.get(key) or self._stored[key]
        pattern = times.pattern_of({"timezone": default_zone(self._stored)} | result)
        if not name or pattern != self._pattern_of(name):
            doubt = times.weekday_warning(schedule, self._hides_weekdays)
            for text in filter(None, [doubt, *translation.caveats]):
                self._note(Level.CHECK, about, text)
        due = schedule.next_run_at if schedule.active else None
        agrees = None if due is None else times.agrees_with_next_run(pattern, due, now)
        if due is not None and not agrees:
            self._note(Level.CHECK, about, times.describe_disagreement(pattern, due, now))
        next_at = resolve_pattern(result, self._stored).next_after(now)
        ours = None if next_at == NEVER else next_at
        self.firings.append(NextFiring(schedule=key.name, theirs=due, ours=ours, agrees=agrees))

    def is_followed(self, schedule_id: str) -> bool:
        """Whether its schedule here is Tableau's, and not just one that an admin has chosen."""
        return self.names.get(schedule_id) in self._tied

    def _add_untranslatable(self, schedule: TableauSchedule, about: str, cause: str) -> None:
        if (name := self._imported_work.schedule_name(schedule.id)) is None:
            rest = "It stays with Tableau, unless you give its tasks a schedule here."
            self._note(Level.LEFT_OUT, about, f"{cause} {rest}")
            return
        self.names[schedule.id] = name
        if not schedule.details:
            self.unread.append(Key("schedule", name))
        elif self._imported_work.tied_schedule(schedule.id):
            text = (
                f"{cause} Its times here stay as they are. Set them by hand, and take out its "
                "`imported` key."
            )
            self.untranslatable[schedule.id] = f"The schedule '{name}' has changed. {text}"
            self._note(Level.LEFT_OUT, about, text)

    def _existing(self, schedule: TableauSchedule, body: Body) -> str | None:
        """The schedule here that stands for Tableau's.

        Release 0.1.0 tied none, and an admin may have put the work on a schedule of their own,
        whose times must not start following Tableau.
        """
        if tied := self._imported_work.tied_schedule(schedule.id):
            return tied
        its_name = cleaned_name(schedule.name)
        name = self._imported_work.schedule_name(schedule.id) or its_name
        stored = self._stored.get(Key("schedule", name))
        if stored is None or "imported" in stored or name in self._tied:
            return None
        keys = self._imported_work.by_schedule.get(schedule.id, ())
        its_uses = sum(self._stored[key].get("schedule") == name for key in keys)
        is_named_after_it = its_uses and re.fullmatch(rf"{re.escape(its_name)}( \(\d+\))?", name)
        has_no_other_use = its_uses == self._uses[name]
        is_same = self._pattern_of(name) == times.pattern_of(body)
        return name if is_named_after_it or (has_no_other_use and is_same) else None

    def _pattern_of(self, name: str) -> Pattern:
        body = self._stored[Key("schedule", name)]
        return times.pattern_of({"timezone": default_zone(self._stored)} | body)

    def _was_enabled(self, schedule_id: str) -> bool:
        record = self._imported_work.record(schedule_id)
        return bool(((record and record.base) or {}).get("enabled", True))

    def _zone_of(self, schedule_id: str) -> str:
        return self._zone or self._known_zone(schedule_id) or self._usual_zone

    def _known_zone(self, schedule_id: str) -> str | None:
        record = self._imported_work.record(schedule_id)
        known = (record and record.base, self._imported_work.schedule(schedule_id))
        zones = (body.get("timezone") for body in known if body)
        return next((zone for zone in zones if zone not in (None, UNKNOWN)), None)

    @cached_property
    def _usual_zone(self) -> str:
        zones = Counter(filter(None, map(self._known_zone, self._imported_work.by_schedule)))
        return zones.most_common(1)[0][0] if zones else default_zone(self._stored)
