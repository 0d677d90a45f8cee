"""Commands that start and stop runs."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.exits import CommandError, ExitCode
from slotwise.cli.options import AsJson, Environment, Names, RunId, Since, Site, Timeout, Wait
from slotwise.cli.tables import TableColumn, print_json, print_listing
from slotwise.cli.text import format_timestamp, say, warn
from slotwise.cli.waiting import deadline_in, describe_run, retry_through_outage, wait_for
from slotwise.plurals import pluralize

commands = typer.Typer()

_TRIGGER_RETRY_S = 60.0
_SKIPPED_COLUMNS = (
    TableColumn("Run", "id", is_number=True),
    TableColumn("Name", "name", wraps=True),
    TableColumn("Due (UTC)", lambda run: format_timestamp(run["due_at"])),
    TableColumn("Firings", "firings", is_number=True),
    TableColumn("Reason", "reason"),
)


def _content_option(help: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, rich_help_panel="Content with no task")


@commands.command(rich_help_panel="Run")
def run(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="site/task or site/chain; * and ? match."),
    ] = None,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
    site: Annotated[str | None, _content_option("The content's site.", metavar="NAME")] = None,
    environment: Annotated[
        str | None, _content_option("Its Tableau, if there are several.", metavar="NAME")
    ] = None,
    datasource: Annotated[str | None, _content_option("Refresh this.", metavar="PATH")] = None,
    workbook: Annotated[str | None, _content_option("Refresh this.", metavar="PATH")] = None,
    flow: Annotated[str | None, _content_option("Run this.", metavar="PATH")] = None,
    incremental: Annotated[bool, _content_option("Add only new rows.", "--incremental")] = False,
    full: Annotated[bool, _content_option("A flow needs this or --incremental.", "--full")] = False,
) -> None:
    """Run now: ahead of all waiting work, and within the limits."""
    paths = {"datasource": datasource, "workbook": workbook, "flow": flow}
    content = {type: path for type, path in paths.items() if path is not None}
    deadline = _deadline(wait, timeout)
    if names and not (content or site or environment or incremental or full):
        client = ApiClient()
        runs = client.post("/runs", names=names)
    elif site and len(content) == 1 and not names:
        mode, client = _mode(incremental, full, is_needed="flow" in content), ApiClient()
        place = {"site": site, "environment": environment}
        runs = [client.post("/content-runs", **place, **content, mode=mode)]
    else:
        raise typer.BadParameter(
            "Give either NAME, or --site with one of --datasource, --workbook and --flow."
        )
    _report(client, runs, deadline, as_json)


@commands.command(rich_help_panel="Run")
def trigger(
    names: Names,
    wait: Wait = False,
    key: Annotated[
        str | None, typer.Option(help="Gives the same run again while it is live or has succeeded.")
    ] = None,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Say that the data is ready: queue at the ordinary priority."""
    client, deadline = ApiClient(), _deadline(wait, timeout)
    request = partial(client.post, "/triggers", names=names, key=key)
    if key and deadline is not None:  # only a key makes it safe to send twice
        runs = retry_through_outage(request, min(deadline, deadline_in(_TRIGGER_RETRY_S)))
    else:
        runs = request()
    _report(client, runs, deadline, as_json)


@commands.command(rich_help_panel="Run")
def retry(
    run_id: RunId, wait: Wait = False, timeout: Timeout = None, as_json: AsJson = False
) -> None:
    """Run an ended run again. A chain goes on from the step that failed."""
    client, deadline = ApiClient(), _deadline(wait, timeout)
    _report(client, [client.post(f"/runs/{run_id}/retry")], deadline, as_json)


@commands.command(rich_help_panel="Run")
def cancel(
    run_id: RunId,
    release: Annotated[
        bool, typer.Option("--release", help="Free its slot though the job may go on (admins).")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Stop a run, with its processes or its remote job."""
    client = ApiClient()
    _report(client, [client.post(f"/runs/{run_id}/cancel", release=release)], None, as_json)


@commands.command("catch-up", rich_help_panel="Run")
def catch_up(
    since: Since = None,
    site: Site = None,
    environment: Environment = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show them.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run them without asking.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
    as_json: AsJson = False,
) -> None:
    """Show what an outage skipped, then run it."""
    client = ApiClient()
    skipped = client.get("/catch-up", since=since, site=site, environment=environment)
    will_run = bool(skipped) and yes and not dry_run
    if not (as_json and will_run):
        nothing = "Nothing that an outage skipped is left to run."
        print_listing(skipped, _SKIPPED_COLUMNS, as_json=as_json, if_empty=nothing)
    if will_run or (skipped and not dry_run and not as_json and _confirm(len(skipped))):
        runs = client.post("/catch-up", run_ids=[each["id"] for each in skipped])
        _report(client, runs, _deadline(wait, timeout), as_json)


def _mode(incremental: bool, full: bool, *, is_needed: bool) -> str | None:
    if incremental and full:
        raise typer.BadParameter("Give --full or --incremental, not both.")
    if is_needed and not (incremental or full):
        raise typer.BadParameter(
            "Add --full or --incremental. A full run of a flow that appends rows adds them twice."
        )
    return "incremental" if incremental else "full" if full else None


def _confirm(count: int) -> bool:
    if not sys.stdin.isatty():
        warn("This was a preview, so nothing was queued. Add --yes to run these.")
        return False
    return typer.confirm(f"Queue {pluralize(count, 'run')}?")


def _deadline(wait: bool, timeout_s: float | None) -> float | None:
    """When to stop waiting, or None not to wait. A timeout implies `--wait`."""
    return deadline_in(timeout_s) if wait or timeout_s is not None else None


def _report(client: ApiClient, runs: Sequence[Json], deadline: float | None, as_json: bool) -> None:
    """Wait for the runs if there is a deadline, print them, and exit with their code."""
    code = ExitCode.SUCCEEDED
    if deadline is not None:
        for each in runs:
            warn(f"Waiting for run {each['id']} of {each['name']}.")
        runs, code = wait_for(client, runs, deadline)
    if as_json:
        print_json(runs)
    else:
        for each in runs:
            say(describe_run(each))
    if code is ExitCode.TIMED_OUT:
        raise CommandError(
            "The wait timed out. The work goes on; `slotwise cancel RUN` stops it.", code
        )
    raise typer.Exit(code)
