"""Importing Tableau's schedules and tasks."""

from functools import partial
from typing import NamedTuple

from slotwise.config.errors import ConfigError
from slotwise.config.file.reader import read_file
from slotwise.config.imported import keys_by_tableau_id
from slotwise.config.keys import Documents
from slotwise.config.planning import Change, plan_edit
from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.refusals import Conflict, Unavailable
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.fired_by import seen_in
from slotwise.handover.import_file import prepare_import
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.names import listed
from slotwise.handover.report import ImportOptions, Report, basis_of
from slotwise.handover.survey import Progress, Survey
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.handover import errands
from slotwise.services.setup import definitions
from slotwise.services.tableau.sites import (
    tableau_environment,
    tableau_environment_names,
    tableau_site,
)
from slotwise.store import import_records, imported_durations, seen_schedules
from slotwise.store.cluster.requests import SeedDurations
from slotwise.store.edit_history import keys_edited_after
from slotwise.store.stored_state import load_cutovers

IMPORT = "import"
_KEEP_UNUSED_S = 90 * DAY  # for the file of an import to be applied


class Review(NamedTuple):
    """What applying an import would change now, or why it would be refused."""

    changes: list[definitions.ChangeView]
    refusal: str | None


def handover_environments(backend: Backend, caller: Caller) -> list[str]:
    access.require_admin(caller, errands.ADMIN_ACTION)
    return tableau_environment_names(backend.setup())


def deployment_of(
    backend: Backend, caller: Caller, environment: str, *sites: str
) -> TableauDeployment:
    access.require_admin(caller, errands.ADMIN_ACTION)
    setup = backend.setup()
    known = sorted({task.site for task in setup.tasks.values() if task.environment == environment})
    return TableauDeployment(
        tableau_environment(backend, environment),
        [*sites, *known],
        lambda site: tableau_site(backend, caller, environment, site),
        all_sites=sorted(setup.sites),
    )


def load_imported_work(backend: Backend, environment: str) -> ImportedWork:
    with backend.snapshots.read() as (connection, stored):
        records, cutovers = import_records.records_in_force(connection), load_cutovers(connection)
    inputs = backend.snapshots.latest().board.input_map
    return ImportedWork(environment, stored.documents, stored.revision, records, cutovers, inputs)


def note_survey(backend: Backend, environment: str, survey: Survey, began_at: Instant) -> None:
    """Keep what a survey saw of the schedules, for the pages."""
    with backend.database.write() as transaction:
        before = seen_schedules.load_seen(transaction.connection, environment)
        seen = seen_in(survey, before, environment, began_at)
        seen_schedules.save_seen(transaction, environment, seen, began_at)


def start_import(
    backend: Backend, caller: Caller, environment: str, options: ImportOptions
) -> errands.ErrandView:
    sites = deployment_of(backend, caller, environment).as_named_here(options.sites)
    options = options.model_copy(update={"sites": sites})
    deployment = deployment_of(backend, caller, environment, *sites)
    database = backend.database

    def work(progress: Progress) -> Report:
        imported_work, began_at = load_imported_work(backend, environment), database.now()
        hosts_of = partial(backend.snapshots.latest().board.source_map.hosts_of_job, environment)
        report, records, durations, survey = prepare_import(
            deployment, imported_work, options, database.now, progress, hosts_of
        )
        with database.write() as transaction:
            import_records.save_records(transaction, records)
            imported_durations.save_imported_durations(transaction, durations, database.now())
        note_survey(backend, environment, survey, began_at)
        seed_estimates(backend, caller)
        return report

    return errands.start(backend, caller, IMPORT, environment, work)


def import_report(backend: Backend, caller: Caller, id: str) -> Report:
    return Report.model_validate(errands.result_of(backend, caller, IMPORT, id))


def apply_import(backend: Backend, caller: Caller, id: str) -> list[definitions.ChangeView]:
    """Apply an import as an edit in the pages, which the next set-up file does not undo."""
    changes = definitions.edit(backend, caller, _planner(backend, caller, id))
    seed_estimates(backend, caller)
    return changes


def review_import(backend: Backend, caller: Caller, id: str) -> Review:
    planner = _planner(backend, caller, id)
    try:
        return Review(definitions.edit(backend, caller, planner, dry_run=True), None)
    except (Conflict, Unavailable) as refusal:
        return Review([], str(refusal))


def _planner(backend: Backend, caller: Caller, id: str) -> definitions.Planner:
    report = import_report(backend, caller, id)
    started_at = errands.get_errand(backend, caller, id).started_at
    documents = read_file(report.file.encode()).documents

    def planner(current: Documents) -> list[Change]:
        # The file names only some of a site's keys, and must not clear the others.
        edits = {
            key: current.get(key, {}) | body if key.section == "site" else body
            for key, body in documents.items()
        }
        if all(current.get(key) == body for key, body in edits.items()):
            raise Conflict("This is applied already." if edits else "There is nothing to apply.")
        # The digest cannot tell that something was applied, and then deleted or put back.
        with backend.database.read() as connection:
            edited = keys_edited_after(connection, started_at) & documents.keys()
        if edited or basis_of(documents, current) != report.basis:
            names = listed(sorted(key.name for key in edited)) or "some of this"
            raise Conflict(f"Edited here since this import began: {names}. Import again.")
        try:
            changes = plan_edit(current, edits)
        except ConfigError as error:
            cause = error.problems[0].cause
            raise Conflict(f"The set-up no longer fits this: {cause}. Import again.") from None
        definitions.refuse_new_work_while_off(backend, caller, changes)
        return changes

    return planner


def forget_unused_records(backend: Backend) -> None:
    used, before = keys_by_tableau_id(backend.documents()), backend.database.now() - _KEEP_UNUSED_S
    with backend.database.write() as transaction:
        import_records.forget_unused_records(transaction, used, before)


def seed_estimates(backend: Backend, caller: Caller) -> None:
    """Start the estimates of newly applied tasks from the durations that their import read."""
    database, tasks = backend.database, backend.setup().tasks
    with database.read() as connection:
        durations = [
            each
            for each in imported_durations.load_imported_durations(connection)
            if each[0] in tasks
        ]
    if durations:
        backend.ask(caller, SeedDurations(durations), ())
        with database.write() as transaction:
            names = {name for name, _, _ in durations}
            imported_durations.delete_imported_durations(
                transaction, names, database.now() - _KEEP_UNUSED_S
            )
