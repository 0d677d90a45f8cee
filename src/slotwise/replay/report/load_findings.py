"""Puts a replay on loads into sentences and figures, for the terminal and the page alike."""

import difflib
from collections.abc import Iterator
from typing import NamedTuple

from slotwise.config.errors import quoted
from slotwise.core.model.clock import format_duration, format_instant
from slotwise.core.model.tables import table_key
from slotwise.plurals import pluralize
from slotwise.replay.loads.selection import Gap
from slotwise.replay.report.findings import describe_change, format_change, percent_change
from slotwise.replay.report.load_study import Gain, LoadStudy, Side

_MAX_NAMED = 10
_MAX_NEAREST = 3
_AS_THEY_ARE = "so their rows are replayed as they are"
_GAPS = {
    Gap.NO_INPUTS: (
        f"These tasks have `when` but no inputs in the set-up, {_AS_THEY_ARE}. "
        "Replay cannot ask Tableau what they read, so name their tables in `reads`"
    ),
    Gap.NO_ROW: (
        "These tasks have `when`, but no row of a success to give their duration. "
        "A row needs the task's site, and its name or its content's title"
    ),
    Gap.SHARED_TITLE: f"These tasks have `when` but share a title with another, {_AS_THEY_ARE}",
    Gap.DISABLED: f"These tasks or their schedules are disabled, {_AS_THEY_ARE}",
    Gap.CHAIN: "Chains are not replayed on loads, so these keep their steps' rows",
    Gap.UNKNOWN_SOURCE: "These sources are in the file of loads, but not in the set-up",
    Gap.UNKNOWN_TABLE: "These tables are in `reads`, but not in the file of loads",
    Gap.UPSTREAM_WITHOUT_ROW: "This work is in `after` but has no row, so it never succeeds here",
    Gap.NO_LOADS: (
        "No input of these tasks has a load, so they go by their schedule or by `max_age`, "
        "and are left out of the figures"
    ),
    Gap.PARTLY_KNOWN: "These tasks follow only their `after` here, and Tableau may add inputs",
}


class Figure(NamedTuple):
    title: str
    before: str
    after: str
    change: str


def headline(study: LoadStudy, gain: Gain) -> str:
    before, after = gain.before.freshness, gain.after.freshness
    if not study.selection.measured:
        return "No task could be replayed on loads."
    if not after.loads:
        return "No load of these tasks' inputs lies in the history's period."
    delay = describe_change(before.mean_delay_s, after.mean_delay_s)
    percent = -percent_change(before.hours, after.hours)
    hours = f"{abs(percent):,}% {'fewer' if percent > 0 else 'more'}" if percent else "the same"
    tasks = pluralize(len(study.selection.measured), "task")
    cost = f", for {hours} slot hours" if before.hours else ""
    return f"With {tasks} on loads, the mean delay from a load to its refresh {delay}{cost}."


def figures(gain: Gain) -> list[Figure]:
    """There are none if there is no load to measure."""
    if not gain.after.freshness.loads:
        return []
    rows = zip(_figures_of(gain.before), _figures_of(gain.after), strict=True)
    return [
        Figure(title, before_text, after_text, format_change(before, after))
        for (title, before, before_text), (_, after, after_text) in rows
    ]


def _figures_of(side: Side) -> Iterator[tuple[str, float, str]]:
    it, others = side.freshness, side.others
    yield "Mean delay", it.mean_delay_s, format_duration(it.mean_delay_s)
    yield "p95 delay", it.p95_delay_s, format_duration(it.p95_delay_s)
    yield "Slot hours", it.hours, f"{it.hours:,.1f}"
    yield "Refreshes", it.refreshes, f"{it.refreshes:,}"
    yield "Found nothing new", it.nothing_new, f"{it.nothing_new:,}"
    yield "Loads never served", it.never_served, f"{it.never_served:,}"
    if others.jobs:
        yield "Other rows' mean wait", others.mean_wait_s, format_duration(others.mean_wait_s)
        yield "Other rows cancelled", others.cancelled, f"{others.cancelled:,}"


def reading(study: LoadStudy) -> list[str]:
    """What was read from the file of loads."""
    file = study.file
    tables = pluralize(len({table_key(it.table) for it in file.loads}), "table")
    left_out = (f"Left out of the loads: {rows}" for rows in file.left_out)
    return [f"Read {pluralize(len(file.loads), 'load')} of {tables}.", *left_out, *file.notes]


def caveats(study: LoadStudy, gain: Gain) -> Iterator[str]:
    """What could not be replayed, and what the figures leave out."""
    selection = study.selection
    if not selection.inputs and not selection.gaps:
        yield "No task has `when`. Set `when: any_loaded` on a task or a site, and give it `reads`."
    for gap, names in selection.gaps.items():
        shown = [quoted(name) for name in names[:_MAX_NAMED]]
        if gap is Gap.UNKNOWN_TABLE:
            known = {table_key(it.table): it.table for it in study.file.loads}
            shown = [_with_nearest(name, known) for name in names[:_MAX_NAMED]]
        more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
        yield f"{_GAPS[gap]}: {', '.join(shown)}{more}."
    first, last = map(format_instant, study.history_period)
    if study.loads_before:
        yield (
            f"The figures leave out {pluralize(study.loads_before, 'load')} from before the "
            f"history's first row, at {first}. The replay hears of such loads as it begins."
        )
    if study.loads_after:
        yield (
            f"The figures leave out {pluralize(study.loads_after, 'load')} from after the "
            f"history's last row, at {last}."
        )
    if gain.after.freshness.loads and study.period != study.history_period:
        start, end = map(format_instant, study.period)
        yield f"The loads cover less than the history, so the figures are for {start} to {end}."
    if gain.before.freshness.never_served or gain.after.freshness.never_served:
        yield "A load that is never served counts as delayed until the end of the period."


def _with_nearest(table: str, known: dict[str, str]) -> str:
    close = difflib.get_close_matches(table_key(table), known, _MAX_NEAREST)
    nearest = " or ".join(quoted(known[key]) for key in close)
    return f"{quoted(table)} (nearest: {nearest})" if close else quoted(table)
