"""The command that replays a job history."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TextIO

import typer

from slotwise.cli.exits import CommandError
from slotwise.cli.options import AsJson
from slotwise.cli.replay_inputs import (
    named_columns,
    read_encoding,
    read_file,
    read_target,
    read_zone,
)
from slotwise.cli.replay_output import gain_as_json, print_gain, print_policies, print_sources
from slotwise.cli.text import say, warn
from slotwise.core.model.setup import Policy

if TYPE_CHECKING:
    from slotwise.replay.report.study import Progress

commands = typer.Typer()


_PROGRESS_AFTER_S = 0.5  # work that ends sooner shows no progress
_READING = "Reading the files"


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
    loads: Annotated[
        Path | None,
        typer.Option(metavar="LOADS.csv", help="Run the tasks that have `when` on these loads."),
    ] = None,
    policies: Annotated[
        list[Policy] | None,
        typer.Option(
            "--policy",
            case_sensitive=False,
            help="May be repeated. All by default; with --loads, the environment's.",
        ),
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
    from slotwise.replay.history.layouts import FIELDS, LOAD_FIELDS
    from slotwise.replay.history.loads import read_loads
    from slotwise.replay.history.model import ReadOptions
    from slotwise.replay.history.reader import read_history
    from slotwise.replay.history.sites import match_site_names
    from slotwise.replay.history.sources import match_sources
    from slotwise.replay.loads.selection import select
    from slotwise.replay.report.findings import fidelity_finding
    from slotwise.replay.report.load_study import LoadStudy
    from slotwise.replay.report.runs import write_runs, write_runs_on_loads
    from slotwise.replay.report.source_costs import source_costs
    from slotwise.replay.report.study import Study

    if runs and len(set(policies or ())) > 1:
        raise CommandError("--runs writes the runs of one policy. Name only one with --policy.")
    inputs = [it for it in (file, loads, *(config or ())) if it]
    if inputs.count(Path("-")) > 1:
        raise CommandError("Only one file can come from standard input.")
    _check_outputs([it for it in (runs, html) if it], inputs)
    target, home_zone, content_url, setup = read_target(
        slots, config, environment, whole=bool(loads)
    )
    named = named_columns(columns or (), FIELDS + LOAD_FIELDS if loads else FIELDS)
    of_loads = {field: named.pop(field) for field in LOAD_FIELDS if field in named}
    options = ReadOptions(
        columns=named,
        dates=dates,
        decimal=decimal,
        encoding=read_encoding(encoding) if encoding else None,
        zone=read_zone(timezone) if timezone else None,
        environment=target.name if config else None,
    )
    with closing(_ProgressLine()) as line:
        line.show(f"{_READING}…")
        limited = {site: content_url(site) for site in target.limits.sites}
        history = match_site_names(read_file(file, read_history, options), limited)
        history = match_sources(history, setup, target.name, content_url)
        past = loads and read_file(loads, read_loads, replace(options, columns=of_loads))
        progress = line.replay_callback(len(history.jobs))
        study = Study(
            history.jobs,
            target,
            policies or ([target.policy] if past else list(Policy)),
            sources=setup.sources.values(),
            expiry=not no_expiry,
            progress=progress,
        )
        shown = study.replays if as_json else [study.candidate]
        costs = {it.policy: source_costs(study, it) for it in shown}
        fidelity = None if as_json else study.fidelity
        on_loads, gains_json = None, {}
        if past:
            selection = select(
                history, setup, target.name, content_url, {it.table for it in past.loads}
            )
            load_study = LoadStudy(study, past, selection, progress)
            gains = {it.policy: load_study.gain(it) for it in shown}
            gains_json = {policy: gain_as_json(load_study, it) for policy, it in gains.items()}
            on_loads = load_study, gains[study.candidate.policy]
        if runs and on_loads:
            with _writing(runs) as out:
                write_runs_on_loads(out, on_loads[1].runs)
        elif runs:
            free = study.without_rules(study.candidate, study.ruling).outcomes
            with _writing(runs) as out:
                write_runs(out, history, study.candidate.outcomes, free if setup.sources else ())
        if html:
            from slotwise.replay.report.page import render_page

            name = "standard input" if str(file) == "-" else file.name
            page = render_page(study, history, name, options.zone or home_zone, on_loads)
            with _writing(html) as out:
                out.write(page)
    print_policies(study, history, costs, gains_json, as_json=as_json)
    if fidelity:
        say(fidelity_finding(fidelity, target.slots))
    if (study.ruling if past else setup.sources) and not as_json:
        print_sources(study, costs[study.candidate.policy])
    if on_loads:
        print_gain(*on_loads, as_json=as_json)
    if runs:
        warn(f"Wrote the runs under {study.candidate.policy} to {runs}.")
    if html:
        warn(f"Wrote the report to {html}.")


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
