"""What a schedule's next run shows of the way in which Tableau reads its times.

It shows something only if Slotwise's own next firing is one that rests on an assumption.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from slotwise.core.model.clock import MINUTE
from slotwise.core.model.recurrence import WEEKDAYS
from slotwise.handover import times
from slotwise.handover.verify.report import Notes, NotTried
from slotwise.handover.verify.scratch import Scratch
from slotwise.tableau.scheduled_work import FrequencyDetails

_IDS = ("window-end", "past-midnight", "short-month")


@dataclass
class NextRunChecks:
    """Judges the assumption, if any, that the scratch schedule's next firing rests on."""

    scratch: Scratch
    notes: Notes
    _is_zone_wrong: bool = False

    def run(self) -> None:
        with self.notes.trying(*_IDS):
            self._check()
            self.notes.skip("The schedule's next firing is not one that would show it.", *_IDS)
        if self._is_zone_wrong:
            self.notes.retract("The schedule's next run does not fit --timezone.", *_IDS)

    def _check(self) -> None:
        if (zone := self.scratch.plan.options.timezone) is None:
            raise NotTried("It needs --timezone, the zone of Tableau's schedules.")
        schedule, now = self.scratch.read_schedule(), self.scratch.tableau_now()
        details, theirs = schedule.details, schedule.next_run_at
        if not (schedule.active and details and theirs and theirs > now + MINUTE):
            raise NotTried("The schedule shows no times, or no next run over a minute away.")
        try:
            ours = times.pattern_of(times.translate(schedule, zone).body).next_after(now + MINUTE)
        except times.Untranslatable:
            raise NotTried("Slotwise cannot read the schedule's times.") from None
        local, their_local = (datetime.fromtimestamp(it, ZoneInfo(zone)) for it in (ours, theirs))
        id = _rested_on(schedule.frequency, details, local)
        if id and theirs == ours:
            self.notes.judge(id, True, "In the zone given, the next run is such a firing.")
        elif id and theirs > ours and _is_opening(details, their_local):
            self.notes.judge(id, False, "In the zone given, the next run skips such a firing.")
        elif theirs != ours and (id or not _is_opening(details, their_local)):
            self._is_zone_wrong = True


def _rested_on(frequency: str, details: FrequencyDetails, firing: datetime) -> str | None:
    weekdays = {each["weekDay"] for each in details.intervals if "weekDay" in each}
    if frequency == "Monthly":
        days = {each.get("monthDay") for each in details.intervals}
        is_last = (firing + timedelta(days=1)).day == 1
        is_moved = is_last and not weekdays and days.isdisjoint({"LastDay", str(firing.day)})
        return "short-month" if is_moved else None
    is_end = firing.time() == details.end != details.start
    is_on_other_day = bool(weekdays) and WEEKDAYS[firing.weekday()] not in weekdays
    if is_end == is_on_other_day:  # if it rests on both, a next run cannot tell them apart
        return None
    return "window-end" if is_end else "past-midnight"


def _is_opening(details: FrequencyDetails, firing: datetime) -> bool:
    """Whether a day's first firing can be at this time. If not, the zone must be wrong."""
    spans_midnight = details.end is not None and details.end < details.start
    return firing.time() == details.start or (spans_midnight and firing.hour == 0)
