"""An import: the file of what is new or has changed, with its notes and its history of jobs."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from slotwise.config.errors import quoted, suggestion
from slotwise.config.keys import Body, Key
from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.refusals import NotFound
from slotwise.handover import times
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.history import DurationSample, HistoryCollector, HostsOfJob
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.importer import Choices, Importer
from slotwise.handover.merging import describe_conflicts
from slotwise.handover.reconciler import Reconciler
from slotwise.handover.report import (
    ImportOptions,
    Level,
    Note,
    Report,
    basis_of,
    count_added,
    file_text,
)
from slotwise.handover.survey import Progress, Survey, is_shared, survey_tableau
from slotwise.handover.unused_rules import carry_over_rules, spare_tasks
from slotwise.store.import_records import ImportRecord
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.listing import list_active_sites
from slotwise.tableau.scheduled_work import TableauTask
from slotwise.tableau.versions import VERSION_REQUEST

_HOW_TO_SETTLE = "Settle it with `slotwise tableau sync --keep` or `--take`, or by an edit here."


class PreparedImport(NamedTuple):
    report: Report
    records: list[ImportRecord]
    durations: list[DurationSample]
    survey: Survey


def prepare_import(
    deployment: TableauDeployment,
    imported_work: ImportedWork,
    options: ImportOptions,
    clock: Callable[[], Instant],
    progress: Progress,
    hosts_of: HostsOfJob = lambda _site, _job: (),
) -> PreparedImport:
    _check_sites(deployment, options.sites)
    survey = survey_tableau(deployment, progress, options.sites)
    reconciler = Reconciler(imported_work, clock())
    choices = Choices(None, options.timezone, options.flow_mode, options.modes)
    importer = Importer(survey, imported_work, reconciler, choices)
    ids = importer.read_schedules(deployment, progress)
    times.check_zone([survey.schedules[id] for id in ids], options.timezone)
    importer.add_all(ids, clock(), progress)

    stored, documents = imported_work.documents, reconciler.documents
    history = HistoryCollector(clock() - options.history_days * DAY, len(survey.catalogs))
    for number, (site, catalog) in enumerate(survey.catalogs.items(), 1):
        if options.history_days:
            progress(f"Reading the jobs of site {number:,} of {len(survey.catalogs):,}")
            placed = _placed_tasks(survey, site, importer)
            tasks = [(task, key, documents.get(key) or stored[key]) for task, key in placed]
            history.read(site, catalog, tasks)

    # With no schedule that another site could share, it does not matter which others there are.
    ids = [*survey.schedules, *imported_work.by_schedule]
    is_site_enough = ids and not any(map(is_shared, ids))
    unseen = [gap.message for gap in survey.gaps if gap.site or not is_site_enough] + history.errors
    notes = [Note(level=Level.UNSEEN, about="", text=text) for text in unseen] + importer.notes
    for key, conflicts in reconciler.conflicts.items():
        text = f"The two sides differ: {describe_conflicts(conflicts)}. {_HOW_TO_SETTLE}"
        notes.append(Note(level=Level.KEPT, about=key.name, text=text))
    starts_firing = _starts_firing(imported_work, documents)
    sites, rule_notes = carry_over_rules(survey, imported_work, documents)
    notes += rule_notes
    documents.update(spare_tasks(imported_work, documents | sites, clock()))
    documents = documents | sites
    report = Report(
        file=file_text(imported_work.environment, documents, notes, len(starts_firing)),
        basis=basis_of(documents, stored),
        added=count_added(documents, stored),
        changed=sum(key in stored for key in documents),
        unchanged=len(set(importer.placed.values()) - documents.keys()),
        starts_firing=starts_firing,
        notes=sorted(notes, key=lambda note: list(Level).index(note.level)),
        firings=importer.schedules.firings,
        history=history.as_csv(hosts_of),
        jobs=history.count,
    )
    return PreparedImport(report, reconciler.records(), history.durations(), survey)


def _check_sites(deployment: TableauDeployment, names: Sequence[str]) -> None:
    """Refuse a named site that cannot be entered. Importing nothing from it is no success."""
    for name in names:
        try:
            deployment.site(name).call(VERSION_REQUEST)
        except TableauRefused as error:
            try:
                known = [url or "default" for url in list_active_sites(deployment.home)]
            except TableauRefused:
                known = []
            hint = suggestion(name, known) if name not in known else ""
            raise NotFound(
                f"The site {quoted(name)} cannot be read. {error} {hint}".strip()
            ) from None


def _placed_tasks(
    survey: Survey, site: str, importer: Importer
) -> Iterator[tuple[TableauTask, Key]]:
    for each in (each for entry in survey.entries[site] for each in (entry, *entry.steps)):
        key = importer.placed.get(each.work.id)
        if isinstance(each.work, TableauTask) and key and key.site == site:
            yield each.work, key


def _starts_firing(before: ImportedWork, documents: dict[Key, Body]) -> list[str]:
    """The work that fires in Slotwise as soon as these are applied, and does not now."""
    after = before.with_edits(documents)
    firing = [{key for id in it.cut_over for key in it.firing(id)} for it in (before, after)]
    return sorted(key.name for key in firing[1] - firing[0])
