"""The command that ranks the refreshes of content that nobody uses."""

from collections.abc import Iterator
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.options import AsJson, Site
from slotwise.cli.tables import TableColumn, print_listing
from slotwise.cli.text import format_timestamp, one_line, say, warn
from slotwise.core.model.clock import DAY, format_duration
from slotwise.plurals import pluralize

commands = typer.Typer()

_PAGE = 100_000
_DATE = "%Y-%m-%d"
_MINUTE = "%Y-%m-%d %H:%M UTC"


def _hours(hours: float | None) -> str:
    return "" if hours is None else f"{hours:,.1f}"


def _span(seconds: float) -> str:
    return format_duration(seconds) if seconds % DAY else f"{seconds / DAY:.0f}d"


def _last_use(task: Json) -> str:
    if task["last_used_at"] and task["last_used_at"] >= task["unused_since"]:
        return format_timestamp(task["last_used_at"], _DATE)
    since = format_timestamp(task["unused_since"], _DATE)
    return f"none since {since}" if since else ""


def _rule(task: Json) -> str:
    rule = task["rule"]
    pace = "never" if rule["every_s"] is None else f"every {_span(rule['every_s'])}"
    return f"after {_span(rule['after_s'])}, {pace}" + ("" if rule["is_on"] else " (not on)")


def _note(task: Json) -> str:
    if task["state"] == "slowed":
        at = format_timestamp(task["next_run_from"], _MINUTE)
        return f"May run from {at}" if at else "Stopped"
    if task["state"] == "warned":
        return f"Slowed from {format_timestamp(task['slowed_from'], _MINUTE)}"
    return str(task["explanation"])


_COLUMNS = (
    TableColumn("Name", "name", wraps=True),
    TableColumn("State", "state", is_state=True),
    TableColumn("Last use", _last_use, wraps=True),
    TableColumn("Hours/week", lambda it: _hours(it["hours_per_week"]), is_number=True),
    TableColumn("Saving", lambda it: _hours(it["saving_hours_per_week"]), is_number=True),
    TableColumn("Saved", lambda it: _hours(it["saved_hours"]), from_width=100, is_number=True),
    TableColumn("Rule", _rule, from_width=200),
    TableColumn("Notes", _note, from_width=110, wraps=True),
)


@commands.command(rich_help_panel="Look")
def unused(
    site: Site = None,
    after: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Try a rule: unused for this long, such as 32d."),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Try a rule: then this often (7d), or never."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also list those in use, or whose use is unknown.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Rank refreshes by the slot hours spent on content that nobody uses. Changes nothing."""
    report = ApiClient().get(
        "/unused", site=site, after=after, every=every, all=everything, limit=_PAGE
    )
    nothing = "No task refreshes an extract." if everything else "No refresh is known to be unused."
    print_listing(report["items"], _COLUMNS, as_json=as_json, if_empty=nothing)
    if not as_json and (report["items"] or report["saved_hours"]):
        say(f"\n{_totals(report, is_tried=bool(after or every))}")
    for doubt in _doubts(report, everything):
        warn(one_line(doubt))


def _totals(report: Json, *, is_tried: bool) -> str:
    unused_h, would_h, saving_h = (
        _hours(report[f"{it}_hours_per_week"]) for it in ("unused", "would_save", "saving")
    )
    what = "This rule, in place of any other," if is_tried else "Slowing what is not slowed yet"
    return (
        f"Unused content takes {unused_h} slot hours a week at its usual pace.\n"
        f"{what} would save {would_h} hours a week.\n"
        f"What is slowed saves {saving_h} hours a week. "
        f"So far, {_hours(report['saved_hours'])} hours have been saved."
    )


def _doubts(report: Json, everything: bool) -> Iterator[str]:
    if (count := len(report["items"])) < report["total"]:
        yield f"These are the first {count:,} of {report['total']:,}. Narrow them with --site."
    if not everything and (count := report["counts"]["unknown"]):
        yield f"The use of {pluralize(count, 'task')} is unknown. Add --all to see why."
    for it in report["sites"]:
        place = f"{it['site']} on {it['environment']}"
        if it["problem"]:
            yield f"{place}: {it['problem']}"
        elif not it["counted_at"]:
            yield f"Slotwise has not yet read the counts of {place}."
