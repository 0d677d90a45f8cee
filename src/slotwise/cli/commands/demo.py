"""The command that shows Slotwise at work, with nothing to set up."""

from typing import Annotated

import typer

from slotwise.cli.exits import CommandError, ExitCode
from slotwise.cli.text import warn

commands = typer.Typer()


@commands.command(rich_help_panel="Set up")
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 0,
) -> None:
    """Look around a busy, made-up estate on a stand-in for Tableau."""
    warn("Making a month of history...")

    from slotwise.demo.main import serve
    from slotwise.server.startup import StartupError

    try:
        serve(port)
    except StartupError as error:
        raise CommandError(str(error), ExitCode.UNAVAILABLE) from None
