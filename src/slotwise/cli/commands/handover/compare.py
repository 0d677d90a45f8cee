"""`slotwise tableau compare`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.commands.handover.client import only_environment, post_and_poll
from slotwise.cli.commands.handover.importing import TableauName
from slotwise.cli.options import AsJson, Site
from slotwise.cli.tables import TableColumn, print_json, print_table
from slotwise.cli.text import one_line, say
from slotwise.core.model.clock import format_duration, format_instant

if TYPE_CHECKING:
    from slotwise.replay.comparison.report import Comparison, OneSidedTask

_MAX_SHOWN = 20  # rows of one list


def _waits(title: str, figure: str) -> TableColumn:
    def text(row: Json) -> str:
        sides = (format_duration(row[side][figure]) for side in ("tableau", "slotwise"))
        return " -> ".join(sides) if row["firings"] else ""

    return TableColumn(title, text, is_number=True)


def _not_run(row: Json) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in row["not_run"].items())


_SITE = TableColumn("Site", lambda row: row["name"] or "(all)", wraps=True)
_WORK = (TableColumn("Name", "name", wraps=True), TableColumn("Owner", "owner", wraps=True))
_WORST = (_waits("Worst", "worst_s"), TableColumn("Not run", _not_run, wraps=True))
_SLOWER = (_waits("Mean wait", "mean_s"), *_WORST)
_WAITS = (
    _SITE,
    TableColumn("Firings", "firings", is_number=True),
    _waits("Median", "median_s"),
    _waits("95th percentile", "p95_s"),
    *_WORST,
)
_DEADLINES = (
    *_WORK,
    TableColumn("Ready by", "ready_by", from_width=100),
    TableColumn("Deadlines", "deadlines", is_number=True),
    TableColumn("Tableau met", "tableau_met", is_number=True),
    TableColumn("Slotwise met", "slotwise_met", is_number=True),
)


def compare(
    days: Annotated[int, typer.Option(help="How many days back, up to 28.")] = 7,
    site: Site = None,
    environment: TableauName = None,
    as_json: AsJson = False,
) -> None:
    """Set Tableau's last days beside what Slotwise would have done. Changes nothing."""
    from slotwise.replay.comparison.report import Comparison

    client = ApiClient()
    environment = environment or only_environment(client)
    found = post_and_poll(
        client, "/tableau/comparisons", environment=environment, site=site, days=days
    )
    if as_json:
        print_json(found)
    else:
        _print_comparison(Comparison.model_validate(found))


def _print_comparison(found: "Comparison") -> None:
    say(found.verdict)
    period = f"From {format_instant(found.since)} to {format_instant(found.until)}."
    for line in filter(None, [found.slots_warning, period, *found.notes]):
        say(one_line(line))
    if found.gaps:
        say("\nNot read or not matched:")
        say("\n".join(f"  {one_line(gap)}" for gap in found.gaps))
    if found.one_sided:
        say("\nFirings on one side only:")
        for task in found.one_sided[:_MAX_SHOWN]:
            _print_one_sided(task)
        _say_if_more(found.one_sided)
    waits = [found.waits, *found.waits_by_site] if found.waits_by_site else []
    _print_section("Waits (Tableau -> Slotwise)", waits, _WAITS)
    _print_section("Deadlines", found.deadlines, _DEADLINES)
    _print_section("Sites that would get slower", found.slower_sites, (_SITE, *_SLOWER))
    _print_section("Tasks that would get slower", found.slower_tasks, (*_WORK, *_SLOWER))


def _print_one_sided(task: "OneSidedTask") -> None:
    about = ", ".join(filter(None, [task.schedule, f"times in {task.zone}"]))
    say("  " + one_line(f"{task.name} ({about})"))
    for side, times in (("Tableau", task.tableau_text), ("Slotwise", task.slotwise_text)):
        if times:
            say(f"    {f'Only in {side}:':<18}{times}")
    if task.hint:
        say(f"    {task.hint}")


def _print_section(title: str, rows: Sequence[Any], columns: Sequence[TableColumn]) -> None:
    if rows:
        say(f"\n{title}:")
        print_table([row.model_dump() for row in rows[:_MAX_SHOWN]], columns)
        _say_if_more(rows)


def _say_if_more(rows: Sequence[object]) -> None:
    if len(rows) > _MAX_SHOWN:
        say(f"And {len(rows) - _MAX_SHOWN:,} more, which --json lists.")
