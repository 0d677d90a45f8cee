"""The command that writes the set-up out."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient
from slotwise.cli.text import say
from slotwise.plurals import pluralize

commands = typer.Typer()


@commands.command(rich_help_panel="Set up")
def export(
    to: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a file for each site, and one that they share."),
    ] = None,
) -> None:
    """Print the whole set-up as a file, or write it to a folder."""
    exported = ApiClient().send("GET", "/setup").content
    if to is None:
        sys.stdout.buffer.write(exported)  # UTF-8 in any locale
        return

    from slotwise.cli.export_folder import write_folder
    from slotwise.config.file.split import split

    texts = split(exported)
    written, deleted = write_folder(to, texts)
    for path in written:
        say(f"Wrote {path}")
    for path in deleted:
        say(f"Deleted {path}")
    unchanged = "" if written or deleted else " None has changed."
    say(f"{to} holds the set-up in {pluralize(len(texts), 'file')}.{unchanged}")
