"""Routes for whether content is up to date, and for the refreshes that nobody uses."""

from typing import Annotated, Self
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query
from pydantic import Field, model_validator

from slotwise.api.inputs import MAX_NAMES, Input
from slotwise.asgi.inputs import BackendDep, CallerDep, Name
from slotwise.config.fields.model import validate_as
from slotwise.config.fields.times import ZoneName, format_exact_duration
from slotwise.config.unused import UnusedSpec
from slotwise.core.freshness.findings import State
from slotwise.services.freshness import report, unused
from slotwise.services.freshness.subjects import MAX_TYPED_CHARS
from slotwise.services.search import MAX_SEARCH_CHARS

MAX_PAGE = 100_000  # the order changes with the state, so one page can hold everything

router = APIRouter(tags=["freshness"])


class _PagedQuery(Input):
    site: Name | None = None
    offset: int = Field(default=0, ge=0, description="How many to skip")
    limit: int = Field(default=1000, ge=1, le=MAX_PAGE)


class FreshnessQuery(_PagedQuery):
    # Not a `Name`, which is trimmed: Tableau's names may end in spaces.
    name: list[Annotated[str, Field(max_length=MAX_TYPED_CHARS)]] = Field(
        default=[],
        max_length=MAX_NAMES,
        description="A task, a chain, a glob, or the path, id or address of content",
    )
    state: State | None = None
    search: str = Field(
        default="", max_length=MAX_SEARCH_CHARS, description="Words in the name, or a pattern"
    )
    timezone: ZoneName | None = Field(default=None, description="For the times in explanations")

    @model_validator(mode="after")
    def _names_are_all_answered(self) -> Self:
        if self.name and (self.state or self.search or self.offset):
            raise ValueError("Every name is answered, so leave out state, search and offset.")
        return self


class UnusedQuery(_PagedQuery):
    all: bool = Field(default=False, description="Also list those in use, or whose use is unknown")
    after: Name | None = Field(default=None, description="Try a rule, such as 32d")
    every: Name | None = Field(default=None, description="Its pace, such as 7d, or never")


@router.get("/freshness")
def list_freshness(
    backend: BackendDep, caller: CallerDep, query: Annotated[FreshnessQuery, Query()]
) -> list[report.FreshnessView]:
    """Whether each named thing is up to date or, with no name, everything that you may see."""
    zone = ZoneInfo(query.timezone) if query.timezone else None
    if query.name:
        return report.ask(backend, caller, query.name, zone, site=query.site)
    wanted = query.model_dump(exclude={"name", "timezone"})
    return report.list_freshness(backend, caller, **wanted, zone=zone, may_lag=False).items


@router.get("/unused")
def list_unused(
    backend: BackendDep, caller: CallerDep, query: Annotated[UnusedQuery, Query()]
) -> unused.UnusedReport:
    """The refreshes of content that nobody uses, most hours first, and what a rule saves."""
    return unused.unused_report(
        backend,
        caller,
        site=query.site,
        tried=_tried(query),
        everything=query.all,
        offset=query.offset,
        limit=query.limit,
    )


def _tried(query: UnusedQuery) -> UnusedSpec | None:
    """Either half of a rule is enough. The other is then that of the suggested rule."""
    if not (query.after or query.every):
        return None
    after = query.after or format_exact_duration(unused.SUGGESTED_RULE.after_s)
    every = query.every or format_exact_duration(unused.SUGGESTED_RULE.every_s)
    return validate_as(UnusedSpec, {"after": after, "every": every})
