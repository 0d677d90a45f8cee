"""Commands that pause and resume work, switch Slotwise off and on, and send a test message."""

from enum import StrEnum
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.exits import CommandError
from slotwise.cli.options import AsJson, Site
from slotwise.cli.tables import TableColumn, print_listing
from slotwise.cli.text import format_short_timestamp, format_timestamp, say

commands = typer.Typer()
notify = typer.Typer(help="Messages by mail and chat.", no_args_is_help=True)
commands.add_typer(notify, name="notify", rich_help_panel="Set up")

_Names = Annotated[
    list[str] | None, typer.Argument(metavar="NAME...", help="Tasks or chains; * and ? match.")
]
_Sites = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A whole site.")]
_Environments = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A whole environment.")
]
_Sources = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="All that reads this source.")
]
_Until = Annotated[
    str | None,
    typer.Option(
        metavar="WHEN",
        help="For how long (2h), or until when in UTC (06:00, 2027-03-14T06:00).",
    ),
]
_Reason = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Why, for those whose work it holds.")
]

_PAUSE_COLUMNS = (
    TableColumn("Paused", lambda row: _title(row["scope"], row["name"]), wraps=True),
    TableColumn("By", "actor"),
    TableColumn("Since (UTC)", lambda row: format_short_timestamp(row["since"]), from_width=100),
    TableColumn("Until (UTC)", lambda row: format_short_timestamp(row["until"]) or "no end"),
    TableColumn("Holds", "waiting", is_number=True),
    TableColumn("Reason", "reason", wraps=True),
)


class SwitchPosition(StrEnum):
    OFF = "off"
    ON = "on"


@commands.command(rich_help_panel="Hold back")
def pause(
    names: _Names = None,
    site: _Sites = None,
    environment: _Environments = None,
    source: _Sources = None,
    until: _Until = None,
    reason: _Reason = None,
) -> None:
    """Keep work from starting. It still queues, and what is running goes on."""
    chosen = _chosen("pause", name=names, site=site, environment=environment, source=source)
    terms = {key: it for key, it in (("until", until), ("reason", reason)) if it is not None}
    done = ApiClient().post("/pause", **chosen, **terms)
    end = f" until {format_timestamp(done['until'])} UTC" if done.get("until") else ""
    for name in done["names"]:
        say(f"Paused {_title(done['scope'], name)}{end}.")


@commands.command(rich_help_panel="Hold back")
def resume(
    names: _Names = None,
    site: _Sites = None,
    environment: _Environments = None,
    source: _Sources = None,
) -> None:
    """Let paused work start. It also lifts a task's suspension, or retries a source at once."""
    chosen = _chosen("resume", name=names, site=site, environment=environment, source=source)
    done = ApiClient().post("/resume", **chosen)
    for name in done["names"]:
        say(f"Resumed {_title(done['scope'], name)}.")


@commands.command(rich_help_panel="Hold back")
def pauses(site: Site = None, as_json: AsJson = False) -> None:
    """List what is paused, by whom, why and until when."""
    rows = ApiClient().get("/pauses", site=site)
    print_listing(rows, _PAUSE_COLUMNS, as_json=as_json, if_empty="Nothing is paused.")


@commands.command(rich_help_panel="Hold back")
def switch(position: SwitchPosition) -> None:
    """Switch all of Slotwise off or on."""
    state = ApiClient().put("/switch", off=position is SwitchPosition.OFF)
    if state["switched_off"]:
        say("Slotwise is switched off. Nothing starts, and running work is still tracked.")
    else:
        say("Slotwise is switched on. `slotwise catch-up` shows what was skipped meanwhile.")


@notify.command("test")
def send_test(
    address: Annotated[
        str | None, typer.Argument(help="An e-mail address or a channel; the admins by default.")
    ] = None,
) -> None:
    """Send a message now, and say what became of it."""
    say(ApiClient().post("/notifications/test", address=address)["message"])


def _chosen(verb: str, **by_scope: list[str] | None) -> Json:
    given = [{"scope": scope, "names": names} for scope, names in by_scope.items() if names]
    if len(given) != 1:
        raise CommandError(
            f"Say what to {verb}, in one way: NAME, --site NAME, --environment NAME or "
            "--source NAME."
        )
    return given[0]


def _title(scope: str, name: str) -> str:
    return name if scope == "name" else f"the {scope} {name}"
