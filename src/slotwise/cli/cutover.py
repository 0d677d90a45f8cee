"""`slotwise tableau cutover`."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slotwise.cli.client import Client, Outage
from slotwise.cli.exits import Code, Stop
from slotwise.cli.importing import TableauName
from slotwise.cli.remote import Server, only_environment
from slotwise.cli.text import one_line, say, warn
from slotwise.core.refusals import Refusal
from slotwise.plurals import counted

if TYPE_CHECKING:
    from slotwise.handover.journal import Journal
    from slotwise.handover.preview import Plan
    from slotwise.handover.procedure import Procedure

JOURNAL = Path("slotwise-handover.json")

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be done.")]


def cutover(
    schedules: Annotated[
        list[str] | None, typer.Argument(metavar="SCHEDULE...", help="By name or Tableau's id.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every schedule that has work.")] = False,
    journal: Annotated[Path, typer.Option(metavar="FILE", help="The way back. Keep it.")] = JOURNAL,
    environment: TableauName = None,
    accept_doubts: Annotated[
        bool, typer.Option("--accept-doubts", help="Go on despite what the preview doubts.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Suspend schedules in Tableau, and fire their work from Slotwise."""
    from slotwise.handover.journal import Journal
    from slotwise.handover.procedure import Procedure

    if every == bool(schedules):
        raise Stop("Name the schedules to cut over, or give --all.")
    client = Client()
    server = Server(client, environment or only_environment(client))
    preview = server.preview(schedules or [])
    try:
        book = Journal.open_for(journal, preview.environment, preview.connection)
    except Refusal as error:
        raise Stop(str(error)) from None
    due = [plan for plan in preview.plans if not _is_done(plan, book)]
    ready = [plan for plan in due if _show(plan, book, accept_doubts)]
    left = len(due) - len(ready)
    if done := len(preview.plans) - len(due):
        say(f"Cut over already: {counted(done, 'schedule')}.")
    if ready and not dry_run:
        confirm(f"Cut over {counted(len(ready), 'schedule')}?", yes)
        procedure = Procedure(book, server, server, say)
        left += sum(not attempt(plan.name, _cut_over, procedure, plan) for plan in ready)
        if journal.exists():
            say(f"The way back is {journal}. Keep a copy of it off this server.")
    if left:
        raise Stop(f"Not cut over: {counted(left, 'schedule')}.")


def confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise Stop("Nothing was changed. Add --yes to go ahead.")
    if not yes and not typer.confirm(question):
        raise Stop("Nothing was changed.")


def attempt(name: str, act: Callable[..., bool], *arguments: object) -> bool:
    """One schedule's trouble does not hold up the next, unless it is everyone's."""
    try:
        return act(*arguments)
    except (Refusal, Stop) as error:
        if isinstance(error, Stop) and (isinstance(error, Outage) or error.code != Code.REFUSED):
            again = "This was interrupted, and may have left work firing nowhere. Run it again."
            raise Stop(f"{one_line(name)}: {error}\n{again}", error.code) from None
        warn(f"{one_line(name)}: {error}")
        return False


def say_each(heading: str, lines: Iterable[str]) -> None:
    for line in lines:
        say(f"  {heading}{one_line(line)}")


def _is_done(plan: "Plan", book: "Journal") -> bool:
    from slotwise.handover.procedure import is_under_way

    return plan.cut_over and not plan.active and not is_under_way(book, plan)


def _show(plan: "Plan", book: "Journal", accept_doubts: bool) -> bool:
    """Whether it may go ahead."""
    from slotwise.handover.procedure import is_under_way

    say(one_line(f"{plan.name} ({plan.id}), {'active' if plan.active else 'suspended'} in Tableau"))
    say_each("", (f"{site}: {counted(count, 'task')}" for site, count in plan.sites.items()))
    say_each("Follows a refresh: ", plan.after_refresh)
    if is_under_way(book, plan):
        say("  Its cutover was begun, and will be finished.")
        return True
    say_each("Refused: ", plan.blockers)
    say_each("In doubt: ", plan.doubts)
    if plan.doubts and not plan.blockers and not accept_doubts:
        say("  It waits for --accept-doubts.")
    return not plan.blockers and (accept_doubts or not plan.doubts)


def _cut_over(procedure: "Procedure", plan: "Plan") -> bool:
    if procedure.cut_over(plan):
        say(one_line(f"{plan.name} now fires from Slotwise."))
        return True
    say(one_line(f"{plan.name} cannot be suspended as a whole. Between two of its firings:"))
    say_each("Delete the task, or suspend the subscription: ", map(str, plan.work))
    say("  Then run this again at once. Slotwise checks, and fires from then on.")
    return False
