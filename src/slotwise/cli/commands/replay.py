"""The command that replays a job history."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, TextIO
from zoneinfo import ZoneInfo

import typer

from slotwise.cli.exits import CommandError
from slotwise.cli.options import AsJson, read_documents
from slotwise.cli.tables import TableColumn, print_json, print_table
from slotwise.cli.text import say, warn
from slotwise.core.model.clock import format_duration
from slotwise.core.model.setup import Environment, Policy, Setup
from slotwise.plurals import pluralize

if TYPE_CHECKING:
    from slotwise.config.keys import Documents
    from slotwise.replay.history.model import History, ReadOptions
    from slotwise.replay.report.source_costs import SourceCost
    from slotwise.replay.report.study import Progress, Study

commands = typer.Typer()


class _Target(NamedTuple):
    """What to replay on."""

    environment: Environment
    zone: ZoneInfo
    content_url: Callable[[str], str] = str  # of a site
    setup: Setup = Setup()  # only its sources, and the tasks that may use them


_PROGRESS_AFTER_S = 0.5  # work that ends sooner shows no progress
_READING = "Reading the history"
_COLUMNS = (
    TableColumn("Policy", "policy"),
    TableColumn("Mean wait", lambda row: format_duration(row["mean_wait_s"]), is_number=True),
    TableColumn("p95", lambda row: format_duration(row["p95_wait_s"]), is_number=True),
    TableColumn("Longest", lambda row: format_duration(row["longest_wait_s"]), is_number=True),
    TableColumn("Over 12h", lambda row: f"{row['over_12h']:,}", from_width=66, is_number=True),
    TableColumn("Cancelled", lambda row: f"{row['cancelled']:,}", is_number=True),
)
_SOURCE_COLUMNS = (
    TableColumn("Source", "source", wraps=True),
    TableColumn("Rows", "rows", is_number=True),
    TableColumn("Rules", "rules", wraps=True),
    TableColumn("Peak", "peak", is_number=True),
    TableColumn("Own wait", "own_wait", is_number=True),
    TableColumn("Longest", "own_longest", from_width=100, is_number=True),
    TableColumn("Cancelled", "own_cancelled", is_number=True),
    TableColumn("Others' wait", "rest_wait", is_number=True),
    TableColumn("Cancelled", "rest_cancelled", is_number=True),
)


@commands.command(rich_help_panel="Set up")
def replay(
    file: Annotated[
        Path, typer.Argument(metavar="HISTORY", help="CSV, xlsx or JSON; - for standard input.")
    ],
    slots: Annotated[
        int | None, typer.Option(min=1, max=10**6, metavar="N", help="How many jobs run at once.")
    ] = None,
    config: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Set-up files or folders: slots, limits, sources."),
    ] = None,
    environment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which environment of those files.")
    ] = None,
    policies: Annotated[
        list[Policy] | None,
        typer.Option("--policy", case_sensitive=False, help="May be repeated. All by default."),
    ] = None,
    no_expiry: Annotated[
        bool, typer.Option("--no-expiry", help="Cancel no job for waiting too long.")
    ] = False,
    runs: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Write each row's run under --policy, or adaptive."),
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write the whole report as one page.")
    ] = None,
    as_json: AsJson = False,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="FIELD=HEADER",
            help="Such as task=Workbook. May be repeated.",
            rich_help_panel=_READING,
        ),
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(case_sensitive=False, help="Day or month first.", rich_help_panel=_READING),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None,
        typer.Option(case_sensitive=False, help="Its decimal mark.", rich_help_panel=_READING),
    ] = None,
    encoding: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Such as windows-1250. Unicode or Windows-1252 by default.",
            rich_help_panel=_READING,
        ),
    ] = None,
    timezone: Annotated[
        str | None,
        typer.Option(
            metavar="ZONE",
            help="Of the report's hours, and of local times.",
            rich_help_panel=_READING,
        ),
    ] = None,
) -> None:
    """Run a job history through each policy, and compare the waits. Needs no server."""
    from slotwise.replay.history.model import ReadOptions
    from slotwise.replay.history.sites import match_site_names
    from slotwise.replay.history.sources import match_sources
    from slotwise.replay.report.findings import fidelity_finding
    from slotwise.replay.report.runs import write_runs
    from slotwise.replay.report.source_costs import source_costs
    from slotwise.replay.report.study import Study

    if runs and len(set(policies or ())) > 1:
        raise CommandError("--runs writes the runs of one policy. Name only one with --policy.")
    _check_outputs([it for it in (runs, html) if it], [file, *(config or ())])
    target, home_zone, content_url, setup = _environment(slots, config, environment)
    options = ReadOptions(
        columns=_named_columns(columns or ()),
        dates=dates,
        decimal=decimal,
        encoding=_encoding(encoding) if encoding else None,
        zone=_zone(timezone) if timezone else None,
        environment=target.name if config else None,
    )
    with closing(_ProgressLine()) as line:
        line.show(f"{_READING}…")
        limited = {site: content_url(site) for site in target.limits.sites}
        history = match_site_names(_read(file, options), limited)
        history = match_sources(history, setup, target.name, content_url)
        progress = line.replay_callback(len(history.jobs))
        study = Study(
            history.jobs,
            target,
            policies or list(Policy),
            sources=setup.sources.values(),
            expiry=not no_expiry,
            progress=progress,
        )
        shown = study.replays if as_json else [study.candidate]
        costs = {it.policy: source_costs(study, it) for it in shown}
        fidelity = None if as_json else study.fidelity
        if runs:
            free = study.without_rules(study.candidate, study.ruling).outcomes
            with _writing(runs) as out:
                write_runs(out, history, study.candidate.outcomes, free if setup.sources else ())
        if html:
            from slotwise.replay.report.page import render_page

            name = "standard input" if str(file) == "-" else file.name
            page = render_page(study, history, name, options.zone or home_zone)
            with _writing(html) as out:
                out.write(page)
    _print(study, history, costs, as_json=as_json)
    if fidelity:
        say(fidelity_finding(fidelity, target.slots))
    if setup.sources and not as_json:
        _print_sources(study, costs[study.candidate.policy])
    if runs:
        warn(f"Wrote the runs under {study.candidate.policy} to {runs}.")
    if html:
        warn(f"Wrote the report to {html}.")


def _environment(slots: int | None, config: list[Path] | None, name: str | None) -> _Target:
    if config and not slots:
        return _environment_from_file(config, name)
    if not slots or config or name:
        raise CommandError("Give either --slots N, or --config FILE with --environment NAME.")
    plain = Environment("replay", "tableau", slots, ceiling=max(slots, 1000))
    return _Target(plain, ZoneInfo("UTC"))


def _environment_from_file(config: list[Path], name: str | None) -> _Target:
    from slotwise.config.environments.registry import environment_spec
    from slotwise.config.environments.tableau import TableauEnvironment
    from slotwise.config.errors import quoted, suggestion
    from slotwise.config.keys import default_zone

    documents, files = read_documents(*config), " with ".join(map(str, config))
    bodies = {key.name: body for key, body in documents.items() if key.section == "environment"}
    if not bodies:
        raise CommandError(f"{files} defines no environment. Add one, or use --slots N.")
    if name is None:
        if len(bodies) > 1:
            raise CommandError(
                f"Say which environment with --environment. {suggestion('', bodies)}"
            )
        name = next(iter(bodies))
    if name not in bodies:
        raise CommandError(f"{files} has no environment {quoted(name)}. {suggestion(name, bodies)}")
    zone = ZoneInfo(default_zone(documents))
    spec = environment_spec(bodies[name])
    content_url = spec.content_url if isinstance(spec, TableauEnvironment) else str
    return _Target(spec.resolved(name), zone, content_url, _sources_and_tasks(documents))


def _sources_and_tasks(documents: "Documents") -> Setup:
    """The files may be only a part of the set-up, so a task's environment may be missing."""
    from slotwise.config.keys import SETTINGS, Key
    from slotwise.config.resolve import resolve_changed

    sources = [key for key in documents if key.section == "source"]
    settings = documents.get(SETTINGS, {})
    for key in sources:
        if any("timezone" not in it | settings for it in documents[key].get("closed", ())):
            hint = "Add one at the top of the file, such as `timezone: Europe/Berlin`."
            raise CommandError(f"A closure of {key.name} needs a time zone. {hint}")
    tasks = (
        key
        for key, body in documents.items()
        if key.section == "task" and Key("environment", body["environment"]) in documents
    )
    return resolve_changed(documents, Setup(), [*sources, *tasks]) if sources else Setup()


