"""Importing Tableau's schedules and tasks."""

from slotwise.config.file.reader import read_file
from slotwise.config.imported import keys_by_tableau_id
from slotwise.config.keys import Documents
from slotwise.config.planning import Change, plan
from slotwise.core.model.clock import DAY
from slotwise.core.model.refusals import Conflict
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.importer import prepare_import
from slotwise.handover.report import ImportOptions, Report, basis_of
from slotwise.handover.survey import Progress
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
from slotwise.store import handover, import_records
from slotwise.store.cluster.requests import SeedDurations
from slotwise.store.stored_state import load_cutovers

IMPORT = "import"
_KEEP_UNUSED_S = 90 * DAY  # for the file of an import to be applied


def handover_environments(backend: Backend, caller: Caller) -> list[str]:
    access.require_admin(caller, errands.ADMIN_ACTION)
    return tableau_environment_names(backend.setup())


def deployment_of(
    backend: Backend, caller: Caller, environment: str, *sites: str
) -> TableauDeployment:
    access.require_admin(caller, errands.ADMIN_ACTION)
    tasks = backend.setup().tasks.values()
    known = sorted({task.site for task in tasks if task.environment == environment})
    return TableauDeployment(
        tableau_environment(backend, environment),
        [*sites, *known],
        lambda site: tableau_site(backend, caller, environment, site),
    )


def load_imported_work(backend: Backend, environment: str) -> ImportedWork:
    with backend.snapshots.read() as (connection, stored):
        records, cutovers = import_records.records_in_force(connection), load_cutovers(connection)
    return ImportedWork(environment, stored.documents, stored.revision, records, cutovers)


def start_import(
    backend: Backend, caller: Caller, environment: str, options: ImportOptions
) -> errands.ErrandView:
    deployment = deployment_of(backend, caller, environment, *options.sites)
    database = backend.database

    def work(progress: Progress) -> Report:
        imported_work = load_imported_work(backend, environment)
        report, records, durations = prepare_import(
            deployment, imported_work, options, database.now, progress
        )
        with database.write() as transaction:
            import_records.save_records(transaction, records)
            handover.save_imported_durations(transaction, durations, database.now())
        seed_estimates(backend, caller)
        return report

    return errands.start(backend, caller, IMPORT, environment, work)


def import_report(backend: Backend, caller: Caller, id: str) -> Report:
    return Report.model_validate(errands.result_of(backend, caller, IMPORT, id))


def apply_import(backend: Backend, caller: Caller, id: str) -> list[definitions.ChangeView]:
    report = import_report(backend, caller, id)
    file = read_file(report.file.encode())

    def planner(current: Documents) -> list[Change]:
        if basis_of(file.documents, current) != report.basis:
            raise Conflict("Some of this was applied or edited after it was read. Import again.")
        changes = plan(current, file, prune=False)
        definitions.refuse_new_work_while_off(backend, caller, changes)
        return changes

    changes = definitions.edit(backend, caller, planner)
    seed_estimates(backend, caller)
    return changes


def forget_unused_records(backend: Backend) -> None:
    used, before = keys_by_tableau_id(backend.documents()), backend.database.now() - _KEEP_UNUSED_S
    with backend.database.write() as transaction:
        import_records.forget_unused_records(transaction, used, before)


def seed_estimates(backend: Backend, caller: Caller) -> None:
    """Start the estimates of newly applied tasks from the durations that their import read."""
    database, tasks = backend.database, backend.setup().tasks
    with database.read() as connection:
        durations = [
            each for each in handover.load_imported_durations(connection) if each[0] in tasks
        ]
    if durations:
        backend.ask(caller, SeedDurations(durations), ())
        with database.write() as transaction:
            names = {name for name, _, _ in durations}
            handover.delete_imported_durations(transaction, names, database.now() - _KEEP_UNUSED_S)
