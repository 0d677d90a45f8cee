"""Prints the results of `slotwise replay`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from slotwise.cli.client import Json
from slotwise.cli.tables import TableColumn, print_json, print_table
from slotwise.cli.text import say, warn
from slotwise.core.model.clock import format_duration
from slotwise.core.model.setup import Policy
from slotwise.plurals import pluralize

if TYPE_CHECKING:
    from slotwise.replay.history.model import History
    from slotwise.replay.report.load_study import Gain, LoadStudy
    from slotwise.replay.report.source_costs import SourceCost
    from slotwise.replay.report.study import Study

_COLUMNS = (
    TableColumn("Policy", "policy"),
    TableColumn("Mean wait", lambda row: format_duration(row["mean_wait_s"]), is_number=True),
    TableColumn("p95", lambda row: format_duration(row["p95_wait_s"]), is_number=True),
    TableColumn("Longest", lambda row: format_duration(row["longest_wait_s"]), is_number=True),
    TableColumn("Over 12h", lambda row: f"{row['over_12h']:,}", from_width=66, is_number=True),
    TableColumn("Cancelled", lambda row: f"{row['cancelled']:,}", is_number=True),
)
_SOURCE_COLUMNS = (
    TableColumn("Source", "source", wraps=True),
    TableColumn("Rows", "rows", is_number=True),
    TableColumn("Rules", "rules", wraps=True),
    TableColumn("Peak", "peak", is_number=True),
    TableColumn("Own wait", "own_wait", is_number=True),
    TableColumn("Longest", "own_longest", from_width=100, is_number=True),
    TableColumn("Cancelled", "own_cancelled", is_number=True),
    TableColumn("Others' wait", "rest_wait", is_number=True),
    TableColumn("Cancelled", "rest_cancelled", is_number=True),
)
_LOAD_COLUMNS = (
    TableColumn("Measure", "title"),
    TableColumn("Before", "before", is_number=True),
    TableColumn("After", "after", is_number=True),
    TableColumn("Change", "change", is_number=True),
)


def print_policies(
    study: "Study",
    history: "History",
    costs: dict[Policy, list["SourceCost"]],
    of_loads: dict[Policy, Json],
    *,
    as_json: bool,
) -> None:
    from slotwise.replay.report.findings import headline

    rows = [{"policy": it.policy, "slots": it.slots, **asdict(it.waits)} for it in study.replays]
    print_note = warn if as_json else say
    sites = pluralize(len({job.site for job in history.jobs}), "site")
    print_note(f"Read {pluralize(len(history.jobs), 'job')} of {sites}, as {history.source}.")
    if history.left_out:
        print_note(f"Left out {pluralize(history.rows_left_out, 'row')}:")
    for text in (*(f"  {rows}" for rows in history.left_out), *history.notes):
        print_note(text)
    if as_json:
        for row in rows:
            row["rows_left_out"] = history.rows_left_out
            if study.sources:
                row["sources"] = [asdict(cost) for cost in costs[row["policy"]]]
            if of_loads:
                row["loads"] = of_loads[row["policy"]]
        print_json(rows)
        return
    print()
    print_table(rows, _COLUMNS)
    say(f"\n{headline(study)}")
    if any(it.waits.cancelled for it in study.replays):
        say("Cancelled jobs are not in the waits, so cancelling makes them look shorter.")


def print_sources(study: "Study", costs: list["SourceCost"]) -> None:
    from slotwise.replay.report.findings import rules_of, sources_finding

    rows = []
    for cost in costs:
        lines = [(rules_of(cost), cost.with_rules)]
        if cost.source in study.ruling:
            lines.insert(0, ("without", cost.without_rules))
        for rules, effect in lines:
            row = {"source": cost.source, "rows": f"{cost.rows:,}", "rules": rules}
            row["peak"] = f"{effect.peak:,}"
            for whose, waits in (("own", effect.own), ("rest", effect.rest)):
                span = format_duration if waits.started else lambda _seconds: "-"
                row[f"{whose}_wait"] = span(waits.mean_wait_s)
                row[f"{whose}_longest"] = span(waits.longest_wait_s)
                row[f"{whose}_cancelled"] = f"{waits.cancelled:,}"
            rows.append(row)
    print()
    print_table(rows, _SOURCE_COLUMNS)
    say(f"\n{sources_finding(study)}")


def print_gain(study: "LoadStudy", gain: "Gain", *, as_json: bool) -> None:
    """With JSON, only the notes are printed."""
    from slotwise.replay.report import load_findings

    print_note = warn if as_json else say
    if not as_json:
        print()
    for text in (*load_findings.reading(study), *load_findings.caveats(study, gain)):
        print_note(text)
    if as_json:
        return
    if figures := load_findings.figures(gain):
        print()
        print_table([it._asdict() for it in figures], _LOAD_COLUMNS)
    say(f"\n{load_findings.headline(study, gain)}")


def gain_as_json(study: "LoadStudy", gain: "Gain") -> Json:
    sides = {"before": gain.before, "after": gain.after}
    return {
        "tasks": len(study.selection.measured),
        **{key: asdict(it.freshness) | {"others": asdict(it.others)} for key, it in sides.items()},
        "not_replayed": study.selection.gaps,
        "loads_before_history": study.loads_before,
        "loads_after_history": study.loads_after,
        "rows_left_out": study.file.rows_left_out,
    }
