"""`slotwise tableau rollback`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slotwise.cli.client import Client, Outage
from slotwise.cli.cutover import JOURNAL, DryRun, Yes, attempt, confirm, say_each
from slotwise.cli.exits import Code, Stop
from slotwise.cli.options import faults_in, read_setup_file
from slotwise.cli.remote import Server
from slotwise.cli.text import one_line, say, warn
from slotwise.core.refusals import Refusal
from slotwise.plurals import counted

if TYPE_CHECKING:
    from slotwise.config.environments import TableauEnvironment
    from slotwise.handover.journal import Journal, Record
    from slotwise.handover.procedure import Procedure

_ALONE = (
    "Going on without Slotwise, signed in to Tableau directly. If Slotwise is running or comes "
    "back, it fires this work too: then run this again, to stop it."
)


def rollback(
    schedules: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SCHEDULE]...", help="By name or id. All by default."),
    ] = None,
    journal: Annotated[Path, typer.Option(metavar="FILE", help="As cutover wrote it.")] = JOURNAL,
    direct: Annotated[
        bool, typer.Option("--direct", help="Do not look for a Slotwise server.")
    ] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sign in directly as this file says.")
    ] = None,
    steps_done: Annotated[
        bool, typer.Option("--steps-done", help="The manual steps on Cloud have been taken.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Give schedules back to Tableau. Needs only the journal."""
    from slotwise.handover.journal import Journal

    try:
        book = Journal.open(journal)
    except Refusal as error:
        raise Stop(str(error)) from None
    chosen = _chosen(book, schedules or [])
    server = None if direct else _server_for(book)
    records = [each for each in chosen if each.is_open(with_server=server is not None)]
    if not records:
        say("Nothing is left to roll back.")
        return
    if server is None:
        warn(_ALONE)
    ready = [record for record in records if _show(record, steps_done)]
    left = len(records) - len(ready)
    if ready and not dry_run:
        confirm(f"Roll back {counted(len(ready), 'schedule')}?", yes)
        left += _with_server(book, server, ready) if server else _alone(book, config, ready)
    if left:
        raise Stop(f"Not rolled back: {counted(left, 'schedule')}.")


def _chosen(book: "Journal", names: list[str]) -> list["Record"]:
    records = list(book.contents.schedules.values())
    for name in names:
        if not any(name in (each.id, each.name) for each in records):
            there = ", ".join(each.name for each in records)
            raise Stop(f"The journal has no schedule '{name}'. It has: {there}.")
    return [each for each in records if not names or {each.id, each.name} & set(names)]


def _server_for(book: "Journal") -> Server | None:
    client, environment = Client(), book.contents.environment
    try:
        known = client.get("/tableau/handover")["environments"]
    except Outage as error:
        warn(str(error))
        return None
    except Stop as error:
        raise Stop(f"{error}\nTo roll back without Slotwise, add --direct.", error.code) from None
    if environment not in known:
        warn(f"This Slotwise has no Tableau environment named {environment}.")
        return None
    return Server(client, environment)


def _show(record: "Record", steps_done: bool) -> bool:
    from slotwise.handover.survey import is_shared

    if is_shared(record.id) or steps_done:
        state = "active" if record.was_active else "suspended"
        say(one_line(f"{record.name} ({record.id}) was {state} in Tableau."))
        return True
    say(one_line(f"{record.name} must be put back by hand. Between two of its firings:"))
    say_each(f"Schedule {record.spell_times()}, or resume: ", map(str, record.work))
    say("  Then run this again with --steps-done, and Slotwise stops firing it.")
    return False


def _with_server(book: "Journal", server: Server, records: list["Record"]) -> int:
    from slotwise.handover.procedure import Procedure, changes_here, changes_in_tableau

    left = _roll_back(Procedure(book, server, server, say), records)
    with _listing_changes():
        preview = server.preview([])
        plans = {plan.id: plan for plan in preview.plans}
        for record in (each for each in records if each.id in plans):
            say_each("", changes_in_tableau(record, plans[record.id].work))
            say_each("", changes_here(record, plans[record.id]))
        say_each("Made in Slotwise, and not in Tableau: ", preview.native)
    return left


def _alone(book: "Journal", config: Path | None, records: list["Record"]) -> int:
    from slotwise.executors.protocol import ExecutorError
    from slotwise.handover.estate import signed_in
    from slotwise.handover.preview import pieces
    from slotwise.handover.procedure import Procedure, changes_in_tableau
    from slotwise.handover.sides import Schedules
    from slotwise.handover.survey import survey

    sites = sorted({piece.site for record in records for piece in record.work})
    with signed_in(_environment(book, config), sites) as estate:
        try:
            left = _roll_back(
                Procedure(book, Schedules(estate.home, time.time), None, say), records
            )
        except ExecutorError as error:
            mend = "Run this again. --config FILE gives another way to sign in."
            raise Stop(f"{error}\n{mend}", Code.UNAVAILABLE) from None
        with _listing_changes():
            found = survey(estate, lambda _: None)
            entries = found.by_schedule()
            for record in records:
                say_each("", changes_in_tableau(record, pieces(entries[record.id], found)))
            say_each("Not read: ", (gap.message for gap in found.gaps if gap.is_certain))
    say("Changes made in Slotwise are not in the journal, and firings it missed are not made up.")
    return left


def _roll_back(procedure: "Procedure", records: list["Record"]) -> int:
    """Gives how many were left."""

    def one(record: "Record") -> bool:
        procedure.roll_back(record)
        say(one_line(f"{record.name} is back with Tableau."))
        return True

    return sum(not attempt(record.name, one, record) for record in records)


@contextmanager
def _listing_changes() -> Iterator[None]:
    """The rollback stands, whatever becomes of the list."""
    from slotwise.executors.protocol import ExecutorError

    say("Made or changed since:")
    try:
        yield
    except (ExecutorError, Stop) as error:
        warn(f"The list could not be made: {error}")
    else:
        say("  Nothing else.")


def _environment(book: "Journal", config: Path | None) -> "TableauEnvironment":
    from slotwise.config.environments import TableauEnvironment, environment_spec
    from slotwise.config.errors import ConfigError
    from slotwise.config.keys import Key
    from slotwise.config.reading import read_file

    name, body = book.contents.environment, {**book.contents.connection, "slots": 1}
    try:
        if config is not None:
            body = read_file(read_setup_file(config)).documents.get(Key("environment", name), {})
        spec = environment_spec(body) if body else None
    except ConfigError as error:
        raise faults_in(config or book.path, error) from None
    if not isinstance(spec, TableauEnvironment):
        raise Stop(f"{config or book.path} has no Tableau environment named {name}.")
    return spec
