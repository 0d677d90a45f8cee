"""Answers "is this up to date, and if not, why, and when?" in words that a caller may read."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Literal
from zoneinfo import ZoneInfo

from slotwise.config.keys import default_zone
from slotwise.core.constraints.base import Reader
from slotwise.core.freshness.answers import Answer
from slotwise.core.freshness.expected import Expectations, Success
from slotwise.core.freshness.findings import RANKS, State
from slotwise.core.freshness.sentences import Sentences
from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.content import ContentState
from slotwise.core.model.setup import Task
from slotwise.services import access, names
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.freshness import subjects
from slotwise.services.freshness.subjects import Subject
from slotwise.services.search import Search
from slotwise.services.view_filter import ViewFilter
from slotwise.services.views import Time, View, local_time
from slotwise.store.cluster import inbox

LIST_FORECAST_TIMEOUT_S = 0.2
ANSWER_FORECAST_TIMEOUT_S = 2.0
REPORTS_TIMEOUT_S = 5.0
_UNREAD_LOADS = "Unknown: loads have been reported, and the scheduler has yet to read them."

SubjectKind = Literal["workbook", "datasource", "flow", "task", "chain"]


class FreshnessView(View):
    name: str  # `site/task`, or the site and the path of content
    kind: SubjectKind
    site: str
    environment: str | None  # None for a chain
    content_id: str | None  # Tableau's; None for a task or a chain
    owner: str | None
    is_own: bool
    state: State
    data_as_of: Time | None
    behind_since: Time | None
    expected_at: Time | None
    explanation: str


class FreshnessList(View):
    items: list[FreshnessView]
    total: int  # of all that match, on every page
    counts: dict[State, int]  # whichever state was asked for


class Answerer:
    """Answers one caller from one snapshot. Times in its sentences are in `zone`.

    Unless it `may_lag`, it allows for all that has been stored, including reports that the leader
    has yet to read. A pipeline may ask just after it has reported a load.
    """

    def __init__(
        self,
        backend: Backend,
        caller: Caller,
        zone: ZoneInfo | None,
        forecast_timeout_s: float,
        *,
        may_lag: bool = True,
    ) -> None:
        self._lacks_reports = not may_lag and not inbox.wait_for_reports(
            backend.database, REPORTS_TIMEOUT_S if backend.leader() else 0.0
        )
        self.snapshot = snapshot = backend.snapshots.latest(may_lag=may_lag)
        self.caller = caller
        self.freshness = snapshot.freshness
        self._backend, self._forecast_timeout_s = backend, forecast_timeout_s
        self.sentences = Sentences(
            snapshot.board,
            Reader(partial(access.sees, caller)),
            partial(subjects.sees_content, snapshot.board, caller),
            partial(
                local_time, zone or ZoneInfo(default_zone(snapshot.documents)), now=snapshot.now
            ),
        )

    def answer(self, subject: Subject) -> Answer:
        if isinstance(subject, ContentState):
            return self.freshness.of_content(subject)
        return self.freshness.of_work(subject.name)

    def state_of(self, answer: Answer) -> State:
        is_in_doubt = self._lacks_reports and answer.state is State.FRESH
        return State.UNKNOWN if is_in_doubt else answer.state

    def view(self, subject: Subject, note: str = "") -> FreshnessView:
        answer = self.answer(subject)
        state = self.state_of(answer)
        expected_at = None if answer.behind_since is None else self._expected_at(subject)
        kind: SubjectKind
        environment: str | None
        if isinstance(subject, ContentState):
            kind, owner = subject.listed.type.value, subject.listed.owner
            environment, content_id = subject.key.environment, subject.key.id
            explanation = self.sentences.explain(answer, subject.key, expected_at)
        else:
            kind, owner = "task" if isinstance(subject, Task) else "chain", subject.owner
            environment = subject.environment if isinstance(subject, Task) else None
            content_id = None
            explanation = self.sentences.explain(answer, subject.name, expected_at)
        if state is not answer.state:
            explanation = _UNREAD_LOADS
        return FreshnessView(
            name=subject.name,
            kind=kind,
            site=subject.site,
            environment=environment,
            content_id=content_id,
            owner=owner,
            is_own=subjects.is_own(self.snapshot.board, self.caller, subject),
            state=state,
            data_as_of=answer.data_as_of,
            behind_since=answer.behind_since,
            expected_at=expected_at,
            explanation=f"{explanation} {note}".rstrip(),
        )

    def _expected_at(self, subject: Subject) -> Instant | None:
        if isinstance(subject, ContentState):
            return self._expectations.of_content(subject)
        return self._expectations.of_work(subject.name)

    @cached_property
    def _expectations(self) -> Expectations:
        forecast = self._backend.forecasts.latest(self._forecast_timeout_s)
        successes = defaultdict(list)
        for run in forecast.runs if forecast else ():
            if run.is_done and run.start is not None and run.end is not None:
                successes[run.name].append(Success(run.start, run.end))
        return Expectations(self.freshness, lambda name: successes.get(name, ()))


def ask(
    backend: Backend,
    caller: Caller,
    typed: Sequence[str],
    zone: ZoneInfo | None = None,
    *,
    site: str | None = None,
) -> list[FreshnessView]:
    """Answer for each name, path or address, in the order asked. The answers never lag."""
    answerer = Answerer(backend, caller, zone, ANSWER_FORECAST_TIMEOUT_S, may_lag=False)
    names.require_viewable_site(answerer.snapshot.setup, caller, site)
    finder = subjects.Finder(answerer.snapshot, caller, site)
    found: dict[int, tuple[Subject, str]] = {}
    for text in dict.fromkeys(typed):
        each, note = finder.find(text)
        each = [*each, *_worse_namesakes(answerer, finder, text)]
        found |= {id(it): (it, note) for it in each if note or id(it) not in found}
    return [answerer.view(*it) for it in found.values()]


def _worse_namesakes(answerer: Answerer, finder: subjects.Finder, text: str) -> list[Subject]:
    """An import names tasks after their content, so `site/Name` may have meant a workbook."""
    freshness, task = answerer.freshness, answerer.snapshot.setup.tasks.get(text)
    if task is None or not access.sees(answerer.caller, task):
        return []
    rank = RANKS[freshness.of_work(text).state]
    fed = (it for it in finder.namesakes(text) if text in freshness.shown_by(it).tasks)
    return [it for it in fed if RANKS[freshness.of_content(it).state] < rank]


def list_freshness(
    backend: Backend,
    caller: Caller,
    *,
    site: str | None = None,
    state: State | None = None,
    search: str = "",
    offset: int = 0,
    limit: int | None = None,
    zone: ZoneInfo | None = None,
    may_lag: bool = True,
) -> FreshnessList:
    """The caller's own come first, then the worst, and then those that have been behind longest.

    What is behind on purpose, since nobody uses it, follows what people wait for.
    """
    answerer = Answerer(backend, caller, zone, LIST_FORECAST_TIMEOUT_S, may_lag=may_lag)
    board, wanted = answerer.snapshot.board, Search(search)
    names.require_viewable_site(board.setup, caller, site)
    listed = subjects.listed(board, ViewFilter(caller, site))
    found = [(it, answerer.answer(it)) for it in listed if not search or wanted.finds(it.name)]
    counts = Counter(answerer.state_of(answer) for _, answer in found)

    def order(pair: tuple[Subject, Answer]) -> tuple[bool, int, bool, Instant, str]:
        subject, answer = pair
        is_own, since = subjects.is_own(board, caller, subject), answer.behind_since or NEVER
        is_slowed = answer.cause is not None and board.is_slowed(answer.cause.work or "")
        return not is_own, RANKS[answer.state], is_slowed, since, subject.name

    matching = sorted((it for it in found if state in (None, answerer.state_of(it[1]))), key=order)
    return FreshnessList(
        items=[answerer.view(it) for it, _ in matching[offset:][:limit]],
        total=len(matching),
        counts={it: counts[it] for it in State},
    )
