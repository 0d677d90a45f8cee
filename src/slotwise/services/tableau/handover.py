"""The server's part in a cutover or a rollback. The journal, and so the order, is the caller's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slotwise.config.imported import origin
from slotwise.core.clock import Instant
from slotwise.core.refusals import Unavailable
from slotwise.executors.protocol import ExecutorError
from slotwise.handover.preview import Preview, preview
from slotwise.handover.sides import Reading, Schedules
from slotwise.handover.survey import Progress
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.controls import server_state
from slotwise.services.tableau import errands
from slotwise.services.tableau.consulting import tableau_environment
from slotwise.services.tableau.importing import estate_of, holdings_of, tableau_environments, teach
from slotwise.services.views import Time, View
from slotwise.store import audit, handover
from slotwise.store.audit import Deed
from slotwise.store.requests import SetCutOver

PREVIEW = "preview"


class ImportedSchedule(View):
    environment: str
    id: str  # Tableau's
    schedule: str | None  # Slotwise's name for it
    sites: int
    work: int
    cut_over: bool


class DriftView(View):
    environment: str
    detail: str
    found_at: Time


class HandoverView(View):
    environments: list[str]
    schedules: list[ImportedSchedule]
    drift: list[DriftView]


def handover_state(backend: Backend, caller: Caller) -> HandoverView:
    """From the database alone."""
    environments = tableau_environments(backend, caller)
    schedules = [
        ImportedSchedule(
            environment=holdings.environment,
            id=id,
            schedule=holdings.schedule_name(id),
            sites=len({key.site for key in keys}),
            work=len(keys),
            cut_over=holdings.is_cut_over(id),
        )
        for holdings in (holdings_of(backend, name) for name in environments)
        for id, keys in holdings.by_schedule.items()
    ]
    schedules.sort(key=lambda each: (each.environment, each.schedule or "", each.id))
    with backend.database.read() as connection:
        drift = [DriftView.model_validate(it) for it in handover.drift(connection) if it.told]
    return HandoverView(environments=environments, schedules=schedules, drift=drift)


def start_preview(
    backend: Backend, caller: Caller, environment: str, schedules: Sequence[str]
) -> errands.ErrandView:
    estate = estate_of(backend, caller, environment)

    def work(progress: Progress) -> Preview:
        holdings = holdings_of(backend, environment)
        found = preview(estate, holdings, schedules, backend.database.now, progress)
        if not estate.spec.enabled or server_state(backend, caller).switched_off:
            for plan in found.plans:
                plan.blockers.append("Slotwise, or this environment, is switched off.")
        return found

    return errands.start(backend, caller, PREVIEW, environment, work)


def preview_result(backend: Backend, caller: Caller, id: str) -> Preview:
    return Preview.model_validate(errands.result_of(backend, caller, PREVIEW, id))


def read_schedule(backend: Backend, caller: Caller, environment: str, id: str) -> Reading:
    with _schedules(backend, caller, environment) as schedules:
        return schedules.read(id)


def set_schedule_active(
    backend: Backend,
    caller: Caller,
    environment: str,
    id: str,
    active: bool,
    before: Instant | None,
) -> None:
    with _schedules(backend, caller, environment) as schedules:
        action = "resume_in_tableau" if active else "suspend_in_tableau"
        deed = Deed(caller.name, action, _subject(backend, environment, id))
        with backend.database.write() as transaction:
            audit.record(transaction, [deed], backend.database.now())
        schedules.set_active(id, active, before)


def set_cut_over(
    backend: Backend,
    caller: Caller,
    environment: str,
    id: str,
    cut_over: bool,
    after: Instant | None,
) -> Instant:
    access.require_admin(caller, "take work over from Tableau")
    tableau_environment(backend, environment)
    if cut_over:
        teach(backend, caller)
    action = "cut_over" if cut_over else "roll_back"
    deed = Deed(caller.name, action, _subject(backend, environment, id))
    at: Instant = backend.ask(
        caller, SetCutOver((origin(environment, id),), cut_over, after), [deed]
    )
    return at


def _subject(backend: Backend, environment: str, id: str) -> str:
    return holdings_of(backend, environment).schedule_name(id) or id


@contextmanager
def _schedules(backend: Backend, caller: Caller, environment: str) -> Iterator[Schedules]:
    try:
        yield Schedules(estate_of(backend, caller, environment).home, backend.database.now)
    except ExecutorError as error:
        raise Unavailable(str(error)) from None
