"""The tasks, chains and content that a caller may ask about."""

from collections import defaultdict
from functools import cached_property

from slotwise.config.errors import quoted, suggestion
from slotwise.core.board import Board
from slotwise.core.model.content import ContentState, ContentType
from slotwise.core.model.refusals import NotFound
from slotwise.core.model.setup import Kind, Task
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.freshness import addresses
from slotwise.services.freshness.by_address import AddressFinder
from slotwise.services.freshness.by_name import NameFinder
from slotwise.services.freshness.candidates import Candidates, Found, Subject, sees_content
from slotwise.services.snapshots import Snapshot
from slotwise.services.view_filter import ViewFilter

__all__ = ["MAX_TYPED_CHARS", "Finder", "Subject", "holds_data", "is_own", "listed", "sees_content"]

MAX_TYPED_CHARS = 4000
_FORMS = "Give site/task, a path such as site/Project/Name, or the address that the browser shows."


def is_own(board: Board, caller: Caller, subject: Subject) -> bool:
    """Content is also the caller's own if a task of theirs refreshes it."""
    if not isinstance(subject, ContentState):
        return access.is_owner(caller, subject.owner)
    tasks = (board.setup.tasks[it] for it in board.content_map.tasks_of(subject.key))
    return access.owns_content(caller, subject) or any(is_own(board, caller, it) for it in tasks)


def listed(board: Board, view_filter: ViewFilter) -> list[Subject]:
    """Every workbook and data source, and each task that none of those stands for."""
    found: list[Subject] = [
        it
        for it in board.content_map.by_key.values()
        if it.listed.type is not ContentType.FLOW
        and view_filter.site in (None, it.site)
        and sees_content(board, view_filter.caller, it)
    ]
    found += [
        task
        for task in board.setup.tasks.values()
        if holds_data(task)
        and view_filter.covers(task)
        and not (task.kind is Kind.EXTRACT and board.content_map.of_task(task))
    ]
    return found


def holds_data(subject: Subject) -> bool:
    return not (isinstance(subject, Task) and subject.kind is Kind.SUBSCRIPTION)


class Finder:
    """Finds any number of things for one caller. What is hidden is refused like what is missing."""

    def __init__(self, snapshot: Snapshot, caller: Caller, site: str | None = None) -> None:
        self._snapshot = snapshot
        self._candidates = Candidates(snapshot.board, caller, site)
        self._by_name = NameFinder(self._candidates)

    def find(self, typed: str) -> Found:
        """A name goes first, since a project may be called `views`, and a name may hold `?`."""
        if len(typed) > MAX_TYPED_CHARS:
            raise NotFound(f"A name or an address has at most {MAX_TYPED_CHARS:,} characters.")
        if not typed.strip():
            raise NotFound(f"The name is empty. {_FORMS}")
        if found := self._by_name.find(typed):
            return Found(found)
        try:
            address = addresses.parse(typed)
        except addresses.UnclearAddress as error:
            raise NotFound(f"{quoted(typed)} {error}") from None
        if found := self._matching(typed.strip()):
            return Found(found)
        if address:
            return self._by_address.find(address, typed)
        raise NotFound(self._missing(typed))

    def namesakes(self, name: str) -> list[ContentState]:
        """The content that `site/Name` would stand for if no task or chain had that name."""
        return self._by_site_and_name.get(name.casefold(), [])

    @cached_property
    def _by_site_and_name(self) -> dict[str, list[ContentState]]:
        found = defaultdict[str, list[ContentState]](list)
        for state in self._content:
            found[f"{state.site}/{state.listed.name}".casefold()].append(state)
        return found

    @cached_property
    def _by_address(self) -> AddressFinder:
        return AddressFinder(self._snapshot, self._candidates)

    @cached_property
    def _work(self) -> list[Subject]:
        visible = names.visible_work(self._snapshot.setup, self._candidates.caller)
        return [it for it in visible if self._candidates.covers(it)]

    @cached_property
    def _content(self) -> list[ContentState]:
        states = self._snapshot.board.content_map.by_key.values()
        return [it for it in states if self._candidates.covers(it)]

    def _matching(self, pattern: str) -> list[Subject]:
        """A glob stands for tasks and chains or, if it matches none, for content."""
        if "*" not in pattern and "?" not in pattern:
            return []
        matches = names.matcher(pattern)
        found = [it for it in self._work if matches(it.name) and holds_data(it)]
        found = found or [it for it in self._content if matches(it.name)]
        return sorted(found, key=lambda it: it.name)

    def _missing(self, typed: str) -> str:
        site = self._candidates.site
        sentences = (
            f"There is no task, workbook or data source {quoted(typed)}"
            + (f" in {site}." if site else "."),
            self._candidates.unread(self._snapshot.setup.tableau_sites()),
            suggestion(typed, (it.name for it in (*self._work, *self._content)), _FORMS),
        )
        return " ".join(filter(None, sentences))
