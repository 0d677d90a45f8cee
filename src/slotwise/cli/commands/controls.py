"""Commands that pause and resume work, switch Slotwise off and on, and send a test message."""

from enum import StrEnum
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient
from slotwise.cli.exits import CommandError
from slotwise.cli.text import say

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


class SwitchPosition(StrEnum):
    OFF = "off"
    ON = "on"


@commands.command(rich_help_panel="Hold back")
def pause(names: _Names = None, site: _Sites = None, environment: _Environments = None) -> None:
    """Keep work from starting. It still queues, and what is running goes on."""
    _set_paused("pause", {"name": names, "site": site, "environment": environment})


@commands.command(rich_help_panel="Hold back")
def resume(names: _Names = None, site: _Sites = None, environment: _Environments = None) -> None:
    """Let paused work start, and lift a task's suspension."""
    _set_paused("resume", {"name": names, "site": site, "environment": environment})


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


def _set_paused(verb: str, by_scope: dict[str, list[str] | None]) -> None:
    given = {scope: names for scope, names in by_scope.items() if names}
    if len(given) != 1:
        raise CommandError(
            f"Say what to {verb}, in one way: NAME, --site NAME or --environment NAME."
        )
    [(scope, names)] = given.items()
    for name in ApiClient().post(f"/{verb}", scope=scope, names=names)["names"]:
        say(f"{verb.capitalize()}d {name if scope == 'name' else f'the {scope} {name}'}.")