def _zone(typed: str) -> ZoneInfo:
    from slotwise.config.errors import ConfigError
    from slotwise.config.fields.times import zone_name

    try:
        return ZoneInfo(zone_name(typed))
    except ConfigError as error:
        raise CommandError(f"--timezone: {error}") from None


def _encoding(typed: str) -> str:
    from slotwise.config.errors import quoted

    try:
        "site".encode(typed)
    except (LookupError, ValueError):
        hint = "Use a name such as windows-1250, iso-8859-2 or cp932."
        raise CommandError(f"--encoding: there is no encoding {quoted(typed)}. {hint}") from None
    return typed


def _named_columns(typed: Sequence[str]) -> dict[str, str]:
    from slotwise.config.errors import quoted, suggestion
    from slotwise.replay.history.layouts import FIELDS

    named = {}
    for pair in typed:
        field, _, header = (part.strip() for part in pair.partition("="))
        if not header:
            raise CommandError(
                f"--column takes FIELD=HEADER, such as task=Workbook, not {quoted(pair)}."
            )
        if field.lower() not in FIELDS:
            raise CommandError(
                f"--column: there is no field {quoted(field)}. {suggestion(field, FIELDS)}"
            )
        named[field.lower()] = header
    return named


def _read(file: Path, options: "ReadOptions") -> "History":
    from slotwise.replay.history.model import HistoryError
    from slotwise.replay.history.reader import read_history
    from slotwise.replay.history.sheets import MAX_BYTES

    try:
        with nullcontext(sys.stdin.buffer) if str(file) == "-" else file.open("rb") as opened:
            return read_history(opened.read(MAX_BYTES + 1), options)
    except OSError as error:
        raise CommandError(f"{file} cannot be read: {error.strerror}.") from None
    except HistoryError as error:
        raise CommandError(f"{file}: {error}") from None


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Check the output paths first, so that a typo wastes no time and overwrites no input."""
    for count, path in enumerate(outputs):
        try:
            for other in (*inputs, *outputs[:count]):
                linked = path.exists() and other.exists() and path.samefile(other)
                if linked or path.resolve() == other.resolve():
                    raise CommandError(
                        f"Writing {path} would overwrite {other}. Choose another name."
                    )
            if path.is_dir() or not path.parent.is_dir():
                fault = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
                raise CommandError(f"{path} cannot be written: {fault}.")
        except OSError as error:
            raise CommandError(f"{path} cannot be written: {error.strerror}.") from None


@contextmanager
def _writing(path: Path) -> Iterator[TextIO]:
    try:
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            yield file
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from None


class _ProgressLine:
    """One line on a terminal's standard error, written over as the work goes on."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._width = 0

    def show(self, text: str) -> None:
        if sys.stderr.isatty():
            print(f"\r{text:<{self._width}}\r", end="", file=sys.stderr, flush=True)
            self._width = len(text)

    def replay_callback(self, jobs: int) -> "Progress":
        def show_replay(label: str, done: int) -> None:
            if time.monotonic() - self._began > _PROGRESS_AFTER_S:
                self.show(f"Replaying {label}: {done / jobs:.0%}")

        return show_replay

    def close(self) -> None:
        self.show("")


