"""Ranks refreshes by the slot hours that they spend on content that nobody uses."""

from collections import Counter, defaultdict
from enum import StrEnum
from typing import NamedTuple

from slotwise.config.unused import UnusedSpec
from slotwise.core.board import Board
from slotwise.core.constraints.unused import next_allowed_at
from slotwise.core.lifecycle.savings import WEEKS_MEASURED, Cost, cost_of
from slotwise.core.lifecycle.slowing import slowed_from
from slotwise.core.model.clock import DAY, HOUR, NEVER, WEEK
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.core.model.setup import Kind, Task, UnusedRule
from slotwise.core.use_map import UNKNOWN, Exemption, TaskUse, UseMap
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import Time, View
from slotwise.store.refreshes import find_refreshes

SUGGESTED_RULE = UnusedRule(32 * DAY, WEEK)  # for the figures of a task that is under no rule


class UseState(StrEnum):
    SLOWED = "slowed"
    WARNED = "warned"  # its owner has been told, and it is not slowed yet
    UNUSED = "unused"  # and no rule slows it
    KEPT = "kept"  # unused, but never slowed
    UNKNOWN = "unknown"
    USED = "used"


_RANKED = (UseState.SLOWED, UseState.WARNED, UseState.UNUSED, UseState.KEPT)


class RuleView(View):
    after_s: float
    every_s: float | None  # None if it stops the refreshes
    is_on: bool  # false if it only gives the figures


class TaskUseView(View):
    name: str
    site: str
    environment: str
    owner: str | None
    state: UseState
    exemption: Exemption | None  # why it is never slowed
    rule: RuleView
    last_used_at: Time | None  # when a use was last noticed; None if none has been
    unused_since: Time | None  # the last use, if there was one, was no later than this
    slowed_from: Time | None
    next_run_from: Time | None  # for a slowed task; None if it is stopped
    hours_per_week: float | None  # at its usual pace; None if no recent refresh is known
    saving_hours_per_week: float  # what the rule saves, or would save
    saved_hours: float  # so far


class SiteCountView(View):
    """How the reading of one site's counts stands."""

    environment: str
    site: str
    counted_at: Time | None
    problem: str | None


class UnusedReport(View):
    items: list[TaskUseView]
    total: int  # of all that match, on every page
    counts: dict[UseState, int]  # this and the hours cover every task, whatever is listed
    unused_hours_per_week: float  # at the usual pace
    would_save_hours_per_week: float  # by the tasks that are not slowed yet
    saving_hours_per_week: float  # by those that are
    saved_hours: float
    sites: list[SiteCountView]


class _Rule(NamedTuple):
    rule: UnusedRule
    is_on: bool


def unused_report(
    backend: Backend,
    caller: Caller,
    *,
    site: str | None = None,
    tried: UnusedSpec | None = None,
    everything: bool = False,
    offset: int = 0,
    limit: int | None = None,
) -> UnusedReport:
    """List the unused refreshes or, with `everything`, all. The most hours come first.

    `tried` gives the figures for another rule than each task's own, and changes nothing.
    """
    board, view_filter = backend.snapshots.latest().board, ViewFilter(caller, site)
    names.require_viewable_site(board.setup, caller, site)
    tasks = [it for it in board.setup.tasks.values() if it.kind is Kind.EXTRACT]
    views = _views(backend, board, list(filter(view_filter.covers, tasks)), tried)
    ranked = [it for it in views if it.state in _RANKED]
    listed = sorted(
        views if everything else ranked,
        key=lambda it: (it.state not in _RANKED, -(it.hours_per_week or 0.0), it.name),
    )
    counts = Counter(it.state for it in views)
    slowed = [it for it in ranked if it.state is UseState.SLOWED]
    others = [it for it in ranked if it.state is not UseState.SLOWED]
    return UnusedReport(
        items=listed[offset:][:limit],
        total=len(listed),
        counts={it: counts[it] for it in UseState},
        unused_hours_per_week=sum(it.hours_per_week or 0.0 for it in ranked),
        would_save_hours_per_week=sum(it.saving_hours_per_week for it in others),
        saving_hours_per_week=sum(it.saving_hours_per_week for it in slowed),
        saved_hours=sum(it.saved_hours for it in views),
        sites=_sites(board, {(it.environment, it.site) for it in views}),
    )


