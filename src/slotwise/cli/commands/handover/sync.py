"""`slotwise tableau sync`."""

import sys
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.commands.definitions import print_change, summarize
from slotwise.cli.commands.handover.client import only_environment, post_and_poll
from slotwise.cli.commands.handover.cutover import DryRun, say_each
from slotwise.cli.commands.handover.importing import TableauName
from slotwise.cli.exits import ExitCode
from slotwise.cli.options import AsJson
from slotwise.cli.tables import print_json
from slotwise.cli.text import say
from slotwise.plurals import pluralize

_NAMES = "A task, chain or schedule, or a glob. May be repeated."


def sync(
    environment: TableauName = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Settle a conflict for Slotwise. {_NAMES}"),
    ] = None,
    take: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Settle a conflict for Tableau. {_NAMES}"),
    ] = None,
    dry_run: DryRun = False,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit with 1 if anything differs or was not read.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Disable many tasks without asking.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Bring over what has changed in Tableau, on the schedules that are cut over."""
    client = ApiClient()
    asked = {"environment": environment or only_environment(client), "dry_run": dry_run}
    report = post_and_poll(client, "/tableau/syncs", **asked, keep=keep or [], take=take or [])
    if report["held"] and not dry_run and (yes or (not as_json and _agrees(report["held"]))):
        first, report = (
            report,
            post_and_poll(client, "/tableau/syncs", **asked, take=report["held"]),
        )
        report |= {key: first[key] + report[key] for key in ("changes", "gained_ids", "settled")}
    if as_json:
        print_json(report)
    else:
        _print(report)
    is_left = report["drift"] or report["unread"] or (dry_run and report["changes"])
    if exit_code and is_left:
        raise typer.Exit(ExitCode.FAILED)


def _agrees(held: list[str]) -> bool:
    if not sys.stdin.isatty():
        return False
    say("Tableau no longer runs these:")
    say_each("", held)
    return typer.confirm(f"Disable {pluralize(len(held), 'task')} here too?")


def _print(report: Json) -> None:
    for change in report["changes"]:
        print_change(change)
    if count := report["gained_ids"]:
        say(f"Tasks and schedules that only gain their ids in Tableau: {count:,}.")
    if report["settled"]:
        say(f"Settled ({len(report['settled']):,}):")
        say_each("", report["settled"])
    say(summarize(report["changes"], not report["applied"]))
    for heading, lines in (("Left to put right", report["drift"]), ("Not read", report["unread"])):
        if lines:
            say(f"{heading} ({len(lines):,}):")
            say_each("", lines)
    if report["held"]:
        say("To disable those that Tableau no longer runs, add --yes. --keep NAME keeps one going.")
    if report["conflicts"]:
        say(
            "To settle a conflict, add --keep NAME for the value here or --take NAME for Tableau's."
        )
