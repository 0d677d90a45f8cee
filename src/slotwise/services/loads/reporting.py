"""Takes a report of loads, from the command line, the API or OpenLineage."""

from collections.abc import Iterable
from dataclasses import dataclass

from slotwise.core.model.loads import Report
from slotwise.core.model.tables import source_of
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.store.cluster.requests import ReportLoads


@dataclass(frozen=True, slots=True)
class Receipt:
    received: int
    new: int | None  # None if the report is stored, but the leader has not read it yet


def require_may_report(backend: Backend, caller: Caller, sources: Iterable[str]) -> None:
    access.require_admin(caller, "report loads")


def report(backend: Backend, caller: Caller, given: Report) -> Receipt:
    require_may_report(backend, caller, {source_of(it.table) for it in given.loads})
    return Receipt(len(given.loads), backend.ask(caller, ReportLoads(given), ()))
