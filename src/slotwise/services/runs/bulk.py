"""Cancels or retries many runs: a preview by names and filters, and then the change by run id.

Both sift their runs by the same rules, so whatever has changed in between is left out.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from slotwise.config.errors import config_error
from slotwise.core import requests
from slotwise.core.board import Board
from slotwise.core.bulk_requests import HAS_ENDED, IS_LIVE, NO_SUCH_RUN
from slotwise.core.model.refusals import Conflict, Refusal, Unavailable
from slotwise.core.model.runs import ResumePoint, Run
from slotwise.core.model.setup import Chain, Setup
from slotwise.core.model.status import (
    ACTIVE,
    ENDED,
    HARMLESS_SKIPS,
    UNSUCCESSFUL,
    WAITING,
    Reason,
    Status,
)
from slotwise.plurals import pluralize
from slotwise.services import access, names
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.runs.actions import audit_event_of, require_may_retry
from slotwise.services.runs.search import Criteria
from slotwise.services.runs.views import RunView, run_views
from slotwise.services.views import View
from slotwise.store.cluster.requests import ForEachRun
from slotwise.store.db.database import Connection
from slotwise.store.runs.search import all_ids, latest_undone_ids
from slotwise.store.runs.storage import get_runs
from slotwise.store.runs.undone import MadeUp, made_up_for

Verb: TypeAlias = Literal["cancel", "retry"]
Causes: TypeAlias = dict[int, str]  # why runs are left out, by id

MAX_RUNS = 20_000
BATCH = 500  # for one commit, so that the leader starts and follows other work in between

_STATUSES: dict[Verb, frozenset[Status]] = {"cancel": WAITING | ACTIVE, "retry": UNSUCCESSFUL}
_NOT_YOURS = "Only its owner or a manager of its site may change it."
_LOST = "It was lost, so its work may have been done. To retry it, filter by the status lost."
_MADE_UP = {
    MadeUp.DONE: "Its work has been done since.",
    MadeUp.LIVE: IS_LIVE,
    MadeUp.RETRIED: "It has been retried.",
}


class LeftOut(View):
    run_id: int
    name: str | None  # None if there is no such run
    cause: str


class Selection(View):
    runs: list[RunView]
    left_out: list[LeftOut]


def verbs_for(backend: Backend, caller: Caller, criteria: Criteria) -> list[Verb]:
    """What the caller could do with runs that match."""
    if criteria.is_empty or not access.may_create_work(caller, criteria.filter.site or ""):
        return []
    statuses = criteria.filter.statuses or Status
    verbs = [verb for verb, fitting in _STATUSES.items() if not fitting.isdisjoint(statuses)]
    return [it for it in verbs if it == "cancel" or not backend.snapshots.latest().board.switch.off]


def preview(backend: Backend, caller: Caller, verb: Verb, criteria: Criteria) -> Selection:
    """Return the runs that `carry_out` would act on, newest first."""
    runs = _matches(backend, caller, verb, criteria)
    causes: Causes = {}
    if verb == "retry" and Status.LOST not in criteria.filter.statuses:
        causes = {run.id: _LOST for run in runs if run.status is Status.LOST}
    causes |= _sift(backend, caller, verb, [run for run in runs if run.id not in causes])
    chosen = [run for run in runs if run.id not in causes]
    return Selection(runs=run_views(backend, caller, chosen), left_out=_left_out(runs, causes))


def carry_out(backend: Backend, caller: Caller, verb: Verb, run_ids: Collection[int]) -> Selection:
    """Act on exactly these runs. Returns the cancelled runs, or the new ones."""
    _require_few(run_ids)
    with backend.database.read() as connection:
        runs = _visible(connection, caller, run_ids)
    causes = dict.fromkeys(set(run_ids) - {run.id for run in runs}, NO_SUCH_RUN)
    causes |= _sift(backend, caller, verb, runs)
    chosen = [run for run in runs if run.id not in causes]
    chosen.sort(key=_cancelling_order if verb == "cancel" else lambda run: run.id)
    outcomes = dict(_ask(backend, caller, verb, chosen))
    done = {it for it in outcomes.values() if isinstance(it, int)}
    refused = {run_id: it for run_id, it in outcomes.items() if isinstance(it, str)}
    if verb == "cancel":  # a step may have ended with its chain before its own turn comes
        done |= {run.id for run in chosen if run.parent_id in done}
    causes |= {run_id: cause for run_id, cause in refused.items() if run_id not in done}
    with backend.database.read() as connection:
        acted_on = get_runs(connection, sorted(done))
    return Selection(runs=run_views(backend, caller, acted_on), left_out=_left_out(runs, causes))


def _matches(backend: Backend, caller: Caller, verb: Verb, criteria: Criteria) -> list[Run]:
    if criteria.is_empty:
        raise config_error(f"say which runs to {verb}", "Give a name or a filter.")
    wanted = criteria.to_filter(backend, caller)
    names.require_viewable_site(backend.setup(), caller, wanted.site)
    if wanted.environment is not None:
        names.require_environment(backend.setup(), wanted.environment)
    wanted = replace(wanted, statuses=_STATUSES[verb].intersection(wanted.statuses or Status))
    find = all_ids if verb == "cancel" else latest_undone_ids
    with backend.database.read() as connection:
        ids = find(connection, wanted, access.run_visibility(caller))
        _require_few(ids)
        runs = get_runs(connection, ids)
        if verb == "retry" and not criteria.names_work:
            runs = _with_their_chains(connection, caller, runs)
    _require_few(runs)
    return runs


def _with_their_chains(connection: Connection, caller: Caller, runs: list[Run]) -> list[Run]:
    """Add the chain runs that these steps stopped, which a filter such as a source passes over."""
    parents = _visible(connection, caller, {run.parent_id for run in runs if run.parent_id})
    stopped = (run for run in parents if run.status in (Status.FAILED, Status.CANCELLED))
    latest = {run.name: run for run in sorted([*runs, *stopped], key=lambda run: run.id)}
    return sorted(latest.values(), key=lambda run: -run.id)


def _visible(connection: Connection, caller: Caller, run_ids: Collection[int]) -> list[Run]:
    runs = get_runs(connection, sorted(set(run_ids), reverse=True))
    return [run for run in runs if access.sees(caller, run)]


def _require_few(runs: Collection[object]) -> None:
    if len(runs) > MAX_RUNS:
        cause = f"{len(runs):,} runs match, and at most {MAX_RUNS:,} can be changed at once"
        raise config_error(cause, "Narrow the filter, to one site or a shorter time.")


def _sift(backend: Backend, caller: Caller, verb: Verb, runs: Sequence[Run]) -> Causes:
    """Return the runs to leave out. They come newest first."""
    if verb == "retry":
        return _not_to_retry(backend, caller, runs)
    causes = {run.id: HAS_ENDED for run in runs if run.status in ENDED}
    return causes | {run.id: _NOT_YOURS for run in runs if not access.may_change(caller, run)}


def _not_to_retry(backend: Backend, caller: Caller, runs: Sequence[Run]) -> Causes:
    setup, board = backend.setup(), backend.snapshots.latest().board
    if board.switch.off:
        raise Unavailable(requests.SWITCHED_OFF)
    with backend.database.read() as connection:
        ids = {it for run in runs for it in (run.id, run.parent_id) if it is not None}
        made_up = made_up_for(connection, ids)
    causes: Causes = {}
    taken: dict[str, str] = {}  # by name: why no other run of it is needed
    for run in sorted(runs, key=lambda run: run.progress is None):  # chains take their steps
        try:
            _require_undone(setup, board, caller, run, made_up)
            if run.name in taken:
                raise Conflict(taken[run.name])
            work, resume = requests.require_retryable(board, run)
            if not work.enabled:
                raise Conflict("It is disabled.")
            if run.reason is Reason.UPSTREAM_FAILED:
                raise Conflict("An earlier step did not succeed. Retry its chain.")
        except Refusal as refusal:
            causes[run.id] = _NOT_YOURS if isinstance(refusal, Forbidden) else str(refusal)
            continue
        taken[run.name] = "A later run of the same work is retried."
        if isinstance(work, Chain):
            taken |= dict.fromkeys(_tasks_from(work, resume), "It runs with its chain.")
    return causes


def _require_undone(
    setup: Setup, board: Board, caller: Caller, run: Run, made_up: dict[int, MadeUp]
) -> None:
    require_may_retry(setup, caller, run)
    if run.ad_hoc and not access.may_manage(caller, run.site):  # Tableau is asked about each
        raise Conflict("It is of content with no task. Retry it by itself.")
    if run.status in ENDED and (run.status not in UNSUCCESSFUL or run.reason in HARMLESS_SKIPS):
        raise Conflict("It left nothing undone.")
    if board.is_orphan(run):
        raise Conflict("Its task or chain has been deleted.")
    if run.id in made_up:
        raise Conflict(_MADE_UP[made_up[run.id]])
    if run.parent_id in made_up:
        raise Conflict("Its chain is under way, or has run again since.")


def _tasks_from(chain: Chain, resume: ResumePoint | None) -> set[str]:
    resume = resume or ResumePoint()
    first, *later = chain.steps[resume.step :]
    return set(first.tasks).difference(resume.done).union(*(step.tasks for step in later))


def _cancelling_order(run: Run) -> tuple[bool, bool, int]:
    """An order in which cancelling one run starts no other that is about to be cancelled.

    A chain would go on when its step ends, and a freed slot or turn would go to a waiting run.
    """
    return run.progress is None, run.status in ACTIVE, -run.id


def _ask(
    backend: Backend, caller: Caller, verb: Verb, runs: Sequence[Run]
) -> Iterator[tuple[int, int | str]]:
    """Yield each run's id with the leader's reply for it."""
    for at in range(0, len(runs), BATCH):
        batch = runs[at : at + BATCH]
        request = ForEachRun(verb, tuple(run.id for run in batch))
        try:
            reply = backend.ask(caller, request, (audit_event_of(caller, verb, it) for it in batch))
        except Unavailable as error:
            if not at:
                raise
            first = f"The first {pluralize(at, 'run')} of {len(runs):,} were dealt with."
            raise Unavailable(f"{first} For the rest: {error}") from error
        yield from zip(request.run_ids, reply, strict=True)


def _left_out(runs: Sequence[Run], causes: Causes) -> list[LeftOut]:
    name_of = {run.id: run.name for run in runs}
    return [
        LeftOut(run_id=run_id, name=name_of.get(run_id), cause=cause)
        for run_id, cause in sorted(causes.items(), reverse=True)
    ]
