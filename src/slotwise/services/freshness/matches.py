"""What someone may mean by what they typed, for a page on which they can choose."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

from slotwise.core.model.refusals import NotFound
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.freshness import report, subjects
from slotwise.services.freshness.report import LIST_FORECAST_TIMEOUT_S, Answerer, FreshnessView
from slotwise.services.search import MAX_SEARCH_CHARS

MAX_MATCHES = 20


@dataclass(frozen=True, slots=True)
class Matches:
    first: list[FreshnessView]
    total: int
    note: str = ""  # what was assumed to find them
    refusal: str = ""  # if so, these only have the words in their names


def find_matches(backend: Backend, caller: Caller, typed: str, zone: ZoneInfo) -> Matches:
    """It looks in every site that the caller may see."""
    answerer = Answerer(backend, caller, zone, LIST_FORECAST_TIMEOUT_S)
    try:
        found, note = subjects.Finder(answerer.snapshot, caller).find(typed)
    except NotFound as refusal:
        if len(typed) > MAX_SEARCH_CHARS:
            return Matches([], 0, refusal=str(refusal))
        near = report.list_freshness(backend, caller, search=typed, limit=MAX_MATCHES, zone=zone)
        return Matches(near.items, near.total, refusal=str(refusal))
    return Matches([answerer.view(it) for it in found[:MAX_MATCHES]], len(found), note)
