"""All that is told of one workbook, data source, task or chain: its answer, path and delays."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from slotwise.config.errors import quoted
from slotwise.core.model.content import ContentKey
from slotwise.core.model.refusals import NotFound
from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.freshness import subjects
from slotwise.services.freshness.delay import Delays, delays_of
from slotwise.services.freshness.path import Step, path_of
from slotwise.services.freshness.report import ANSWER_FORECAST_TIMEOUT_S, Answerer, FreshnessView
from slotwise.services.freshness.subjects import Subject


@dataclass(frozen=True, slots=True)
class Details:
    answer: FreshnessView
    path: list[Step]
    delays: Delays


def describe(backend: Backend, caller: Caller, key: str | ContentKey, zone: ZoneInfo) -> Details:
    """`key` is the exact name of a task or a chain, or the key of content."""
    answerer = Answerer(backend, caller, zone, ANSWER_FORECAST_TIMEOUT_S)
    subject, freshness = _require_visible(answerer, key), answerer.freshness
    answer = answerer.view(subject)
    return Details(
        answer,
        path_of(freshness, caller, subject),
        delays_of(backend, freshness, subject, answer.behind_since, zone),
    )


def _require_visible(answerer: Answerer, key: str | ContentKey) -> Subject:
    board, caller = answerer.snapshot.board, answerer.caller
    if isinstance(key, str):
        return access.require_visible(caller, board.setup.find(key), f"task or chain {quoted(key)}")
    state = board.content_map.by_key.get(key)
    if state is None or not subjects.sees_content(board, caller, state):
        raise NotFound("There is no such workbook or data source.")
    return state
