"""Commands that help to write a set-up file."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from slotwise.cli.exits import CommandError
from slotwise.cli.tables import print_json
from slotwise.cli.text import say

commands = typer.Typer()


@commands.command(rich_help_panel="Set up")
def init(
    file: Annotated[Path, typer.Argument(help="It must not exist yet.")] = Path("slotwise.yaml"),
) -> None:
    """Write a commented starter file."""
    starter = files("slotwise.config").joinpath("starter.yaml").read_bytes()
    try:
        with file.open("xb") as new:
            new.write(starter)
    except OSError as error:
        raise CommandError(f"{file} was not written: {error.strerror}.") from None
    say(f"Wrote {file}. Start it with: slotwise serve {shlex.quote(str(file))}")


@commands.command(rich_help_panel="Set up")
def schema() -> None:
    """Print the file's JSON Schema, for editors."""
    from slotwise.config.file.json_schema import json_schema

    print_json(json_schema())
