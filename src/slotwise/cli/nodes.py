"""The command that lists the nodes."""

import typer

from slotwise.cli.client import Client, Json
from slotwise.cli.options import AsJson
from slotwise.cli.tables import Column, print_listing
from slotwise.cli.text import moment, one_line, short_moment, warn

commands = typer.Typer()

_COLUMNS = (
    Column("Name", "name", wraps=True),
    Column("State", lambda it: it["state"] + (", preferred" if it["preferred"] else "")),
    Column("Address", "address", wraps=True),
    Column("Version", "version", from_width=100),
    Column("Started (UTC)", lambda node: short_moment(node["started_at"]), from_width=120),
    Column("Last seen (UTC)", lambda node: short_moment(node["last_seen_at"])),
)


@commands.command(rich_help_panel="Look")
def nodes(as_json: AsJson = False) -> None:
    """List the leader, the standbys, and nodes that have lately gone."""
    rows = Client().get("/nodes")
    print_listing(rows, _COLUMNS, as_json=as_json, if_empty="No nodes.")
    if not as_json:
        _remark_on(rows)


def _remark_on(rows: list[Json]) -> None:
    for node in rows:
        if node["trouble"]:
            warn(one_line(f"{node['name']}: {node['trouble']}"))
        if at := node["leads_again_at"]:
            warn(one_line(f"{node['name']} leads again at {moment(at)} UTC, if it stays healthy."))
    if not any(node["leader"] for node in rows):
        warn("No node leads, so nothing starts.")
