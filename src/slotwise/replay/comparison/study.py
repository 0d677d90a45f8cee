"""Makes a comparison: pairs the firings, plays Slotwise's side, and reports on the period."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate

from slotwise.core.model.clock import HOUR, Instant, format_instant
from slotwise.core.model.job_history import JobHistory
from slotwise.core.model.setup import Chain, Setup, Task, When
from slotwise.core.model.state import StoredState
from slotwise.plurals import pluralize
from slotwise.replay.as_if import as_if_cut_over
from slotwise.replay.by_the_clock import without_when
from slotwise.replay.comparison import differences
from slotwise.replay.comparison.differences import grouped, slower, waits_of
from slotwise.replay.comparison.own_work import OwnWork
from slotwise.replay.comparison.pairing import LATE_S, Firing, Match, pair
from slotwise.replay.comparison.playing import play
from slotwise.replay.comparison.report import Comparison, slots_warning, verdict_of
from slotwise.replay.simulator import only_connections

LEAD_IN_S = 24 * HOUR  # played but not counted, so that the queue and the daily hours begin full
_WHY_LEFT_OUT = {
    Match.CUT_OVER: "of work that is cut over, or was then",
    Match.SUBSCRIPTION: "of subscriptions, since Tableau's jobs do not say which they sent",
    Match.COALESCED: "for which Tableau made no job, since an earlier one still waited",
    Match.NEW: "from before the content was published, or the task's first job on its schedule",
}


@dataclass(frozen=True, slots=True)
class Question:
    environment: str
    site: str | None  # narrows the report, but not the load
    since: Instant


def imported_tasks(setup: Setup, environment: str) -> list[Task]:
    return [it for it in setup.tasks.values() if it.origin and it.environment == environment]


def compare(
    question: Question,
    setup: Setup,
    stored: StoredState,
    history: JobHistory,
    own_work: OwnWork,
    on_pass: Callable[[Instant], None] = lambda _now: None,
) -> Comparison:
    """Of `stored`, only the estimates, connections and cutovers count. It changes the first."""
    environment, since, notes = question.environment, question.since, []
    first_at = min((job.created_at for job in history.jobs), default=history.until)
    if not history.has_older_jobs:
        history = replace(history, since=max(history.since, first_at - LATE_S))
    if history.since > since:
        since = history.since
        notes.append(f"Tableau lists no job from before {format_instant(first_at)}.")
    until = max(history.until - LATE_S, since)  # a later firing may still get its job

    tasks = only_connections(stored.tasks.values(), history.since)
    state = StoredState(tasks=tasks, durations=stored.durations)
    imported = _only_imported(setup, environment)
    board = as_if_cut_over(without_when(imported), state, history.since)
    pairing = pair(board.setup, history, own_work, stored.cutovers)
    played = play(board, environment, pairing, history.until, on_pass)

    def counts(task: Task, at: Instant) -> bool:
        return since < at <= until and question.site in (None, task.site)

    firings = [it for it in pairing.firings if counts(it.task, it.due_at)]
    tableau_only = [it for it in pairing.tableau_only if counts(it[0], it[1].created_at)]
    matches = Counter(it.match for it in firings)
    pairs, coalesced = differences.wait_pairs(firings, played)
    by_site = sorted(grouped(pairs, lambda it: it.task.site).items())
    by_task = sorted(grouped(pairs, lambda it: it.task.name).items())
    sites = [waits_of(name, its) for name, its in by_site]
    slots, most_at_once = setup.environments[environment].slots, _most_at_once(history)
    found = Comparison(
        environment=environment,
        site=question.site,
        since=since,
        until=until,
        slots=slots,
        most_at_once=most_at_once,
        slots_warning=slots_warning(environment, slots, most_at_once),
        on_both_sides=matches[Match.BOTH],
        one_sided=differences.one_sided_tasks(board.setup, firings, tableau_only),
        waits=waits_of(None, pairs),
        waits_by_site=sites,
        deadlines=differences.deadlines_met(firings, played, history.until),
        slower_tasks=slower(waits_of(name, its, its[0].task.owner) for name, its in by_task),
        slower_sites=slower(sites),
        gaps=[
            *history.gaps,
            *_unread_connections(setup, environment, state),
            *_left_out(matches, {Match.UNKNOWN: "whose job could not be read or matched"}),
        ],
        notes=[*notes, *_left_out(matches, _WHY_LEFT_OUT), *_on_loads(imported, firings)],
    )
    if coalesced:
        found.notes.append(
            f"Slotwise would have coalesced {pluralize(coalesced, 'firing')} that Tableau ran."
        )
    found.verdict = verdict_of(found)
    return found


def _only_imported(setup: Setup, environment: str) -> Setup:
    """Stop the firings of all other work. Its jobs in this Tableau are in the history, as load."""
    names = {task.name for task in imported_tasks(setup, environment)}

    def is_imported(work: Task | Chain) -> bool:
        return bool(work.origin) and any(task.name in names for task in setup.tasks_of(work))

    return replace(
        setup,
        tasks={
            name: it if is_imported(it) else replace(it, enabled=False, origin=None)
            for name, it in setup.tasks.items()
        },
        chains={name: it for name, it in setup.chains.items() if is_imported(it)},
    )


def _unread_connections(setup: Setup, environment: str, state: StoredState) -> Iterable[str]:
    if any(it.hosts and (it.concurrent or it.closed) for it in setup.sources.values()):
        read = {it.name for it in state.tasks.values() if it.connections}
        tasks = imported_tasks(setup, environment)
        if count := sum(bool(it.target) and it.name not in read for it in tasks):
            yield (
                f"The connections of {pluralize(count, 'task')} have not been read, so the "
                "sources' limits and closures may hold more work than is shown."
            )


def _on_loads(setup: Setup, firings: Iterable[Firing]) -> Iterable[str]:
    fired = (setup.find(name) for name in {it.fired.name for it in firings})
    whens = (it.load_rule.when or setup.default_when.get(it.site) for it in fired if it)
    if count := sum(when not in (None, When.SCHEDULED) for when in whens):
        yield (
            f"`when` is ignored for {count:,} of the tasks and chains, so every firing runs. "
            "`slotwise replay --loads` shows what waiting for data would change."
        )


def _left_out(matches: Counter[Match], reasons: Mapping[Match, str]) -> Iterable[str]:
    for match, reason in reasons.items():
        if matches[match]:
            yield f"Left out: {pluralize(matches[match], 'firing')} {reason}."


def _most_at_once(history: JobHistory) -> int:
    """A job that ends goes before one that starts in the same second."""
    spans = [(it.started_at, it.ended_at or history.until) for it in history.jobs if it.started_at]
    edges = sorted(edge for start, end in spans for edge in ((start, 1), (end, -1)))
    return max(accumulate(change for _, change in edges), default=0)
