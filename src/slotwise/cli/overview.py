"""Commands that show how things stand."""

from typing import Annotated

import typer

from slotwise.cli.client import Client, Json
from slotwise.cli.options import AsJson, Environment, Site
from slotwise.cli.tables import Column, print_listing
from slotwise.cli.text import moment, one_line, short_moment, warn

commands = typer.Typer()

_PAGE = 10_000


def _flags(row: Json, *names: str) -> list[str]:
    return [name for name in names if row[name]] + ([] if row["enabled"] else ["disabled"])


def _environment_state(row: Json) -> str:
    return ", ".join((["down"] if row["down_since"] else []) + _flags(row, "paused")) or "up"


def _running(row: Json) -> str:
    running, limits = row["running"], row["concurrent"]
    return ", ".join(
        f"{kind} {running.get(kind, 0)}" + (f"/{limits[kind]}" if kind in limits else "")
        for kind in sorted({*running, *limits})
    )


def _hours(row: Json) -> str:
    used, limit = row["hours_since_reset"], row["daily_hours"]
    return f"{used:.2f}" if limit is None else f"{used:.2f} of {limit}"


def _runs_out(row: Json) -> str:
    is_spent = row["daily_hours"] is not None and row["hours_since_reset"] >= row["daily_hours"]
    return "used up" if is_spent else moment(row["out_of_hours_at"], "%m-%d %H:%M")


def _bound(row: Json) -> str:
    if not row["queuing"]:
        return f"no queue, up to {row['ceiling']} jobs"
    if row["slots"] and row["bound_detail"]:
        return f"{row['slots']} given, but only {row['bound_detail']}"
    return str(row["bound_detail"] or row["bound"])


_ENVIRONMENT_COLUMNS = (
    Column("Name", "name", wraps=True),
    Column("Type", "type"),
    Column("State", _environment_state, is_state=True),
    Column("Slots", "effective_slots", is_number=True),
    Column("Running", "running", is_number=True),
    Column("Waiting", "waiting", is_number=True),
    Column("Policy", "policy"),
    Column("Bound by", _bound, wraps=True),
)
_USAGE_COLUMNS = (
    Column("Environment", "environment", wraps=True),
    Column("Site", "site", wraps=True),
    Column("Running/limit", _running, wraps=True),
    Column("Waiting", "waiting", is_number=True),
    Column("Hours today", _hours, is_number=True),
    Column("Last 24h", lambda row: f"{row['hours_last_24h']:.2f}", is_number=True),
    Column(
        "Others today",
        lambda row: f"{row['outside_hours_since_reset']:.2f}",
        from_width=110,
        is_number=True,
    ),
    Column("Runs out (UTC)", _runs_out),
    Column("Reset (UTC)", lambda row: moment(row["next_reset_at"], "%m-%d %H:%M"), from_width=100),
)
_TASK_COLUMNS = (
    Column("Name", "name", wraps=True),
    Column("Kind", "kind"),
    Column("Environment", "environment", from_width=100),
    Column("Schedule", "schedule", wraps=True),
    Column("Next (UTC)", lambda row: short_moment(row["next_firing_at"])),
    Column("Last success", lambda row: short_moment(row["succeeded_at"]), from_width=120),
    Column("Owner", "owner", from_width=150),
    Column(
        "State",
        lambda row: ", ".join(_flags(row, "suspended", "stale", "paused")),
        is_state=True,
        wraps=True,
    ),
)


@commands.command(rich_help_panel="Look")
def environments(as_json: AsJson = False) -> None:
    """List the environments, with their slots in force and their queues."""
    client = Client()
    rows = client.get("/environments")
    print_listing(rows, _ENVIRONMENT_COLUMNS, as_json=as_json, if_empty="No environments.")
    if as_json:
        return
    for row in rows:
        if row["down_since"]:
            since = f"{moment(row['down_since'])} UTC"
            warn(one_line(f"{row['name']} has been down since {since}. {row['down_cause'] or ''}"))
    state = client.get("/status")
    if state["switched_off"]:
        warn("Slotwise is switched off, so nothing starts.")
    if state["leader"] is None:
        warn("No node leads, so nothing starts.")


@commands.command(rich_help_panel="Look")
def usage(site: Site = None, environment: Environment = None, as_json: AsJson = False) -> None:
    """Show each site's slots and hours beside its limits."""
    rows = Client().get("/usage", site=site, environment=environment)
    print_listing(rows, _USAGE_COLUMNS, as_json=as_json, if_empty="No site has work yet.")


@commands.command(rich_help_panel="Look")
def tasks(
    name: Annotated[str | None, typer.Argument(help="site/task; * and ? match.")] = None,
    site: Site = None,
    environment: Environment = None,
    stale: Annotated[
        bool, typer.Option("--stale", help="Only those with no success in two firings.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List tasks and chains, with their next firings."""
    client = Client()
    query = {"name": name, "site": site, "environment": environment, "stale": stale, "limit": _PAGE}
    rows = page = client.get("/tasks", **query)
    while len(page) == _PAGE:
        page = client.get("/tasks", **query, after=rows[-1]["name"])
        rows = [*rows, *page]
    print_listing(rows, _TASK_COLUMNS, as_json=as_json, if_empty="No tasks.")
