"""Commands that show a task's inputs, and a source's tables."""

from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.options import AsJson
from slotwise.cli.tables import TableColumn, print_json, print_listing, print_table
from slotwise.cli.text import format_short_timestamp, one_line, say

commands = typer.Typer()

_PAGE = 10_000
_WORDS = {"under_way": "under way", "unreported": "never reported", "served": "in the last run"}


def _listed(names: list[str], total: int) -> str:
    more = [f"{total - len(names):,} more"] if total > len(names) else []
    return ", ".join([*names, *more])


def _state(row: Json) -> str:
    if row["state"] == "unreported" and row.get("kind", "table") != "table":
        return "no result yet"
    word = str(_WORDS.get(row["state"], row["state"]))
    return f"{word} since {format_short_timestamp(row['since'])}" if row["since"] else word


def _notes(row: Json) -> str:
    notes = {
        "Any of these counts": _listed(row["matches"], row["match_count"])
        if row.get("matches")
        else "",
        "Failed tests": ", ".join(row["failed_tests"]),
        "Nearest reported": ", ".join(row["nearest"]),
    }
    return " ".join(f"{label}: {text}." for label, text in notes.items() if text)


def _readers(table: Json) -> str:
    return _listed([it["name"] for it in table["readers"]], table["reader_count"])


_STATE = TableColumn("State", _state, is_state=True, wraps=True)
_LOADED = TableColumn("Loaded (UTC)", lambda row: format_short_timestamp(row["loaded_at"]))
_NOTES = TableColumn("Notes", _notes, wraps=True)
_INPUT_COLUMNS = (
    TableColumn("Input", lambda it: it["name"] or "(work that you may not see)", wraps=True),
    TableColumn("From", "origin"),
    _STATE,
    _LOADED,
    _NOTES,
)
_TABLE_COLUMNS = (
    TableColumn("Table", "name", wraps=True),
    _STATE,
    _LOADED,
    TableColumn("Read by", _readers, wraps=True),
    _NOTES,
)


@commands.command(rich_help_panel="Look")
def inputs(
    name: Annotated[str, typer.Argument(help="A task or a chain, as site/name.")],
    as_json: AsJson = False,
) -> None:
    """Show what decides when a task runs, its inputs, and what happens next."""
    loads = ApiClient().get("/task-state", name=name)["loads"]
    if as_json:
        print_json(loads)
        return
    lines = [loads["rule"], loads["next"], *loads["gaps"]]
    if loads["schedule_decides"]:
        lines.append("So the schedule alone decides for now.")
    if loads["watches"]:
        lines.append(f"It watches {loads['watches']}.")
    if loads["writes"]:
        lines.append(f"It writes {_listed(loads['writes'][:20], loads['write_count'])}.")
    elif loads["writes_dbt"]:
        lines.append("It writes the tables in its dbt results, and none have been read yet.")
    for line in filter(None, lines):
        say(one_line(line))
    if loads["inputs"]:
        print()
        print_table(loads["inputs"], _INPUT_COLUMNS)


@commands.command(rich_help_panel="Look")
def tables(
    source: Annotated[str, typer.Argument(help="A source's name.")],
    search: Annotated[str | None, typer.Option(help="Words in the name; * and ? match.")] = None,
    state: Annotated[
        str | None, typer.Option(help="failed, under_way, unreported or loaded.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a source's tables, with their latest loads and their readers."""
    client, query = ApiClient(), {"name": source, "search": search, "state": state, "limit": _PAGE}
    page = client.get("/source-tables", **query)
    rows = page["tables"]
    while page["next_after"]:
        page = client.get("/source-tables", **query, after=page["next_after"])
        rows += page["tables"]
    print_listing(rows, _TABLE_COLUMNS, as_json=as_json, if_empty="No tables.")
