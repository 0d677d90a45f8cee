"""Stores what Tableau says of a site's content, and works out from its counters when it was used.

Any doubt counts as a use. So a counter that falls is a use, and Slotwise's own exports are never
taken off a count.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from slotwise.core.board import Board
from slotwise.core.model.clock import DAY, MINUTE, NEVER, Instant
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentState,
    Count,
    ListedContent,
    SiteReadings,
    Use,
)

STAMPED_WITHIN_S = MINUTE  # of a refresh's end, if it counts as a change of the content
_HEARD_WITHIN_S = 30 * MINUTE  # of its end, for a refresh that Tableau started
_PERIOD_SLACK = 1.2  # Tableau's "month" may be longer than ours, and its totals may lag


def readings_of(board: Board, environment: str, site: str) -> SiteReadings:
    """For the caller to change. It will be stored."""
    return board.change_environment(environment).readings.setdefault(site, SiteReadings())


def learn_list(
    board: Board,
    environment: str,
    site: str,
    listed: Iterable[ListedContent],
    asked_at: Instant = NEVER,
) -> None:
    """Take in all that a site holds. `asked_at` is when the list was asked for, if not just now."""
    gone = {it.key: it for it in board.content_map.on_site(environment, site)}
    found: dict[ContentKey, ContentState | None] = {}
    for item in listed:
        key = ContentKey(environment, site, item.id)
        old = gone.pop(key, None)
        found[key] = _listed_again(board, old, item, asked_at) if old else ContentState(key, item)
    for key, state in gone.items():  # its use still counts, and a list may have come short
        found[key] = None
        use = Use(board.now, board.now) if state.listed.is_followed else state.use
        for upstream in filter(None, map(found.get, board.content_map.read_by(state))):
            found[upstream.key] = replace(upstream, use=_later(upstream.use, use))
    board.set_content(found)


def may_be_published(board: Board, old: ContentState, item: ListedContent) -> bool:
    """Whether it has changed in a way that no known refresh accounts for."""
    return item.stamp != old.listed.stamp and not _is_refresh(board, old, item)


def learn_lineage(board: Board, found: Mapping[ContentKey, ContentLineage]) -> None:
    """Only a reading that has all the links takes one away."""
    states = board.content_map.by_key
    board.set_content(
        {
            key: replace(states[key], lineage=_merged(states[key].lineage, lineage))
            for key, lineage in found.items()
            if key in states
        }
    )


def learn_counts(board: Board, found: Mapping[ContentKey, Count | None]) -> None:
    """None stands for an item of which Tableau gives no count."""
    states = board.content_map.by_key
    board.set_content(
        {
            key: replace(states[key], use=_counted(board, states[key], count))
            for key, count in found.items()
            if key in states
        }
    )


def forget_deleted(board: Board) -> None:
    """Forget the content of each site that no longer has work on that Tableau."""
    wanted = board.setup.tableau_sites()
    for environment in board.queues:
        for site in list(board.environment_state(environment).readings):
            if (environment, site) not in wanted:
                del board.change_environment(environment).readings[site]
    board.set_content({key: None for key in board.content_map.by_key if key[:2] not in wanted})


def _listed_again(
    board: Board, old: ContentState, item: ListedContent, asked_at: Instant
) -> ContentState:
    """Publishing is a use, as it may have reset the counters. So is a subscription, to its end."""
    is_published = may_be_published(board, old, item)
    last = old.listed
    if item.stamp == last.stamp or (is_published and _is_unclear(board, old, item, asked_at)):
        item, is_published = replace(item, changed_at=last.changed_at, stamp=last.stamp), False
    if old.use and (is_published or (last.is_followed and not item.is_followed)):
        return replace(old, listed=item, use=Use(board.now, board.now, old.use.totals))
    return replace(old, listed=item)


def _is_unclear(board: Board, state: ContentState, item: ListedContent, asked_at: Instant) -> bool:
    """Whether the change may be a refresh other than the last known. The next list will tell."""
    marks = board.environment_state(state.key.environment).recorded_until
    heard_until = min(marks.get(state.site, NEVER), board.now)
    is_recent = -DAY < heard_until - (item.changed_at or 0.0) < _HEARD_WITHIN_S
    return any(
        name in board.active
        or (board.task_state(name).refreshes.ended_at or -NEVER) >= asked_at
        or (is_recent and board.setup.is_left_to_tableau(board.setup.tasks[name]))
        for name in board.content_map.tasks_of(state.key)
    )


def _is_refresh(board: Board, state: ContentState, item: ListedContent) -> bool:
    """Whether a refresh accounts for the time at which the content last changed."""
    changed_at = item.changed_at or -NEVER
    for name in board.content_map.tasks_of(state.key):
        last = board.task_state(name).refreshes
        since, until = last.data_as_of or NEVER, last.ended_at or -NEVER
        if since <= changed_at <= until + STAMPED_WITHIN_S:
            return True
    return False


def _later(use: Use | None, other: Use | None) -> Use | None:
    if use is None or other is None or other.idle_since <= use.idle_since:
        return use
    return replace(other, totals=use.totals)


def _merged(old: ContentLineage | None, new: ContentLineage) -> ContentLineage:
    if old is None or new.has_all_links:
        return new
    return replace(
        new,
        extracts=tuple({it.id: it for it in (*new.extracts, *old.extracts)}.values()),
        tables=tuple(dict.fromkeys([*old.tables, *new.tables])),
        reads=tuple(dict.fromkeys([*old.reads, *new.reads])),
    )


def _counted(board: Board, state: ContentState, count: Count | None) -> Use | None:
    old, now, changed_at = state.use, board.now, state.listed.changed_at
    if count is None:
        return old and replace(old, totals=None)
    if old is None or old.totals is None:
        idle_since = _idle_since(count, changed_at, now)
        if changed_at and not board.content_map.tasks_of(state.key):  # so it was published then
            idle_since = max(idle_since, min(changed_at, now))
        if old:
            return Use(max(idle_since, old.idle_since), None, count.totals)
        return Use(idle_since, None, count.totals, is_guess=not count.recent)
    # After a reset, a total may have climbed back to just where it was.
    idle_s = now - old.idle_since
    is_contradicted = any(
        n and back_s * _PERIOD_SLACK < idle_s for back_s, n in count.recent.items()
    )
    return Use(now, now, count.totals) if count.totals != old.totals or is_contradicted else old


def _idle_since(count: Count, changed_at: Instant | None, now: Instant) -> Instant:
    """How far back a first count shows no use.

    Older uses show that the counter was not reset meanwhile. With none, it may have been reset when
    the content last changed.
    """
    idle_since = now - max((back_s for back_s, n in count.recent.items() if not n), default=0.0)
    if count.totals[0]:
        return idle_since
    return now if any(count.totals) else min(max(idle_since, changed_at or now), now)
