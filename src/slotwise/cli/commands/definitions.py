"""Commands for the set-up file."""

import json
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json, RefusedAsInvalid
from slotwise.cli.exits import CommandError
from slotwise.cli.options import AsJson, file_error, parse_time, read_documents, read_setup_file
from slotwise.cli.tables import TableColumn, print_json, print_listing
from slotwise.cli.text import say
from slotwise.core.model.clock import NEVER

commands = typer.Typer()

_SIGNS = {"add": "+", "change": "~", "delete": "-"}
_DONE = {"add": "added", "change": "changed", "delete": "deleted"}


@commands.command(rich_help_panel="Set up")
def apply(
    file: Annotated[Path, typer.Argument(help="The set-up file, or - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete what FILE leaves out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show how a file differs from the set-up, and apply it."""
    query = {"dry_run": dry_run, "prune": prune}
    try:
        changes = ApiClient().send("POST", "/setup", query, read_setup_file(file)).json()
    except RefusedAsInvalid as error:
        raise file_error(file, error) from None
    if as_json:
        print_json(changes)
        return
    for change in changes:
        _print_change(change)
    say(_summary(changes, dry_run))


@commands.command(rich_help_panel="Set up")
def export() -> None:
    """Print the whole set-up as a file."""
    sys.stdout.buffer.write(ApiClient().send("GET", "/setup").content)  # UTF-8 in any locale


@commands.command("next", rich_help_panel="Set up")
def next_firings(
    schedule: Annotated[str, typer.Argument(help="A schedule's name.")],
    config: Annotated[Path, typer.Option(metavar="FILE", help="The set-up file that defines it.")],
    after: Annotated[
        datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="Now by default.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show a schedule's coming firings. Needs no server."""
    from zoneinfo import ZoneInfo

    from slotwise.config.errors import ConfigError, quoted, suggestion
    from slotwise.config.fields import values
    from slotwise.config.keys import Key, default_zone
    from slotwise.config.schedules import ScheduleSpec

    documents = read_documents(config)
    try:
        body = documents.get(Key("schedule", values.label(schedule)))
    except ConfigError as error:
        raise file_error(config, error) from None
    if body is None:
        hint = suggestion(schedule, (key.name for key in documents if key.section == "schedule"))
        raise CommandError(f"{config} has no schedule {quoted(schedule)}. {hint}".rstrip())
    spec = ScheduleSpec.model_validate(body)
    zone = spec.timezone or default_zone(documents)
    pattern, instant = spec.pattern(zone), (after or datetime.now(UTC)).timestamp()
    firings: list[str] = []
    while len(firings) < count and (instant := pattern.next_after(instant)) < NEVER:
        firings.append(f"{datetime.fromtimestamp(instant, UTC):%Y-%m-%dT%H:%M:%SZ}")

    def local(firing: str) -> str:
        moment = datetime.fromisoformat(firing).astimezone(ZoneInfo(zone))
        return f"{moment:%a %Y-%m-%d %H:%M:%S %Z}"

    columns = (TableColumn(f"In {zone}", local), TableColumn("In UTC", str))
    print_listing(firings, columns, as_json=as_json, if_empty="It never fires again.")


def _print_change(change: Json) -> None:
    say(f"{_SIGNS[change['action']]} {change['section']} {change['name']}".rstrip())
    if change["action"] == "change":
        for field in change["fields"]:
            before, after = _format_value(field["before"]), _format_value(field["after"])
            say(f"    {field['field']}: {before} -> {after}")
    if sites := change["inheriting_sites"]:
        say(f"    Sites that inherit the default: {', '.join(sites)}")


def _format_value(value: Json) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)


def _summary(changes: list[Json], dry_run: bool) -> str:
    if not changes:
        return "No changes."
    counts = Counter(change["action"] for change in changes)
    if dry_run:
        totals = ", ".join(f"{counts[action]:,} to {action}" for action in _DONE if counts[action])
        return f"{totals}. This was a dry run, so nothing was applied."
    totals = ", ".join(f"{counts[action]:,} {_DONE[action]}" for action in _DONE if counts[action])
    return f"Applied: {totals}."
