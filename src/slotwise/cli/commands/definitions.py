"""Commands for the set-up file."""

import json
from collections import Counter
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.exits import CommandError, ExitCode
from slotwise.cli.options import AsJson, Overwrite, SetupFiles, parse_time, read_documents
from slotwise.cli.tables import TableColumn, print_json, print_table
from slotwise.cli.text import say, warn

commands = typer.Typer()

_SIGNS = {"add": "+", "change": "~", "delete": "-"}
_DONE = {"add": "added", "change": "changed", "delete": "deleted"}


@commands.command(rich_help_panel="Set up")
def apply(
    files: SetupFiles,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the difference.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete what they leave out.")] = False,
    overwrite: Overwrite = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="With --dry-run, exit with 1 if anything differs.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what files change in the set-up, and apply that. Edits made elsewhere are kept."""
    from slotwise.cli import setup_files

    if exit_code and not dry_run:
        raise CommandError("--exit-code goes with --dry-run.")
    query = {"dry_run": dry_run, "prune": prune, "overwrite": overwrite}
    query["explain"] = exit_code or not as_json
    entries = ApiClient().send("POST", "/setup", query, files=setup_files.load(files)).json()
    if as_json:
        print_json(entries)
    else:
        changes = [it for it in entries if it["action"] in _SIGNS]
        for change in changes:
            print_change(change)
        _print_kept([it for it in entries if it["action"] == "keep"])
        for effect in (it for it in entries if it["action"] == "warn"):
            say(f"! {effect['text']}")
        say(summarize(changes, dry_run))
    if exit_code and entries:
        raise typer.Exit(ExitCode.FAILED)


@commands.command("next", rich_help_panel="Set up")
def next_firings(
    schedule: Annotated[str, typer.Argument(help="A schedule's name.")],
    config: Annotated[
        list[Path], typer.Option(metavar="FILE", help="A set-up file or folder. May be repeated.")
    ],
    after: Annotated[
        datetime | None, typer.Option(parser=parse_time, metavar="TIME", help="Now by default.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many to show.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Show a schedule's coming firings, and the days off among them. Needs no server."""
    from slotwise.config.errors import ConfigError, quoted, suggestion
    from slotwise.config.fields import values
    from slotwise.config.keys import Key
    from slotwise.config.resolve import resolve_pattern
    from slotwise.core.model.chosen_days import coming

    documents, files = read_documents(*config), " with ".join(map(str, config))
    try:
        body = documents.get(Key("schedule", values.label(schedule)))
    except ConfigError as error:
        raise CommandError(f"{files}: {error}") from None
    if body is None:
        hint = suggestion(schedule, (key.name for key in documents if key.section == "schedule"))
        raise CommandError(f"{files} has no schedule {quoted(schedule)}. {hint}".rstrip())
    try:
        pattern = resolve_pattern(body, documents)
    except ConfigError as error:
        raise CommandError(f"{files}: {error}") from None
    firings, days_off = coming(pattern, (after or datetime.now(UTC)).timestamp(), count)
    in_utc = [f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}" for at in firings]
    if as_json:
        print_json(in_utc)
        return
    moments = (datetime.fromtimestamp(at, pattern.zone) for at in firings)
    rows = [
        (moment.date(), f"{moment:%a %Y-%m-%d %H:%M:%S %Z}", utc)
        for moment, utc in zip(moments, in_utc, strict=True)
    ]
    rows += [(off.day, f"{off.day:%a %Y-%m-%d}", off.describe()) for off in days_off]
    columns = (
        TableColumn(f"In {pattern.zone.key}", itemgetter(1)),
        TableColumn("In UTC", itemgetter(2), wraps=True),
    )
    if rows:
        print_table(sorted(rows, key=itemgetter(0)), columns)
    if len(firings) < count:
        warn("After that, it never fires again." if firings else "It never fires again.")


def print_change(change: Json) -> None:
    renamed = f"(renamed from {old})" if (old := change.get("renamed_from")) else ""
    say(f"{_SIGNS[change['action']]} {change['section']} {change['name']} {renamed}".rstrip())
    if change["action"] == "change":
        for field in change["fields"]:
            before, after = _format_value(field["before"]), _format_value(field["after"])
            say(f"    {field['field']}: {before} -> {after}")
    if sites := change["inheriting_sites"]:
        say(f"    Sites that inherit the default: {', '.join(sites)}")


def _print_kept(kept: list[Json]) -> None:
    if kept:
        say("These edits were made elsewhere, and are kept. --overwrite would undo them.")
    for edit in kept:
        subject = f"{edit['section']} {edit['name']}".rstrip()
        say(": ".join(filter(None, (f"= {subject}", edit["field"], edit["message"]))))


def _format_value(value: Json) -> str:
    return "(not set)" if value is None else json.dumps(value, ensure_ascii=False)


def summarize(changes: list[Json], dry_run: bool) -> str:
    if not changes:
        return "No changes."
    counts = Counter(change["action"] for change in changes)
    if dry_run:
        totals = ", ".join(f"{counts[action]:,} to {action}" for action in _DONE if counts[action])
        return f"{totals}. This was a dry run, so nothing was applied."
    totals = ", ".join(f"{counts[action]:,} {_DONE[action]}" for action in _DONE if counts[action])
    return f"Applied: {totals}."
