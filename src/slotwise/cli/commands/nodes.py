"""The command that lists the nodes."""

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.options import AsJson
from slotwise.cli.tables import TableColumn, print_listing
from slotwise.cli.text import format_short_timestamp, format_timestamp, one_line, warn

commands = typer.Typer()

_COLUMNS = (
    TableColumn("Name", "name", wraps=True),
    TableColumn("State", lambda it: it["state"] + (", preferred" if it["preferred"] else "")),
    TableColumn("Address", "address", wraps=True),
    TableColumn("Version", "version", from_width=100),
    TableColumn(
        "Started (UTC)", lambda node: format_short_timestamp(node["started_at"]), from_width=120
    ),
    TableColumn("Last seen (UTC)", lambda node: format_short_timestamp(node["last_seen_at"])),
)


@commands.command(rich_help_panel="Look")
def nodes(as_json: AsJson = False) -> None:
    """List the leader, the standbys, and nodes that have lately gone."""
    rows = ApiClient().get("/nodes")
    print_listing(rows, _COLUMNS, as_json=as_json, if_empty="No nodes.")
    if not as_json:
        _remark_on(rows)


def _remark_on(rows: list[Json]) -> None:
    for node in rows:
        if node["trouble"]:
            warn(one_line(f"{node['name']}: {node['trouble']}"))
        if at := node["leads_again_at"]:
            warn(
                one_line(
                    f"{node['name']} leads again at {format_timestamp(at)} UTC, "
                    "if it stays healthy."
                )
            )
    if not any(node["leader"] for node in rows):
        warn("No node leads, so nothing starts.")
