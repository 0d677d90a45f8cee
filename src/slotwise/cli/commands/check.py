"""The command that validates set-up files without a server."""

from collections import Counter
from typing import TYPE_CHECKING

import typer

from slotwise.cli.exits import CommandError
from slotwise.cli.options import AsJson, SetupFiles
from slotwise.cli.tables import print_json
from slotwise.cli.text import say, warn
from slotwise.plurals import pluralize

if TYPE_CHECKING:
    from slotwise.config.errors import ConfigError

commands = typer.Typer()

_COUNTED = ("environment", "calendar", "source", "schedule", "site", "task", "chain")
_ONLY_THESE_FILES = (
    "`check` knows only the files that it is given. If they rely on another file, name that too, "
    "or the whole folder. If they rely on what only the server has, use `slotwise apply --dry-run`."
)


@commands.command(rich_help_panel="Set up")
def check(files: SetupFiles, as_json: AsJson = False) -> None:
    """Check that files make a valid set-up by themselves. Needs no server."""
    from slotwise.cli import setup_files
    from slotwise.config.errors import ConfigError
    from slotwise.config.file.reader import read_files
    from slotwise.config.inputs import idle_keys
    from slotwise.config.merging.plan import plan

    loaded, source = setup_files.load(files), None
    try:
        source = read_files(loaded)
        plan({}, source, prune=False)
    except ConfigError as error:
        if as_json:
            print_json({"valid": False, "problems": _problems(error)})
        raise CommandError(f"{error}\n{_ONLY_THESE_FILES}" if source else str(error)) from None
    for key, problem in idle_keys({}, source.documents, source.documents):
        warn(f"Warning: {source.placed(key, problem)}")
    counts = Counter(key.section for key in source.documents)
    if as_json:
        totals = {f"{section}s": counts[section] for section in _COUNTED}
        print_json({"valid": True, "problems": [], "files": source.names, **totals})
        return
    parts = [pluralize(counts[section], section) for section in _COUNTED if counts[section]]
    found = ", ".join(parts) or ("only settings" if counts else "nothing defined")
    say(f"No problems in {pluralize(len(loaded), 'file')}: {found}.")


def _problems(error: "ConfigError") -> list[dict[str, object]]:
    """The problems as the API gives them."""
    return [
        {"field": it.field, "file": it.file or None, "line": it.line, "message": it.message}
        for it in error.problems
    ]
