"""The command that shows Slotwise at work, with nothing to set up."""

from typing import Annotated

import typer

from slotwise.cli.exits import Code, Stop
from slotwise.cli.text import warn

commands = typer.Typer()


@commands.command(rich_help_panel="Set up")
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 0,
) -> None:
    """Look around a busy, made-up estate on a stand-in for Tableau."""
    warn("Making a week of history...")

    from slotwise.demo.serving import serve
    from slotwise.server.claims import CannotStart

    try:
        serve(port)
    except CannotStart as error:
        raise Stop(str(error), Code.UNAVAILABLE) from None
