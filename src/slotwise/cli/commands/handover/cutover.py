"""`slotwise tableau cutover`."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slotwise.cli.client import ApiClient, ServerUnavailable
from slotwise.cli.commands.handover.client import HandoverClient, only_environment
from slotwise.cli.commands.handover.importing import TableauName
from slotwise.cli.exits import CommandError, ExitCode
from slotwise.cli.text import one_line, say, warn
from slotwise.core.model.refusals import Refusal
from slotwise.plurals import pluralize

if TYPE_CHECKING:
    from slotwise.handover.cutover import CutoverProcedure
    from slotwise.handover.journal import CutoverJournal
    from slotwise.handover.preview import Plan

DEFAULT_JOURNAL = Path("slotwise-handover.json")

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be done.")]


def cutover(
    schedules: Annotated[
        list[str] | None, typer.Argument(metavar="SCHEDULE...", help="By name or Tableau's id.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every schedule that has work.")] = False,
    path: Annotated[
        Path, typer.Option("--journal", metavar="FILE", help="The way back. Keep it.")
    ] = DEFAULT_JOURNAL,
    environment: TableauName = None,
    accept_doubts: Annotated[
        bool, typer.Option("--accept-doubts", help="Go on despite what the preview doubts.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Suspend schedules in Tableau, and fire their work from Slotwise."""
    from slotwise.handover.cutover import CutoverProcedure
    from slotwise.handover.journal import CutoverJournal

    if every == bool(schedules):
        raise CommandError("Name the schedules to cut over, or give --all.")
    client = ApiClient()
    server = HandoverClient(client, environment or only_environment(client))
    preview = server.preview(schedules or [])
    try:
        journal = CutoverJournal.open_for(path, preview.environment, preview.connection)
    except Refusal as error:
        raise CommandError(str(error)) from None
    due = [plan for plan in preview.plans if not _is_done(plan, journal)]
    ready = [plan for plan in due if _show(plan, journal, accept_doubts)]
    left = len(due) - len(ready)
    if done := len(preview.plans) - len(due):
        say(f"Cut over already: {pluralize(done, 'schedule')}.")
    if ready and not dry_run:
        confirm(f"Cut over {pluralize(len(ready), 'schedule')}?", yes)
        procedure = CutoverProcedure(journal, server, server, say)
        left += sum(not try_schedule(plan.name, _cut_over, procedure, plan) for plan in ready)
        if path.exists():
            say(f"The way back is {path}. Keep a copy of it off this server.")
    if left:
        raise CommandError(f"Not cut over: {pluralize(left, 'schedule')}.")


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise CommandError("Nothing was changed. Add --yes to go ahead.")
    if not typer.confirm(question):
        raise CommandError("Nothing was changed.")


def try_schedule(name: str, act: Callable[..., bool], *arguments: object) -> bool:
    """Run `act` for one schedule. A refusal only warns, but any other failure stops them all."""
    try:
        return act(*arguments)
    except (Refusal, CommandError) as error:
        if isinstance(error, CommandError) and (
            isinstance(error, ServerUnavailable) or error.code != ExitCode.REFUSED
        ):
            again = "This was interrupted, and may have left work firing nowhere. Run it again."
            raise CommandError(f"{one_line(name)}: {error}\n{again}", error.code) from None
        warn(f"{one_line(name)}: {error}")
        return False


def say_each(heading: str, lines: Iterable[str]) -> None:
    for line in lines:
        say(f"  {heading}{one_line(line)}")


def _is_done(plan: "Plan", journal: "CutoverJournal") -> bool:
    from slotwise.handover.cutover import is_under_way

    return plan.cut_over and not plan.active and not is_under_way(journal, plan)


def _show(plan: "Plan", journal: "CutoverJournal", accept_doubts: bool) -> bool:
    """Print the plan, and return whether its cutover may go ahead."""
    from slotwise.handover.cutover import is_under_way

    say(one_line(f"{plan.name} ({plan.id}), {'active' if plan.active else 'suspended'} in Tableau"))
    say_each("", (f"{site}: {pluralize(count, 'task')}" for site, count in plan.sites.items()))
    say_each("Follows a refresh: ", plan.after_refresh)
    if is_under_way(journal, plan):
        say("  Its cutover was begun, and will be finished.")
        return True
    say_each("Refused: ", plan.blockers)
    say_each("In doubt: ", plan.doubts)
    if plan.doubts and not plan.blockers and not accept_doubts:
        say("  It waits for --accept-doubts.")
    return not plan.blockers and (accept_doubts or not plan.doubts)


def _cut_over(procedure: "CutoverProcedure", plan: "Plan") -> bool:
    if procedure.cut_over(plan):
        say(one_line(f"{plan.name} now fires from Slotwise."))
        return True
    say(one_line(f"{plan.name} cannot be suspended as a whole. Between two of its firings:"))
    say_each("Delete the task, or suspend the subscription: ", map(str, plan.work))
    say("  Then run this again at once. Slotwise checks, and fires from then on.")
    return False
