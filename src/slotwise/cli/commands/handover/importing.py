"""`slotwise tableau import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.commands.handover.client import only_environment, post_and_poll
from slotwise.cli.exits import CommandError
from slotwise.cli.options import AsJson
from slotwise.cli.tables import print_json
from slotwise.cli.text import one_line, say
from slotwise.plurals import pluralize

_MAX_SHOWN = 15  # notes of one kind; the file has them all

TableauName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which Tableau, if there are several.")
]


def import_(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("imported.yaml"),
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="That Tableau's schedules run in.")
    ] = None,
    environment: TableauName = None,
    site: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this site. May be repeated.")
    ] = None,
    flow_mode: Annotated[
        str | None,
        typer.Option(metavar="full|incremental", help="Of flows whose mode Tableau hides."),
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(metavar="ID=MODE", help="The same, for one task. May be repeated."),
    ] = None,
    history_days: Annotated[int, typer.Option(help="How many days of jobs to read.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Write Tableau's schedules and tasks as a file to review. Changes nothing."""
    history = file.with_name(f"{file.stem}-history.csv")
    for path in (file, history):
        if path.exists():
            raise CommandError(
                f"{path} exists, and may hold your edits. Name another file, or delete it."
            )
    if not file.parent.is_dir():
        raise CommandError(f"There is no folder {file.parent}.")
    client = ApiClient()
    report = post_and_poll(
        client,
        "/tableau/imports",
        environment=environment or only_environment(client),
        timezone=timezone or _ask_for_zone(),
        sites=site or [],
        flow_mode=flow_mode,
        modes=dict(map(_task_and_mode, mode or [])),
        history_days=history_days,
    )
    _write(file, report.pop("file"))
    jobs = report.pop("history")
    if report["jobs"]:
        _write(history, jobs)
    if as_json:
        print_json(report)
    else:
        _print_report(report, file, history)


def _ask_for_zone() -> str:
    if not sys.stdin.isatty():
        raise CommandError(
            "Tableau does not say its time zone. Give it, as in --timezone Europe/Berlin."
        )
    return str(typer.prompt("The time zone of Tableau's schedules, such as Europe/Berlin"))


def _task_and_mode(typed: str) -> tuple[str, str]:
    id, sign, mode = typed.partition("=")
    if not sign:
        raise CommandError(
            "--mode takes a task's id and its mode, as in --mode 1b82...e03e=incremental."
        )
    return id, mode


def _write(path: Path, text: str) -> None:
    try:
        path.write_bytes(text.encode())
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from None


def _print_report(report: Json, file: Path, history: Path) -> None:
    from slotwise.handover.report import describe_firing

    for level in dict.fromkeys(note["level"] for note in report["notes"]):
        notes = [note for note in report["notes"] if note["level"] == level]
        say(f"{level} ({len(notes):,}):")
        for note in notes[:_MAX_SHOWN]:
            say("  " + one_line(": ".join(filter(None, [note["about"], note["text"]]))))
        if len(notes) > _MAX_SHOWN:
            say(f"  and {len(notes) - _MAX_SHOWN:,} more, listed in {file}")
    compared = [each["agrees"] for each in report["firings"] if each["agrees"] is not None]
    if compared:
        say(f"Next firings agree for {sum(compared):,} of {pluralize(len(compared), 'schedule')}.")
    added = ", ".join(pluralize(count, section) for section, count in report["added"].items())
    say(f"New: {added}. Changed: {report['changed']:,}. Already here: {report['unchanged']:,}.")
    if report["jobs"]:
        say(f"Wrote {pluralize(report['jobs'], 'job')} to {history}, for `slotwise replay`.")
    if report["changed"] or any(report["added"].values()):
        say(f"Review {file}, and then apply it. {describe_firing(len(report['starts_firing']))}")
    else:
        say("There is nothing to apply.")
