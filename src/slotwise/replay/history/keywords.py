"""Parses the cells that hold one of a few words: a kind, a result, a priority, yes or no."""

from functools import lru_cache

from slotwise.core.model.setup import CRITICAL_PRIORITY, DEFAULT_PRIORITY, Kind
from slotwise.core.model.status import Trigger
from slotwise.replay.history.layouts import normalize_word
from slotwise.replay.history.model import NotAJob, UnreadableRow
from slotwise.replay.history.numbers import strip_decimals

UNFINISHED = "unfinished when exported"

_KINDS = {
    **{kind.value: (kind, False) for kind in Kind},
    "refreshextract": (Kind.EXTRACT, False),
    "extractrefresh": (Kind.EXTRACT, False),
    "incrementextract": (Kind.EXTRACT, True),
    "runflow": (Kind.FLOW, False),
    "subscriptionnotification": (Kind.SUBSCRIPTION, False),
    "singlesubscriptionnotify": (Kind.SUBSCRIPTION, False),
}
_YES = "t true y yes 1 x on wahr ja vrai oui verdadero si vero verdadeiro sim waar"
_NO = "f false n no 0 off falsch nein faux non falso nao onwaar nee"
_FLAGS = {"": False} | dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_FLAGS |= {normalize_word(it): it is Trigger.MANUAL for it in Trigger}  # as `run_now`
_FAILURES = ("fail", "error", "cancel", "timeout", "timedout", "abort")
_NO_JOBS = {
    "coalesced": "coalesced into other work",
    "skipped": "skipped",
    "lost": "lost, so its end is unknown",
    **dict.fromkeys(("queued", "held", "starting", "running"), UNFINISHED),
    **dict.fromkeys(("pending", "inprogress"), UNFINISHED),
}

# The same few texts recur in every row.
_cached = lru_cache(maxsize=256)


@_cached
def parse_kind(text: str, is_tableau: bool) -> tuple[Kind, bool]:
    """Returns the kind, and whether the text says that the refresh is incremental."""
    if not text and not is_tableau:
        return Kind.EXTRACT, False
    found = _KINDS.get(normalize_word(text).removesuffix("viabridge").removesuffix("s"))
    if found is None:
        if is_tableau and text:
            raise NotAJob("system job", text)
        raise UnreadableRow("unknown kind", text)
    if found[0] is Kind.CHAIN:
        raise NotAJob("a chain's own run, which takes no slot")
    return found


@_cached
def parse_succeeded(text: str) -> bool:
    """Reads a status word or Tableau's finish code, where 1 is failed and 2 is cancelled."""
    status = normalize_word(strip_decimals(text))
    if status in _NO_JOBS:
        raise NotAJob(_NO_JOBS[status])
    return not (status in ("1", "2") or status.startswith(_FAILURES))


@_cached
def parse_priority(text: str, is_tableau: bool) -> int | None:
    if not text:
        return None
    if normalize_word(text) == "critical":
        return CRITICAL_PRIORITY
    digits = strip_decimals(text)
    if not digits.isdecimal() or len(digits) > 3 or int(digits) > 100:
        raise UnreadableRow("priority is not from 0 to 100", text)
    # Tableau writes its default priority on every job, so that value is not an admin's choice.
    return None if is_tableau and int(digits) == DEFAULT_PRIORITY else max(int(digits), 1)


@_cached
def parse_flag(text: str, field: str) -> bool:
    found = _FLAGS.get(normalize_word(strip_decimals(text)))
    if found is None:
        raise UnreadableRow(f"{field} is neither true nor false", text)
    return found
