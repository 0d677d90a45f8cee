"""The `tableau` group of commands."""

import shutil
import textwrap

import typer

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.commands.handover.compare import compare
from slotwise.cli.commands.handover.cutover import cutover
from slotwise.cli.commands.handover.importing import import_
from slotwise.cli.commands.handover.rollback import rollback
from slotwise.cli.commands.handover.sync import sync
from slotwise.cli.commands.handover.verify import verify
from slotwise.cli.exits import ExitCode
from slotwise.cli.options import AsJson, Environment, Site
from slotwise.cli.tables import print_json
from slotwise.cli.text import one_line, say
from slotwise.plurals import pluralize

group = typer.Typer(no_args_is_help=True, help="Check Tableau, and take over its schedules.")
commands = typer.Typer()
commands.add_typer(group, name="tableau", rich_help_panel="Set up")


@group.command()
def doctor(environment: Environment = None, site: Site = None, as_json: AsJson = False) -> None:
    """Show what works on each Tableau site, what does not, and how to fix it. Changes nothing."""
    reports = ApiClient().get("/tableau/doctor", environment=environment, site=site)
    if as_json:
        print_json(reports)
    else:
        for report in reports:
            say(one_line(f"{report['site']} on {report['environment']}"))
            say("".join(map(_format_finding, report["findings"])))
        verdicts = [finding["verdict"] for report in reports for finding in report["findings"]]
        problems, warnings = (pluralize(verdicts.count(it), it) for it in ("problem", "warning"))
        say(f"{pluralize(len(reports), 'site')}: {problems}, {warnings}.")
    if not all(report["ok"] for report in reports):
        raise typer.Exit(ExitCode.FAILED)


group.command()(verify)
group.command("import")(import_)
group.command()(compare)
group.command()(cutover)
group.command()(sync)
group.command()(rollback)


def _format_finding(finding: Json) -> str:
    head = f"  {finding['verdict']:<9}{finding['check']:<13}"
    text = textwrap.fill(
        one_line(f"{finding['detail']} {finding['mend']}"),
        shutil.get_terminal_size((120, 24)).columns,
        initial_indent=head,
        subsequent_indent=" " * len(head),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return f"{text}\n"
