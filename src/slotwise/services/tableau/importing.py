"""Importing Tableau's schedules and tasks."""

from slotwise.config.keys import Documents
from slotwise.config.planning import Change, plan
from slotwise.config.reading import read_file
from slotwise.core.clock import DAY
from slotwise.core.refusals import Conflict
from slotwise.handover.estate import Estate
from slotwise.handover.holdings import Holdings
from slotwise.handover.importing import draw_up
from slotwise.handover.report import Report, Wishes, basis_of
from slotwise.handover.survey import Progress
from slotwise.services import access, definitions
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.tableau import errands
from slotwise.services.tableau.consulting import tableau_environment, tableau_site
from slotwise.store import handover
from slotwise.store.memory import load_cutovers
from slotwise.store.requests import Teach

IMPORT = "import"
_LESSONS_KEEP_S = 90 * DAY


def tableau_environments(backend: Backend, caller: Caller) -> list[str]:
    access.require_admin(caller, "take work over from Tableau")
    environments = backend.pictures.definitions().setup.environments
    return sorted(name for name, each in environments.items() if each.type == "tableau")


def estate_of(backend: Backend, caller: Caller, environment: str, *sites: str) -> Estate:
    access.require_admin(caller, "take work over from Tableau")
    tasks = backend.pictures.definitions().setup.tasks.values()
    known = sorted({task.site for task in tasks if task.environment == environment})
    return Estate(
        tableau_environment(backend, environment),
        [*sites, *known],
        lambda site: tableau_site(backend, caller, environment, site),
    )


def holdings_of(backend: Backend, environment: str) -> Holdings:
    with backend.database.read() as connection:
        cutovers = load_cutovers(connection)
    return Holdings(environment, backend.pictures.definitions().documents, cutovers)


def start_import(
    backend: Backend, caller: Caller, environment: str, wishes: Wishes
) -> errands.ErrandView:
    estate, database = estate_of(backend, caller, environment, *wishes.sites), backend.database

    def work(progress: Progress) -> Report:
        holdings = holdings_of(backend, environment)
        report, durations = draw_up(estate, holdings, wishes, database.now, progress)
        with database.write() as transaction:
            handover.keep_lessons(transaction, durations, database.now())
        teach(backend, caller)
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
    teach(backend, caller)
    return changes


def teach(backend: Backend, caller: Caller) -> None:
    """Seeds the estimates of the imported tasks that have been applied by now."""
    database, tasks = backend.database, backend.pictures.definitions().setup.tasks
    with database.read() as connection:
        durations = [each for each in handover.kept_lessons(connection) if each[0] in tasks]
    if durations:
        backend.ask(caller, Teach(durations), ())
        with database.write() as transaction:
            names = {name for name, _, _ in durations}
            handover.forget_lessons(transaction, names, database.now() - _LESSONS_KEEP_S)
