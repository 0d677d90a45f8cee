"""Takes a report of loads, from the command line, the API or OpenLineage.

Reports are not in the audit log, since each load's own record says who reported it.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from slotwise.config.errors import quoted, suggestion
from slotwise.core.model.loads import Report
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.tables import source_of
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.loads import limits
from slotwise.store.cluster import inbox
from slotwise.store.cluster.requests import ReportLoads

COUNT_TIMEOUT_S = 2.0


@dataclass(frozen=True, slots=True)
class Receipt:
    received: int
    new: int | None  # None if the report is stored, but the leader has not read it yet
    warning: str | None = None  # says which tables were left out, if any were


def require_may_report(backend: Backend, caller: Caller, sources: Iterable[str]) -> None:
    """Refuse another's source like one that does not exist."""
    access.require_reporter(caller)
    own = sorted(it for it in backend.setup().sources if access.may_report_on(caller, it))
    if unknown := set(sources).difference(own):
        name = min(unknown)
        whose = "" if access.sees_everything(caller) else " whose loads you may report"
        hint = suggestion(name, own) if own else "Add it to the set-up, under `sources`."
        raise NotFound(f"There is no source {quoted(name)}{whose}. {hint}".rstrip())


def report(backend: Backend, caller: Caller, given: Report) -> Receipt:
    """Store a report for the leader, whether or not there is one just now."""
    access.require_reporter(caller)
    checked = limits.checked(given, backend.database.now())
    sources = {source_of(it.table) for it in checked.loads}
    under_views = {source_of(name) for it in checked.loads for name in it.selects_from or ()}
    require_may_report(backend, caller, sources | under_views)
    if not checked.loads:
        return Receipt(0, 0)
    key = _scoped_key(checked, sources)
    loads, warning = limits.with_room(backend, checked.loads)
    posted = inbox.PostedRequest(ReportLoads(replace(checked, loads=loads, key=key)), caller.name)
    timeout_s = COUNT_TIMEOUT_S if backend.leader() else 0.0
    reply = inbox.tell(backend.database, posted, timeout_s)
    return Receipt(len(loads), reply.unwrap() if reply else None, warning)


def _scoped_key(given: Report, sources: set[str]) -> str | None:
    """Return `way/source/key`, so that no key can pass another source's report off as a repeat."""
    if given.key is None:
        return None
    scope = "/".join(sorted(sources))
    if len(sources) > 1:  # no source's name is empty
        scope = f"/{hashlib.sha256(scope.encode()).hexdigest()}"
    prefix = f"{given.way}/{scope}/"
    return prefix + given.key.removeprefix(prefix)
