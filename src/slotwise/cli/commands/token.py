"""Commands for API clients."""

import time
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.options import AsJson, parse_time, path_segment
from slotwise.cli.tables import TableColumn, print_json, print_listing
from slotwise.cli.text import format_timestamp, say, warn

commands = typer.Typer()
token = typer.Typer(help="API clients and their tokens.", no_args_is_help=True)
commands.add_typer(token, name="token", rich_help_panel="Access")


class _Role(StrEnum):
    """Unlike a user, a client may be a caller."""

    ADMIN = "admin"
    MANAGER = "manager"
    VIEWER = "viewer"
    MEMBER = "member"
    CALLER = "caller"


def _expiry(typed: str) -> str:
    from slotwise.config.errors import ConfigError
    from slotwise.config.fields.times import duration_s

    if "-" in typed:
        return parse_time(typed).isoformat()
    try:
        return datetime.fromtimestamp(time.time() + duration_s(typed), UTC).isoformat()
    except ConfigError as error:
        raise typer.BadParameter(str(error)) from None


def _expires(row: Json) -> str:
    return ("expired " if row["expired"] else "") + (format_timestamp(row["expires_at"]) or "never")


def _sites(row: Json) -> str:
    return "all" if row["role"] == _Role.ADMIN else ", ".join(row["sites"])


_COLUMNS = (
    TableColumn("Name", "name", wraps=True),
    TableColumn("Role", "role"),
    TableColumn("Sites", _sites, wraps=True),
    TableColumn("Sources", lambda row: ", ".join(row["sources"]), wraps=True),
    TableColumn("Expires (UTC)", _expires),
)
_Name = Annotated[str, typer.Argument(metavar="NAME", help="The client's name in the audit log.")]


@token.command()
def create(
    name: _Name,
    role: Annotated[_Role, typer.Option(case_sensitive=False, help="What it may do.")],
    site: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Where; repeat it for several sites.")
    ] = None,
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Whose loads a caller may report; repeat it for several."
        ),
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option(parser=_expiry, metavar="WHEN", help="How soon (90d), or a time in UTC."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make an API client, and print its token, this once."""
    scope = {"sites": site or [], "sources": source or []}
    made = ApiClient().post("/clients", name=name, role=role, expires_at=expires, **scope)
    if as_json:
        print_json(made)
    else:
        say(made["token"])
        warn(f"This is the token of {made['name']}. Keep it now: it cannot be shown again.")


@token.command("list")
def list_clients(as_json: AsJson = False) -> None:
    """List the API clients."""
    print_listing(
        ApiClient().get("/clients"), _COLUMNS, as_json=as_json, if_empty="No API clients."
    )


@token.command()
def revoke(name: _Name) -> None:
    """Remove an API client. Its token stops working at once."""
    row = ApiClient().delete(f"/clients/{path_segment(name)}")
    say(f"Revoked {row['name']}.")
