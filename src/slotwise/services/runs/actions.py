"""Starting, cancelling and retrying runs, and catching up on those that an outage skipped."""

from collections.abc import Collection, Sequence

from slotwise.config.errors import config_error
from slotwise.core.model.clock import Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Setup
from slotwise.core.model.status import Trigger
from slotwise.core.requests import watch_only_refusal
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.runs import ad_hoc
from slotwise.services.runs.history import get_run_views, get_visible_run
from slotwise.services.runs.views import RunView, run_views
from slotwise.store.audit import AuditEvent
from slotwise.store.cluster.requests import Cancel, Retry, Start
from slotwise.store.runs.undone import skipped_by_outages

# A key is indexed with the run's site, name and actor, and PostgreSQL's entries hold 2,704 bytes.
_MAX_KEYED_BYTES = 2600


def run_now(backend: Backend, caller: Caller, patterns: Sequence[str]) -> list[RunView]:
    return _start(backend, caller, patterns, "run", Trigger.MANUAL, None)


def trigger(
    backend: Backend, caller: Caller, patterns: Sequence[str], key: str | None
) -> list[RunView]:
    return _start(backend, caller, patterns, "trigger", Trigger.API, key)


def cancel(backend: Backend, caller: Caller, run_id: int, *, release: bool) -> RunView:
    run = _visible_run(backend, caller, run_id)
    access.require_change(caller, run, "cancel")
    if release:
        require_may_release(caller)
    audit_event = audit_event_of(caller, "release" if release else "cancel", run)
    backend.ask(caller, Cancel(run_id, release), [audit_event])
    return get_run_views(backend, caller, [run_id])[0]


def retry(backend: Backend, caller: Caller, run_id: int) -> RunView:
    run = _visible_run(backend, caller, run_id)
    require_may_retry(backend.setup(), caller, run)
    if run.ad_hoc and not access.may_manage(caller, run.site):
        ad_hoc.find_task_content(backend, caller, run.ad_hoc)
    return _run_again(backend, caller, [run], Trigger.MANUAL)[0]


def require_may_release(caller: Caller) -> None:
    access.require_admin(caller, "release a slot whose job may still be running")


def require_may_retry(setup: Setup, caller: Caller, run: Run) -> None:
    access.require_change(caller, run, "retry")
    if work := setup.find(run.name):  # it may have a new owner since that run
        access.require_change(caller, work, "retry")


def preview_catch_up(
    backend: Backend,
    caller: Caller,
    since: Instant | None = None,
    site: str | None = None,
    environment: str | None = None,
) -> list[RunView]:
    """Leaves out watched work, which would have the rest refused too, unless there is no other."""
    setup = backend.setup()
    names.require_filters(setup, caller, site, environment)
    skipped = _runs_to_catch_up(backend, caller, since, environment)
    runs, watched = [], None
    for run in (run for run in skipped if site in (None, run.site)):
        if (work := setup.find(run.name)) and (name := setup.watched(work)):
            watched = name
        else:
            runs.append(run)
    if watched and not runs:
        raise watch_only_refusal(watched)
    return run_views(backend, caller, runs)


def catch_up(backend: Backend, caller: Caller, run_ids: Collection[int]) -> list[RunView]:
    """Start the previewed runs again, except those whose work has been done meanwhile."""
    chosen = set(run_ids)
    runs = [run for run in _runs_to_catch_up(backend, caller, None, None) if run.id in chosen]
    for run in runs:
        access.require_change(caller, run, "catch up")
    return _run_again(backend, caller, runs, Trigger.CATCH_UP) if runs else []


def _run_again(
    backend: Backend, caller: Caller, runs: Sequence[Run], trigger: Trigger
) -> list[RunView]:
    """Start the runs again. The caller's right to change them must already have been checked."""
    action = "catch_up" if trigger is Trigger.CATCH_UP else "retry"
    request = Retry(tuple(run.id for run in runs), trigger)
    audit_events = (audit_event_of(caller, action, run) for run in runs)
    return get_run_views(backend, caller, backend.ask(caller, request, audit_events))


def _start(
    backend: Backend,
    caller: Caller,
    patterns: Sequence[str],
    verb: str,
    trigger: Trigger,
    key: str | None,
) -> list[RunView]:
    wanted = names.expand_to_run(backend.setup(), caller, patterns)
    require = access.require_trigger if trigger is Trigger.API else access.require_change
    for work in wanted:
        require(caller, work, verb)
        if key and len(f"{work.site}{work.name}{caller.name}{key}".encode()) > _MAX_KEYED_BYTES:
            cause = "the key and the names of the task and the caller are too long together"
            raise config_error(cause, "Use a shorter key.", at=("key",))
    request = Start(tuple(work.name for work in wanted), trigger, key)
    detail = f"key {key}" if key else ""
    audit_events = (AuditEvent(caller.name, verb, work.name, work.site, detail) for work in wanted)
    return get_run_views(backend, caller, backend.ask(caller, request, audit_events))


def _visible_run(backend: Backend, caller: Caller, run_id: int) -> Run:
    with backend.database.read() as connection:
        return get_visible_run(connection, caller, run_id)


def audit_event_of(caller: Caller, action: str, run: Run) -> AuditEvent:
    return AuditEvent(caller.name, action, run.name, run.site, f"run {run.id}")


def _runs_to_catch_up(
    backend: Backend, caller: Caller, since: Instant | None, environment: str | None
) -> list[Run]:
    """Return the runs that outages skipped, except for work that is now deleted or disabled."""
    setup = backend.setup()
    board = backend.snapshots.latest().board
    with backend.database.read() as connection:
        skipped = skipped_by_outages(connection, since)
    return [
        run
        for run in skipped
        if (work := setup.find(run.name))
        and work.enabled
        and not board.is_orphan(run)
        and access.sees(caller, run)
        and access.sees(caller, work)
        and (environment is None or names.runs_in(setup, work, environment))
    ]
