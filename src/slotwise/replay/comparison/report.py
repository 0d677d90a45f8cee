"""What a comparison found, and the words that the command and the page share."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from slotwise.core.model.clock import Instant, format_duration
from slotwise.plurals import pluralize

MAX_TIMES = 20  # of each side, for one task
_TIMES_SHOWN = 4


class OneSidedTask(BaseModel):
    """The firings of one task that only one side has."""

    name: str
    owner: str | None
    schedule: str | None
    zone: str  # of the schedule
    tableau_only: int
    slotwise_only: int
    tableau_times: list[Instant]  # the first `MAX_TIMES`
    slotwise_times: list[Instant]
    hint: str

    @property
    def tableau_text(self) -> str:
        return self._format(self.tableau_times, self.tableau_only)

    @property
    def slotwise_text(self) -> str:
        return self._format(self.slotwise_times, self.slotwise_only)

    def _format(self, times: Sequence[Instant], count: int) -> str:
        moments = (datetime.fromtimestamp(it, ZoneInfo(self.zone)) for it in times[:_TIMES_SHOWN])
        text = ", ".join(f"{it:%a} {it.day} {it:%b %H:%M}" for it in moments)
        return f"{text} and {count - _TIMES_SHOWN:,} more" if count > _TIMES_SHOWN else text


class Waits(BaseModel):
    mean_s: float
    median_s: float
    p95_s: float
    worst_s: float


class WaitsOnBothSides(BaseModel):
    """The waits of a task, a site or all work, over the firings that both sides started."""

    name: str | None  # None for all work
    owner: str | None = None
    firings: int
    tableau: Waits
    slotwise: Waits
    not_run: dict[str, int]  # by reason: those that Tableau started and Slotwise would not have


class DeadlinesMet(BaseModel):
    name: str
    owner: str | None
    ready_by: str
    deadlines: int
    tableau_met: int
    slotwise_met: int


class Comparison(BaseModel):
    verdict: str = ""
    environment: str
    site: str | None
    since: Instant
    until: Instant
    slots: int
    most_at_once: int  # of Tableau's jobs, on all sites
    slots_warning: str | None
    on_both_sides: int  # firings
    one_sided: list[OneSidedTask]
    waits: WaitsOnBothSides
    waits_by_site: list[WaitsOnBothSides]
    deadlines: list[DeadlinesMet]
    slower_tasks: list[WaitsOnBothSides]
    slower_sites: list[WaitsOnBothSides]
    gaps: list[str]  # what could not be read or matched
    notes: list[str]  # what else was left out


def verdict_of(found: Comparison) -> str:
    one_sided = sum(it.tableau_only + it.slotwise_only for it in found.one_sided)
    if not (one_sided or found.on_both_sides):
        return "No firing could be compared."
    if one_sided:
        tasks = pluralize(len(found.one_sided), "task")
        parts = [f"differed from Tableau in {pluralize(one_sided, 'firing')} of {tasks}"]
    else:
        parts = [f"made the same {pluralize(found.on_both_sides, 'firing')} as Tableau"]
    waits = found.waits
    if not_run := sum(waits.not_run.values()):
        parts.append(f"left {pluralize(not_run, 'firing')} without a run")
    if waits.firings:
        here, there = (format_duration(it.mean_s) for it in (waits.slotwise, waits.tableau))
        parts.append(f"had a mean wait of {here} against Tableau's {there}")
    if total := sum(it.deadlines for it in found.deadlines):
        met = sum(it.slotwise_met for it in found.deadlines)
        theirs = sum(it.tableau_met for it in found.deadlines)
        parts.append(f"met {met:,} of {pluralize(total, 'deadline')} against {theirs:,}")
    if waits.firings or not_run:
        slower = pluralize(len(found.slower_tasks), "task") if found.slower_tasks else "no task"
        parts.append(f"slowed {slower}")
    text = f"{', '.join(parts[:-1])}, and {parts[-1]}" if parts[1:] else parts[0]
    opening = "In what could be read and matched, " if found.gaps else ""
    return f"{opening}Slotwise would have {text}."


def slots_warning(environment: str, slots: int, most_at_once: int) -> str | None:
    if most_at_once in (0, slots):
        return None
    has, most = f"{environment} has {pluralize(slots, 'slot')}", pluralize(most_at_once, "job")
    if slots < most_at_once:
        return f"{has}, but Tableau ran up to {most} at once. That alone makes waits here longer."
    return (
        f"{has}, but Tableau never ran more than {most} at once. Unless it has {slots:,} "
        "backgrounders, the waits here are too hopeful."
    )
