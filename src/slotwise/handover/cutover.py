"""Cutover and rollback of one Tableau schedule, with each firing made by exactly one side.

If a firing falls while a schedule changes state, nobody can tell which side made it. So the
procedure waits for a near firing to pass before it sends the change, and drops a change that has
been delayed. Slotwise then takes over after Tableau's last firing, however much later it learns of
the change.

The journal names each step before it is taken. When it is run again, the procedure trusts what it
reads in Tableau, and takes from the journal only what it cannot read there.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from slotwise.core.model.clock import MINUTE, Instant, format_duration, format_instant
from slotwise.core.model.refusals import Conflict
from slotwise.handover.journal import CutoverJournal, CutoverStep, ScheduleRecord
from slotwise.handover.preview import Plan
from slotwise.handover.sides import Reading, SlotwiseSide, TableauSide
from slotwise.handover.survey import is_shared
from slotwise.handover.times import pattern_of

MARGIN_S = 2 * MINUTE  # half for a change to arrive, and half for two clocks to differ
_MAX_WAIT_S = 15 * MINUTE
_POLL_EVERY_S = 5.0
_MAX_SKEW_S = 10 * MINUTE
_MAX_SENDS = 3
_ROLLING_BACK = (CutoverStep.STOPPING, CutoverStep.RESUMING)


def is_under_way(journal: CutoverJournal, plan: Plan) -> bool:
    """Whether an unfinished cutover has already suspended the schedule in Tableau.

    Slotwise must then take it over, whatever else is wrong, or its work would run nowhere.
    """
    record = journal.get(plan.id)
    begun = record is not None and record.step in (CutoverStep.SUSPENDING, CutoverStep.TAKING_OVER)
    return begun and not plan.active


@dataclass(frozen=True)
class CutoverProcedure:
    """Moves schedules between Tableau and Slotwise, and journals each step."""

    journal: CutoverJournal
    tableau: TableauSide
    slotwise: SlotwiseSide | None  # None: Slotwise cannot be reached
    report: Callable[[str], None]
    sleep: Callable[[float], None] = time.sleep
    margin_s: float = MARGIN_S

    def cut_over(self, plan: Plan) -> bool:
        """Cut one schedule over. Returns false if a person must first take steps in Tableau."""
        assert self.slotwise is not None
        record = self._record_for(plan)
        if is_shared(plan.id):
            record = self._suspend(record, is_new=self.journal.get(plan.id) is not record)
            self.slotwise.take_over(plan.id, record.after)
        elif plan.active:
            self.journal.write(record, CutoverStep.SUSPENDING)
            return False
        else:
            record = self.journal.write(record, CutoverStep.TAKING_OVER)
            record = record.model_copy(update={"after": self.slotwise.take_over(plan.id, None)})
        self.journal.write(record, CutoverStep.CUT_OVER)
        return True

    def roll_back(self, record: ScheduleRecord) -> None:
        needs_resuming = record.was_active and record.step is not CutoverStep.ROLLED_BACK
        if is_shared(record.id) and needs_resuming:
            record = self._resume(record)
        if self.slotwise and record.may_fire_here:
            self.slotwise.give_back(record.id)
        may_fire_here = record.may_fire_here and self.slotwise is None
        self.journal.write(record, CutoverStep.ROLLED_BACK, may_fire_here=may_fire_here)

    def _record_for(self, plan: Plan) -> ScheduleRecord:
        record = self.journal.get(plan.id)
        if record and record.step in _ROLLING_BACK:
            raise Conflict("Its rollback was interrupted. Run that again first.")
        if record and record.step is not CutoverStep.ROLLED_BACK:
            return record
        if plan.cut_over and record is None:
            raise Conflict("It is cut over already, under another journal.")
        return ScheduleRecord(
            id=plan.id,
            name=plan.name,
            was_active=plan.active,
            step=CutoverStep.SUSPENDING,
            after=0.0,
            times=plan.times,
            work=plan.work,
        )

    def _suspend(self, record: ScheduleRecord, is_new: bool) -> ScheduleRecord:
        """Suspend the schedule in Tableau, and journal the time up to which Tableau fired it."""
        seen = self.tableau.read(record.id)
        if is_new:
            record = record.model_copy(update={"was_active": seen.active, "after": seen.at})
        for _ in range(_MAX_SENDS):
            seen = self._wait_out_tableau_firing(record, seen)
            if not seen.active:
                break
            due, after = seen.next_run_at, seen.at
            if due is not None and record.times:  # Tableau's clock may be ahead of ours
                after = max(
                    after, min(pattern_of(record.times).last_until(due - 1), after + _MAX_SKEW_S)
                )
            record = self.journal.write(
                record, CutoverStep.SUSPENDING, after=after, next_run_at=due
            )
            self.tableau.set_active(record.id, False, due and due - self.margin_s / 2)
            seen = self.tableau.read(record.id)
        if seen.active:
            raise Conflict("Tableau still has it active, and goes on firing it. Try again.")
        if record.step is CutoverStep.CUT_OVER:
            return record
        if (after := _fired_until(record, seen)) != record.after:
            self.report(f"Tableau shows that it was still active until {format_instant(after)}.")
        record = self.journal.write(record, CutoverStep.TAKING_OVER, after=after)
        self._report_gap(record, seen.at)
        return record

    def _wait_out_tableau_firing(self, record: ScheduleRecord, seen: Reading) -> Reading:
        """If Tableau is about to fire the schedule, wait until its next run has moved on."""
        began_at = seen.at
        while seen.active and seen.next_run_at and seen.next_run_at - seen.at < self.margin_s:
            if seen.at == began_at:
                self.report(f"Waiting for Tableau's firing of {format_instant(seen.next_run_at)}.")
            if seen.at - began_at > _MAX_WAIT_S:
                raise Conflict("Tableau's next run is overdue, so nothing was changed. Try again.")
            self.sleep(max(seen.next_run_at - seen.at, min(_POLL_EVERY_S, self.margin_s)))
            seen = self.tableau.read(record.id)
        return seen

    def _resume(self, record: ScheduleRecord) -> ScheduleRecord:
        """Stop firing the schedule here and resume it in Tableau. On failure, go on firing it."""
        for _ in range(_MAX_SENDS):
            seen = self.tableau.read(record.id)
            if seen.active:
                return record
            self._take_over_if_suspended(record, seen)
            now, before = self._wait_out_slotwise_firing(record, seen.at)
            if self.slotwise:
                record = self.journal.write(record, CutoverStep.STOPPING, after=now)
                self.slotwise.give_back(record.id)
            record = self.journal.write(record, CutoverStep.RESUMING, after=now)
            try:
                self.tableau.set_active(record.id, True, before)
            except Exception:
                self._take_over_if_suspended(record, self.tableau.read(record.id))
                raise
        if not (seen := self.tableau.read(record.id)).active:
            self._take_over_if_suspended(record, seen)
            raise Conflict("Tableau still has it suspended. Try again.")
        return record

    def _take_over_if_suspended(self, record: ScheduleRecord, seen: Reading) -> None:
        """Have Slotwise fire a schedule that is suspended in Tableau, with any firings missed."""
        if self.slotwise and not seen.active and record.step is not CutoverStep.CUT_OVER:
            self.slotwise.take_over(record.id, _fired_until(record, seen))
            self._report_gap(record, seen.at)

    def _wait_out_slotwise_firing(
        self, record: ScheduleRecord, now: Instant
    ) -> tuple[Instant, Instant | None]:
        """Wait until no firing is near. Returns the time, and the deadline for resuming it."""
        if record.times is None:
            return now, None
        pattern, began_at = pattern_of(record.times), now
        while (near := pattern.next_after(now - self.margin_s)) < now + self.margin_s:
            if now - began_at > _MAX_WAIT_S:  # it fires so often that one is always near
                return now, None
            wait_s = near + self.margin_s - now
            self.report(
                f"Waiting {format_duration(wait_s)}, for the firing of {format_instant(near)}."
            )
            self.sleep(wait_s)
            now = self.tableau.read(record.id).at
        return now, near - self.margin_s / 2

    def _report_gap(self, record: ScheduleRecord, now: Instant) -> None:
        count = pattern_of(record.times).count(record.after, now) if record.times else 0
        if count and record.was_active:
            self.report(
                f"Firings while this was interrupted: {count:,}. Slotwise treats them as after any "
                "outage; `slotwise catch-up` shows and runs those that it did not make up."
            )


def _fired_until(record: ScheduleRecord, seen: Reading) -> Instant:
    """The time up to which Tableau has made the schedule's firings.

    That is later than the journal says if our change never arrived, and someone suspended the
    schedule afterwards.
    """
    due = record.next_run_at
    if record.step is not CutoverStep.SUSPENDING or due is None or seen.next_run_at == due:
        return record.after
    return seen.updated_at if seen.updated_at and seen.updated_at >= due else record.after
