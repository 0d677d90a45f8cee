"""The report of a verification.

It is meant to be sent to strangers. So nothing goes into it but our own sentences, numbers and
versions, and an error is described by its class and code, since its text holds names.
"""

import contextlib
from collections.abc import Iterator
from enum import StrEnum

from pydantic import BaseModel

from slotwise.core.model.clock import format_duration
from slotwise.core.model.refusals import Refusal
from slotwise.handover.verify.assumptions import ASSUMPTIONS
from slotwise.store.db.database import DatabaseDown
from slotwise.tableau.errors import (
    OutOfScope,
    Rejected,
    TableauError,
    TableauRefused,
    TableauThrottled,
    TableauUnanswered,
)

CALL_ERRORS = (TableauError, Refusal, DatabaseDown)  # the last two are the relay's


class Outcome(StrEnum):
    HOLDS = "holds"
    DOES_NOT_HOLD = "does not hold"
    NOT_TRIED = "not tried"


class Finding(BaseModel):
    id: str
    assumption: str
    outcome: Outcome
    detail: str  # what was seen, or why it was not tried
    advice: str  # what to do if it does not hold, or how to check it by hand


class VerifyReport(BaseModel):
    findings: list[Finding]
    facts: dict[str, str]  # what was seen, and is neither right nor wrong


class NotTried(Exception):
    """A check cannot reach an answer. The message says why, and goes into the report."""


class Notes:
    """Gathers what the checks find."""

    def __init__(self) -> None:
        self.facts: dict[str, str] = {}
        self._found: dict[str, tuple[Outcome, str]] = {}

    def judge(self, id: str, holds: bool, seen: str = "") -> None:
        self._found[id] = Outcome.HOLDS if holds else Outcome.DOES_NOT_HOLD, seen

    def holds(self, id: str) -> bool:
        return id in self._found and self._found[id][0] is Outcome.HOLDS

    def skip(self, why: str, *ids: str) -> None:
        """Mark as not tried those of `ids` that have no finding yet."""
        for id in ids:
            self._found.setdefault(id, (Outcome.NOT_TRIED, why))

    def retract(self, why: str, *ids: str) -> None:
        self._found |= dict.fromkeys(ids, (Outcome.NOT_TRIED, why))

    @contextlib.contextmanager
    def trying(self, *ids: str) -> Iterator[None]:
        """If the block cannot go on, mark `ids` as not tried, and let the other checks run."""
        try:
            yield
        except NotTried as reason:
            self.skip(str(reason), *ids)
        except CALL_ERRORS as error:
            self.skip(describe_error(error), *ids)

    def report(self) -> VerifyReport:
        return VerifyReport(findings=list(map(self._finding, ASSUMPTIONS)), facts=self.facts)

    def _finding(self, id: str) -> Finding:
        assumption = ASSUMPTIONS[id]
        why = f"It needs {assumption.needs}." if assumption.needs else "Verify was stopped first."
        outcome, detail = self._found.get(id, (Outcome.NOT_TRIED, why))
        advice = {Outcome.DOES_NOT_HOLD: assumption.if_not, Outcome.NOT_TRIED: assumption.by_hand}
        return Finding(
            id=id,
            assumption=assumption.claim,
            outcome=outcome,
            detail=detail,
            advice=advice.get(outcome, ""),
        )


def describe_error(error: Exception) -> str:
    match error:
        case OutOfScope():
            return "The connected app's scopes do not cover the call."
        case Rejected():
            return f"Tableau refused with error {error.code:d}."
        case TableauThrottled():
            return "Tableau is limiting calls."
        case TableauUnanswered():
            return "Tableau's reply to a change was lost, or could not be used."
        case TableauRefused():
            return "A call to Tableau was refused."
        case TableauError():
            return "Tableau gave no usable reply."
    return "Slotwise's leader could not make the call."


def describe_skew(ahead_s: float) -> str:
    way = "ahead" if ahead_s > 0 else "behind"
    return f"{format_duration(abs(ahead_s))} {way}" if abs(ahead_s) >= 2 else "on time"


def yes_or_no(is_so: object) -> str:
    return "yes" if is_so else "no"
