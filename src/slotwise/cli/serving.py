"""The command that runs a node."""

from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.exits import Code, Stop
from slotwise.cli.options import faults_in, read_setup_file
from slotwise.server.settings import DEFAULT_HOST, DEFAULT_PORT, load_settings

commands = typer.Typer()


@commands.command(rich_help_panel="Set up")
def serve(
    file: Annotated[
        Path | None, typer.Argument(help="Applied first, if changed since this node applied it.")
    ] = None,
    host: Annotated[
        str, typer.Option(envvar="SLOTWISE_HOST", help="The address to listen on.")
    ] = DEFAULT_HOST,
    port: Annotated[
        int, typer.Option(envvar="SLOTWISE_PORT", min=0, max=65535, help="0 takes any free one.")
    ] = DEFAULT_PORT,
    node: Annotated[
        str | None, typer.Option(envvar="SLOTWISE_NODE", help="Its name; the host's by default.")
    ] = None,
) -> None:
    """Run the scheduler and the API."""
    from slotwise.config import values
    from slotwise.config.errors import ConfigError
    from slotwise.server import running
    from slotwise.server.claims import CannotStart
    from slotwise.store.database import DatabaseError

    if not host.strip():  # which would mean every address
        raise Stop("--host is empty. Give an address, such as 127.0.0.1 or 0.0.0.0.")
    try:
        settings = load_settings(host, port, node and values.name(node))
    except ConfigError as error:
        raise Stop(f"--node: {error}") from None
    try:
        running.serve(settings, read_setup_file(file) if file else None)
    except ConfigError as error:
        raise faults_in(file or Path("The stored set-up"), error) from None
    except (CannotStart, DatabaseError) as error:
        raise Stop(str(error), Code.UNAVAILABLE) from None
