"""`slotwise tableau verify`. Only the report goes to standard output, as the rest has names."""

import contextlib
import json
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.commands.handover.client import only_environment, post_and_poll
from slotwise.cli.commands.handover.cutover import Yes, confirm
from slotwise.cli.commands.handover.importing import TableauName
from slotwise.cli.exits import CommandError, ExitCode
from slotwise.cli.options import AsJson
from slotwise.cli.text import one_line, say, warn
from slotwise.cli.waiting import deadline_in, retry_through_outage

_PLANS, _VERIFICATIONS = "/tableau/verify-plans", "/tableau/verifications"
# The outcomes in the report's order, with the labels of a finding's detail and advice.
_LABELS = {
    "does not hold": ("Seen", "So"),
    "holds": ("Seen", ""),
    "not tried": ("Why", "By hand"),
}
_POLL_EVERY_S = 0.5
_OUTAGE_S = 60.0
_WIDTH = 100
_PUTS_BACK = "The server puts everything back by itself, unless it has stopped. To make sure:"


def verify(
    content: Annotated[
        str, typer.Option(metavar="PATH", help="A scratch data source, which will be refreshed.")
    ],
    schedule: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A scratch schedule, which will be suspended a while."),
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The zone of Tableau's schedules.")
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="The data source's site.")
    ] = None,
    environment: TableauName = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report to this new file.")
    ] = None,
    as_json: AsJson = False,
    yes: Yes = False,
) -> None:
    """Try what Slotwise assumes of Tableau on yours, and report it without any names."""
    if output and (output.exists() or not output.parent.is_dir()):
        raise CommandError(f"{output} exists already, or its folder does not. Name another file.")
    client = ApiClient()
    asked = {"content": content, "site": site, "schedule": schedule, "timezone": timezone}
    plan = post_and_poll(
        client, _PLANS, environment=environment or only_environment(client), **asked
    )
    warn(_listed(f"On {plan['environment']}, Slotwise will:", plan["steps"]))
    if not plan["watch_only"]:
        warn(_listed("It puts everything back, unless its server stops. Then:", plan["undo"]))
        with contextlib.redirect_stdout(sys.stderr):
            confirm("Go ahead?", yes)
    verification = _carry_out(client, plan)
    report = verification["report"]
    text = json.dumps(report, indent=2) if as_json else "\n".join(_format_report(report))
    say(text)
    if left := verification["left"]:
        warn(_listed("Not everything could be put back:", left))
    elif not plan["watch_only"]:
        warn("Everything was put back.")
    if output:
        try:
            output.write_text(f"{text}\n")
        except OSError as error:
            raise CommandError(f"{output} cannot be written: {error.strerror}.") from None
    raise typer.Exit(_exit_code(verification))


def _carry_out(client: ApiClient, plan: Json) -> Json:
    """Start the verification and wait for it. The first Ctrl-C stops it, and the second leaves."""
    try:
        id = client.post(_VERIFICATIONS, plan=plan["id"])["id"]
        try:
            _wait_until_ended(client, id)
        except KeyboardInterrupt:
            warn("Stopping, and putting everything back. Press Ctrl-C again to leave at once.")
            client.post(f"{_VERIFICATIONS}/{id}/stop")
            _wait_until_ended(client, id)
        return client.get(f"{_VERIFICATIONS}/{id}")
    except KeyboardInterrupt:
        cause = "The end of the verification was not waited for."
    except CommandError as error:
        if error.code is ExitCode.REFUSED or plan["watch_only"]:
            raise
        cause = str(error)
    raise CommandError(_listed(f"{cause}\n{_PUTS_BACK}", plan["undo"]), ExitCode.LOST)


def _wait_until_ended(client: ApiClient, id: str) -> None:
    poll, shown = partial(client.get, f"/tableau/errands/{id}"), None
    while not (errand := retry_through_outage(poll, deadline_in(_OUTAGE_S)))["ended"]:
        if errand["progress"] != shown:
            warn(shown := errand["progress"])
        time.sleep(_POLL_EVERY_S)


def _exit_code(verification: Json) -> ExitCode:
    if verification["left"]:
        return ExitCode.LOST
    if verification["stopped"]:
        return ExitCode.NOT_RUN
    outcomes = {finding["outcome"] for finding in verification["report"]["findings"]}
    return ExitCode.FAILED if "does not hold" in outcomes else ExitCode.SUCCEEDED


def _format_report(report: Json) -> Iterator[str]:
    counts = Counter(finding["outcome"] for finding in report["findings"])
    for outcome in filter(counts.get, _LABELS):
        yield f"{outcome.capitalize()} ({counts[outcome]}):"
        for finding in (each for each in report["findings"] if each["outcome"] == outcome):
            yield _wrap(f"{finding['id']}: {finding['assumption']}", "  ")
            parts = zip(_LABELS[outcome], (finding["detail"], finding["advice"]), strict=True)
            yield from (_wrap(f"{label}: {text}", "    ") for label, text in parts if text)
        yield ""
    yield "Also seen:"
    yield from (f"  {name}: {value}" for name, value in report["facts"].items())


def _listed(heading: str, lines: Iterable[str]) -> str:
    return "\n".join([heading, *(_wrap(one_line(line), "  - ") for line in lines)])


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
