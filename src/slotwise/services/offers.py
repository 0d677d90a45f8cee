"""Which buttons and links a page may offer. Each asks the rule that would refuse it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ParamSpec

from slotwise.core import requests
from slotwise.core.board import Board
from slotwise.core.model.refusals import NotFound, Refusal
from slotwise.core.model.status import ACTIVE, ENDED, Status
from slotwise.services import access, names
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.runs import actions, history
from slotwise.services.setup import edit_rules
from slotwise.services.tableau.sites import tableau_environment_names
from slotwise.services.view_filter import ViewFilter
from slotwise.services.visible_sources import visible_sources
from slotwise.store.runs.storage import get_runs

P = ParamSpec("P")


@dataclass(frozen=True, slots=True)
class Offer:
    """Whether an action is open. Someone who has the right to take it is also told why not."""

    is_open: bool
    obstacle: str = ""

    def __bool__(self) -> bool:
        return self.is_open


_CLOSED = Offer(False)


@dataclass(frozen=True, slots=True)
class RunOffers:
    cancel: bool
    release: Offer
    retry: Offer
    is_orphan: bool
    work: bool  # the page of its task or chain
    site: Offer  # the list of its site's runs
    runs: dict[int, Status]  # the related runs whose pages the caller may open
    sources: dict[str, bool]  # those that it uses, and whether the caller may open each


@dataclass(frozen=True, slots=True)
class WorkOffers:
    change: bool
    run: Offer
    tasks: set[str]  # the steps whose pages the caller may open
    sources: dict[str, bool]  # those that it or those steps use, as for a run


@dataclass(frozen=True, slots=True)
class ListOffers:
    create: Offer
    run_content: bool


def for_run(backend: Backend, caller: Caller, shown: history.RunDetail) -> RunOffers:
    setup, board = backend.setup(), backend.snapshots.latest().board
    ids = [(shown.work or shown).id, shown.parent_id, shown.retry_of, *shown.retried_by]
    with backend.database.read() as connection:
        run = history.get_visible_run(connection, caller, shown.id)
        related = get_runs(connection, list(filter(None, ids)))
    # The board may be older than the task, so it is asked only whether the task was replaced.
    work = setup.find(run.name) if run.id >= board.task_state(run.name).first_run_id else None
    is_orphan = work is None and run.ad_hoc is None
    is_stopping = bool(run.status in ACTIVE and run.attempt and run.attempt.stop)
    is_over = (shown.work or shown).status in ENDED

    def retry() -> None:
        actions.require_may_retry(setup, caller, run)
        requests.require_retryable(board, run)

    return RunOffers(
        cancel=run.status not in ENDED and not is_stopping and access.may_change(caller, run),
        release=_ask(actions.require_may_release, caller) if is_stopping else _CLOSED,
        retry=_ask(retry) if is_over and not is_orphan else _CLOSED,
        is_orphan=is_orphan,
        work=work is not None and access.sees(caller, work),
        site=_ask(names.require_viewable_site, setup, caller, run.site),
        runs={it.id: it.status for it in related if access.sees(caller, it)},
        sources=_source_links(board, caller, run.sources),
    )


def for_work(backend: Backend, caller: Caller, name: str) -> WorkOffers:
    setup, board = backend.setup(), backend.snapshots.latest().board
    work = names.require_work(setup, caller, name)
    may_change = access.may_change(caller, work)
    is_too_new = board.setup.find(name) is None  # for the board to know, so the leader decides
    startable = Offer(True) if is_too_new else _ask(requests.require_startable, board, name)
    tasks = [task for task in setup.tasks_of(work) if access.sees(caller, task)]
    sources = {name for task in tasks for name in board.source_map.of_task(task)}
    return WorkOffers(
        change=may_change,
        run=startable if may_change else _CLOSED,
        tasks={task.name for task in tasks},
        sources={name: name in board.setup.sources for name in sorted(sources)},
    )


def for_list(backend: Backend, caller: Caller, section: str, site: str | None) -> ListOffers:
    create = _ask(edit_rules.require_may_create, caller, section, site or "")
    setup = backend.setup()
    can_run = any(not setup.environments[it].watch_only for it in tableau_environment_names(setup))
    return ListOffers(create, run_content=section == "task" and can_run and bool(create))


def _source_links(board: Board, caller: Caller, used: tuple[str, ...]) -> dict[str, bool]:
    """A past run's source may have been deleted, or the caller's work may no longer use it."""
    visible = visible_sources(board, ViewFilter(caller, None)) if used else {}
    return {name: name in visible for name in used}


def _ask(rule: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> Offer:
    try:
        rule(*args, **kwargs)
    except (Forbidden, NotFound):
        return _CLOSED
    except Refusal as refusal:
        return Offer(False, str(refusal))
    return Offer(True)
