"""One round of reading a site: its list, then lineage, then counts, all stored together.

Until it is stored, nothing of it counts. So new content is never seen without what it reads, and
a part of a site is never taken for all of it.
"""

from collections import deque
from collections.abc import Mapping
from itertools import islice

from slotwise.core.board import Board
from slotwise.core.lifecycle import content
from slotwise.core.model.clock import DAY, MINUTE, Instant
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentState,
    ContentType,
    Count,
    ListedContent,
)
from slotwise.engine.calls import Call
from slotwise.executors.protocol import SiteLineage, SiteListing

ITEMS_PER_CALL = 100
WHOLE_EVERY_S = DAY - 30 * MINUTE  # so that the 24th hourly list is not just too early
NOT_DESCRIBED = "Tableau's Metadata API did not answer."
NOT_COUNTED = "Tableau did not give the counts of use."


class SiteRound:
    """`again` has the ids of items to describe whether or not they have changed."""

    def __init__(self, board: Board, call: Call, listing: SiteListing, again: set[str]) -> None:
        self._board, self._environment, self._site = board, call.environment, call.site or ""
        self._listed = listing.items
        self._asked_at = call.asked_at
        self._problem = listing.gap
        self._lineage: dict[str, ContentLineage] = {}
        self._batch_size = ITEMS_PER_CALL
        last = board.environment_state(self._environment).readings_for(self._site)
        self._describes_all = _is_due(last.described_at, board.now)
        self._counts_all = _is_due(last.counted_at, board.now)
        known = [(it, board.content_map.by_key.get(self._key(it.id))) for it in self._listed]
        self.published = {
            it.id for it, old in known if old and content.may_be_published(board, old, it)
        }
        changed = again | self.published
        self.to_describe = deque(
            it
            for it, old in known
            if self._describes_all or it.id in changed or not (old and old.has_all_links)
        )
        self.to_count = tuple(
            it for it, old in known if has_count(it) and (self._counts_all or _is_new(old))
        )

    def next_batch(self) -> tuple[ListedContent, ...]:
        return tuple(islice(self.to_describe, self._batch_size))

    def described(self, answer: SiteLineage) -> None:
        if answer.refusal:
            self.give_up_lineage(answer.refusal)
            return
        self._lineage |= answer.found
        for _ in self.next_batch():
            self.to_describe.popleft()
        self._batch_size = min(2 * self._batch_size, ITEMS_PER_CALL)

    def ask_for_fewer(self) -> bool:
        """Returns false if one item was too many. The fault may be its own, so it goes last."""
        if half := len(self.next_batch()) // 2:
            self._batch_size = half
        else:
            self.to_describe.rotate(-1)
        return half > 0

    def give_up_lineage(self, problem: str = NOT_DESCRIBED) -> None:
        unknown = ContentLineage(problem=problem, has_all_links=False)
        self._lineage |= {it.id: unknown for it in self.to_describe}
        self._problem = self._problem or problem
        self.to_describe.clear()

    def store(self, counts: Mapping[str, Count | None] | None) -> None:
        """With no counts, the old ones stay, and are trusted until they grow too old."""
        board = self._board
        content.learn_list(board, self._environment, self._site, self._listed, self._asked_at)
        content.learn_lineage(board, {self._key(id): it for id, it in self._lineage.items()})
        content.learn_counts(board, {self._key(id): it for id, it in (counts or {}).items()})
        readings = content.readings_of(board, self._environment, self._site)
        readings.listed_at = self._asked_at
        readings.problem = NOT_COUNTED if counts is None else self._problem
        if self._describes_all:
            readings.described_at = board.now
        if self._counts_all and counts is not None:
            readings.counted_at = board.now

    def _key(self, id: str) -> ContentKey:
        return ContentKey(self._environment, self._site, id)


def has_count(item: ListedContent) -> bool:
    """A flow's output may be used anywhere, so its own count would say nothing."""
    return item.type is not ContentType.FLOW


def _is_new(old: ContentState | None) -> bool:
    """Also if it has had no count, since Tableau's statistics may lag behind its lists."""
    return old is None or old.use is None or old.use.totals is None


def _is_due(last_at: Instant | None, now: Instant) -> bool:
    return last_at is None or not 0 <= now - last_at < WHOLE_EVERY_S
