"""Options and arguments that several commands share."""

import time
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from slotwise.cli.exits import CommandError

if TYPE_CHECKING:
    from slotwise.config.keys import Documents


class RoleChoice(StrEnum):
    """Repeats `services.access.Role`, which is too slow to import for every command."""

    ADMIN = "admin"
    MANAGER = "manager"
    VIEWER = "viewer"
    MEMBER = "member"


def path_segment(name: str) -> str:
    """Quote a name for a URL's path. Dots are escaped too, or `..` would name another route."""
    if not name.strip() or "/" in name:
        raise typer.BadParameter('a name is not empty, and holds no "/"')
    return quote(name, safe="", errors="replace").replace(".", "%2E")


def _duration_s(typed: str) -> float:
    from slotwise.config.errors import ConfigError
    from slotwise.config.fields.times import duration_s

    try:
        return duration_s(f"{typed}s" if typed.replace(".", "", 1).isdigit() else typed)
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None


def parse_time(typed: str) -> datetime:
    """Parse an ISO time. One with no zone is taken as UTC."""
    try:
        moment = datetime.fromisoformat(typed.strip().upper())
    except ValueError:
        raise typer.BadParameter("expected a time such as 2027-03-14T05:00Z") from None
    if not 1970 <= moment.year <= 9000:
        raise typer.BadParameter("expected a year from 1970 to 9000")
    return moment.replace(tzinfo=moment.tzinfo or UTC)


def _since(typed: str) -> str:
    from slotwise.config.errors import ConfigError
    from slotwise.config.fields.times import duration_s

    try:
        return datetime.fromtimestamp(max(time.time() - duration_s(typed), 0), UTC).isoformat()
    except ConfigError:
        if "-" not in typed:
            raise typer.BadParameter("expected how long ago, such as 2h or 3d, or a time") from None
        return parse_time(typed).isoformat()


def read_documents(*paths: Path) -> "Documents":
    """Read set-up files and check each of their documents, without a server."""
    from slotwise.cli import setup_files
    from slotwise.config.errors import ConfigError
    from slotwise.config.file.reader import read_files

    try:
        return read_files(setup_files.load(paths)).documents
    except ConfigError as error:
        raise CommandError(str(error)) from None


def file_error(path: Path, error: Exception) -> CommandError:
    return CommandError("\n".join(f"{path}: {line}" for line in str(error).splitlines()))


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Site = Annotated[str | None, typer.Option(metavar="NAME", help="Only this site.")]
Environment = Annotated[str | None, typer.Option(metavar="NAME", help="Only this environment.")]
Since = Annotated[
    str | None,
    typer.Option(parser=_since, metavar="WHEN", help="How long ago (2h, 3d), or a time in UTC."),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Let the files undo edits that were made elsewhere.")
]
SetupFiles = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Set-up files or folders, or - for standard input."),
]
RunId = Annotated[int, typer.Argument(metavar="RUN", min=0, help="The run's number.")]
Names = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="site/task or site/chain; * and ? match.")
]
Wait = Annotated[bool, typer.Option("--wait", help="Exit 0 only once all the work has succeeded.")]
Timeout = Annotated[
    float | None,
    typer.Option(parser=_duration_s, metavar="DURATION", help="Wait at most this long (90s, 2h)."),
]
