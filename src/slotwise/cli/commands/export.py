"""The command that writes the set-up out."""

import sys

import typer

from slotwise.cli.client import ApiClient

commands = typer.Typer()


@commands.command(rich_help_panel="Set up")
def export() -> None:
    """Print the whole set-up as a file."""
    sys.stdout.buffer.write(ApiClient().send("GET", "/setup").content)  # UTF-8 in any locale
