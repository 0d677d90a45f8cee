"""The page of refreshes that nobody uses."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from slotwise.asgi.inputs import BackendDep, CallerDep
from slotwise.config.errors import ConfigError
from slotwise.config.fields.bounded import BoundedModel
from slotwise.config.fields.model import validate_as
from slotwise.config.fields.times import format_exact_duration
from slotwise.config.unused import STOPPED, UnusedSpec
from slotwise.services import access
from slotwise.services.freshness.unused import SUGGESTED_RULE, UnusedReport, unused_report
from slotwise.web.forms.form import format_problem
from slotwise.web.inputs import SiteDep
from slotwise.web.rendering import render

PAGE_ROWS = 50

router = APIRouter()


class UnusedQuery(BoundedModel):
    try_after: str = ""
    try_every: str = ""
    everything: bool = False
    after: int = Field(default=0, ge=0, le=10**9)  # the rows on earlier pages


@router.get("/unused")
def show_unused(
    request: Request,
    backend: BackendDep,
    caller: CallerDep,
    site: SiteDep,
    query: Annotated[UnusedQuery, Query()],
) -> Response:
    typed = {"after": query.try_after.strip(), "every": query.try_every.strip()}
    tried, errors = _read_rule(typed)
    report = unused_report(
        backend,
        caller,
        site=site,
        tried=tried,
        everything=query.everything,
        offset=query.after,
        limit=PAGE_ROWS,
    )
    return render(
        request,
        "unused/list.html",
        status_code=422 if errors else 200,
        report=report,
        query=query,
        tried=tried.body() if tried else None,
        typed=typed if tried or errors else _rule_to_begin_with(report),
        errors=errors,
        suggested=_as_typed(SUGGESTED_RULE.after_s, SUGGESTED_RULE.every_s),
        as_typed=_as_typed,
        sees_all=access.sees_all_of(caller, site or ""),
    )


def _read_rule(typed: dict[str, str]) -> tuple[UnusedSpec | None, dict[str, str]]:
    """Returns the rule that was typed, if any, and what is wrong with each of its fields."""
    given = {key: text for key, text in typed.items() if text}
    try:
        return validate_as(UnusedSpec, given) if given else None, {}
    except ConfigError as error:
        return None, {str(it.path[0]): format_problem(it) for it in error.problems}


def _rule_to_begin_with(report: UnusedReport) -> dict[str, str]:
    rule = next((it.rule for it in report.sites if it.rule), SUGGESTED_RULE)
    return _as_typed(rule.after_s, rule.every_s)


def _as_typed(after_s: float, every_s: float | None) -> dict[str, str]:
    every = STOPPED if every_s is None else format_exact_duration(every_s)
    return {"after": format_exact_duration(after_s), "every": every}