def use_of_task(backend: Backend, caller: Caller, name: str) -> TaskUseView | None:
    """None unless it refreshes an extract."""
    board = backend.snapshots.latest().board
    task = board.setup.tasks.get(name)
    if task is None or task.kind is not Kind.EXTRACT or not access.sees(caller, task):
        return None
    return _views(backend, board, [task], None)[0]


def _views(
    backend: Backend, board: Board, tasks: list[Task], tried: UnusedSpec | None
) -> list[TaskUseView]:
    series = {it.name: board.task_state(it.name).refreshes.series for it in tasks}
    records = defaultdict[str | None, list[RefreshRecord]](list)
    since = board.now - WEEKS_MEASURED * WEEK
    with backend.database.read() as connection:
        for record in find_refreshes(connection, list(filter(None, series.values())), since):
            records[record.series].append(record)
    uses, other, views = UseMap(board), tried and tried.resolved(), []
    for task in tasks:
        own = board.setup.unused_rule(task)
        rule = other or own or SUGGESTED_RULE
        cost = cost_of(board, task, records[series[task.name]])
        use = uses.of(task, rule.after_s)
        views.append(_view(board, task, _Rule(rule, rule == own), use, cost))
    return views


def _view(board: Board, task: Task, under: _Rule, use: TaskUse, cost: Cost | None) -> TaskUseView:
    rule, slowing = under.rule, board.task_state(task.name).slowing
    state = _state(board, task, under, use)
    is_slowable = state in _RANKED and state is not UseState.KEPT
    saving_s = cost.weekly_s() - cost.weekly_s(rule.every_s) if cost and is_slowable else 0.0
    slowed_at = slowing.slowed_at if state is UseState.SLOWED else None
    if state is UseState.WARNED and use.idle_since is not None:
        slowed_at = slowed_from(board, task, rule, use.idle_since)
    allowed_at = next_allowed_at(board, task.name) if state is UseState.SLOWED else NEVER
    return TaskUseView(
        name=task.name,
        site=task.site,
        environment=task.environment,
        owner=task.owner,
        state=state,
        exemption=use.exemption,
        rule=RuleView(
            after_s=rule.after_s,
            every_s=None if rule.every_s == NEVER else rule.every_s,
            is_on=under.is_on,
        ),
        last_used_at=None if use.exemption is Exemption.FOLLOWED else use.used_at,
        unused_since=None if use.exemption is Exemption.FOLLOWED else use.idle_since,
        slowed_from=slowed_at,
        next_run_from=None if allowed_at == NEVER else max(allowed_at, board.now),
        hours_per_week=cost.weekly_s() / HOUR if cost else None,
        saving_hours_per_week=saving_s / HOUR,
        saved_hours=slowing.saved_s / HOUR,
    )


def _state(board: Board, task: Task, under: _Rule, use: TaskUse) -> UseState:
    if under.is_on and board.is_slowed(task.name):
        return UseState.SLOWED
    if use.exemption in UNKNOWN or use.idle_since is None:
        return UseState.UNKNOWN
    if under.is_on and not use.exemption and board.task_state(task.name).slowing.told_at:
        return UseState.WARNED
    if use.idle_since + under.rule.after_s > board.now:
        return UseState.USED
    return UseState.KEPT if use.exemption else UseState.UNUSED


def _sites(board: Board, places: set[tuple[str, str]]) -> list[SiteCountView]:
    found = []
    for environment, site in sorted(places):
        read = board.environment_state(environment).readings.get(site)
        found.append(
            SiteCountView(
                environment=environment,
                site=site,
                counted_at=read.counted_at if read else None,
                problem=(read.problem or None) if read else None,
            )
        )
    return found