def _print(
    study: "Study", history: "History", costs: dict[Policy, list["SourceCost"]], *, as_json: bool
) -> None:
    from slotwise.replay.report.findings import headline

    rows = [{"policy": it.policy, "slots": it.slots, **asdict(it.waits)} for it in study.replays]
    print_note = warn if as_json else say
    sites = pluralize(len({job.site for job in history.jobs}), "site")
    print_note(f"Read {pluralize(len(history.jobs), 'job')} of {sites}, as {history.source}.")
    if history.left_out:
        print_note(f"Left out {pluralize(history.rows_left_out, 'row')}:")
    for text in (*(f"  {rows}" for rows in history.left_out), *history.notes):
        print_note(text)
    if as_json:
        for row in rows:
            row["rows_left_out"] = history.rows_left_out
            if study.sources:
                row["sources"] = [asdict(cost) for cost in costs[row["policy"]]]
        print_json(rows)
        return
    print()
    print_table(rows, _COLUMNS)
    say(f"\n{headline(study)}")
    if any(it.waits.cancelled for it in study.replays):
        say("Cancelled jobs are not in the waits, so cancelling makes them look shorter.")


def _print_sources(study: "Study", costs: list["SourceCost"]) -> None:
    from slotwise.replay.report.findings import rules_of, sources_finding

    rows = []
    for cost in costs:
        lines = [(rules_of(cost), cost.with_rules)]
        if cost.source in study.ruling:
            lines.insert(0, ("without", cost.without_rules))
        for rules, effect in lines:
            row = {"source": cost.source, "rows": f"{cost.rows:,}", "rules": rules}
            row["peak"] = f"{effect.peak:,}"
            for whose, waits in (("own", effect.own), ("rest", effect.rest)):
                span = format_duration if waits.started else lambda _seconds: "-"
                row[f"{whose}_wait"] = span(waits.mean_wait_s)
                row[f"{whose}_longest"] = span(waits.longest_wait_s)
                row[f"{whose}_cancelled"] = f"{waits.cancelled:,}"
            rows.append(row)
    print()
    print_table(rows, _SOURCE_COLUMNS)
    say(f"\n{sources_finding(study)}")
