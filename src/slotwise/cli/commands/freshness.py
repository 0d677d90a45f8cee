"""The command that says whether content is up to date."""

from collections import Counter
from typing import Annotated

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.exits import ExitCode
from slotwise.cli.options import AsJson, Site, Timeout
from slotwise.cli.tables import TableColumn, print_listing
from slotwise.cli.text import format_short_timestamp, one_line, say
from slotwise.cli.waiting import ask_until, deadline_in

commands = typer.Typer()

_PAGE = 100_000


def _kind(answer: Json) -> str:
    return "data source" if answer["kind"] == "datasource" else str(answer["kind"])


_COLUMNS = (
    TableColumn("State", "state", is_state=True),
    TableColumn("Name", "name", wraps=True),
    TableColumn("Kind", _kind, from_width=100),
    TableColumn("Environment", "environment", from_width=160),
    TableColumn("Data as of", lambda it: format_short_timestamp(it["data_as_of"]), from_width=130),
    TableColumn("Why", "explanation", wraps=True),
)


@commands.command(rich_help_panel="Look")
def fresh(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME|CONTENT|URL",
            help="site/task, site/Project/Name, or an address from the browser. By default, all.",
        ),
    ] = None,
    site: Site = None,
    state: Annotated[
        str | None, typer.Option(help="List only failing, behind, unknown or fresh.")
    ] = None,
    search: Annotated[str | None, typer.Option(help="Words in the name; * and ? match.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until all of it is fresh.")] = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Say whether content is up to date, and if not, why. Exits 0 only if all of it is."""
    wait = wait or timeout is not None
    if names and (state or search):
        raise typer.BadParameter("Give either names, or --state and --search.")
    if wait and state:
        raise typer.BadParameter("--wait does not go with --state, whose list would change.")
    client = ApiClient()
    query = {"site": site, "state": state, "search": search}

    def ask() -> list[Json]:
        return client.get("/freshness", name=names, **query) if names else _list(client, query)

    answers = ask_until(ask, _has_nothing_stale, deadline_in(timeout)) if wait else ask()
    if names and not as_json:
        _say_each(answers)
    else:
        print_listing(answers, _COLUMNS, as_json=as_json, if_empty="There is nothing to list.")
    if not answers:
        raise typer.Exit(ExitCode.FAILED)
    if not _has_nothing_stale(answers):
        raise typer.Exit(ExitCode.TIMED_OUT if wait else ExitCode.FAILED)


def _list(client: ApiClient, query: Json) -> list[Json]:
    answers: list[Json] = []
    while True:
        page = client.get("/freshness", **query, offset=len(answers), limit=_PAGE)
        answers += page
        if len(page) < _PAGE:
            return answers


def _has_nothing_stale(answers: list[Json]) -> bool:
    return all(it["state"] == "fresh" for it in answers)


def _say_each(answers: list[Json]) -> None:
    names = Counter(it["name"] for it in answers)
    for it in answers:
        is_shared = names[it["name"]] > 1 and it["environment"]
        which = f" ({_kind(it)} on {it['environment']})" if is_shared else ""
        say(one_line(f"{it['name']}{which}: {it['explanation']}"))
