"""Routes for reporting loads, and for listing them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query
from fastapi.exceptions import RequestValidationError
from pydantic import BeforeValidator, Field, SkipValidation, ValidationError, model_validator

from slotwise.api.inputs import MAX_NAMES, Input, to_instant
from slotwise.asgi.inputs import BackendDep, CallerDep, Name, RunId
from slotwise.config.fields import values
from slotwise.core.model.loads import Load, Outcome, Report, Way
from slotwise.services import access
from slotwise.services.loads import listing, reporting
from slotwise.services.loads.limits import MAX_LOADS
from slotwise.store.loads import LoadFilter

MAX_PAGE = 1000

router = APIRouter(tags=["loads"])

_Version = Annotated[str, BeforeValidator(values.text)]  # it is often a number


class NewLoad(Input):
    table: str = Field(description="source/table")
    outcome: Outcome = Outcome.LOADED
    at: datetime | None = None
    version: _Version | None = None
    failed_tests: list[str] = Field(default=[])
    passed_tests: list[str] = Field(default=[])
    selects_from: list[str] | None = Field(default=None, description="The tables under a view")

    def to_load(self) -> Load:
        tests = tuple(self.failed_tests), tuple(self.passed_tests)
        under = None if self.selects_from is None else tuple(self.selects_from)
        return Load(self.table, self.outcome, to_instant(self.at), self.version, *tests, under)


class NewReport(Input):
    """Either `tables`, which share `at`, `version` and `failed`, or `loads`."""

    tables: list[str] = Field(default=[], max_length=MAX_LOADS, description="Each is source/table")
    at: datetime | None = Field(default=None, description="When they were loaded; by default, now")
    version: _Version | None = Field(default=None, description="The same again is a repeat")
    failed: bool = False
    loads: list[NewLoad] = Field(default=[], max_length=MAX_LOADS)
    key: str | None = Field(default=None, description="A second report with it is a repeat")
    way: Literal["api", "dbt"] = "api"

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.tables) == bool(self.loads):
            raise ValueError("give either tables or loads")
        if self.loads and (self.at or self.version is not None or self.failed):
            raise ValueError("at, version and failed go with tables; each of loads has its own")
        return self

    def to_report(self) -> Report:
        outcome, at = Outcome.FAILED if self.failed else Outcome.LOADED, to_instant(self.at)
        alike = (Load(it, outcome, at, self.version) for it in dict.fromkeys(self.tables))
        return Report((*alike, *(it.to_load() for it in self.loads)), Way(self.way), self.key)


class LoadsQuery(Input):
    name: list[values.Line] = Field(
        default=[], max_length=MAX_NAMES, description="A source, or source/table"
    )
    site: Name | None = Field(default=None, description="Only what its work reads or writes")
    outcome: list[Literal["loaded", "failed", "under_way"]] = Field(default=[])
    way: Way | None = None
    since: datetime | None = Field(default=None, description="Loaded then or later")
    before: RunId | None = Field(default=None, description="The last id of the page before")
    limit: int = Field(default=50, ge=1, le=MAX_PAGE)


@router.post("/loads")
def report_loads(
    backend: BackendDep, caller: CallerDep, body: SkipValidation[NewReport]
) -> reporting.Receipt:
    """Report that tables were loaded. The reply comes once the report is stored."""
    access.require_reporter(caller)
    raw: object = body  # bytes if it was not declared as JSON, as with a plain `curl -d`
    try:  # FastAPI would do this on the event loop, where a large report holds up every request
        given = (
            NewReport.model_validate_json(raw)
            if isinstance(raw, bytes)
            else NewReport.model_validate(raw)
        )
    except ValidationError as error:
        findings = [{**it, "loc": ("body", *it["loc"])} for it in error.errors()]
        raise RequestValidationError(findings) from None
    return reporting.report(backend, caller, given.to_report())


@router.get("/loads")
def list_loads(
    backend: BackendDep, caller: CallerDep, query: Annotated[LoadsQuery, Query()]
) -> list[listing.LoadView]:
    """Loads, the last one heard of first."""
    outcomes = [Outcome(it) for it in query.outcome]
    wanted = LoadFilter(outcomes, query.way, to_instant(query.since), query.before)
    return listing.list_loads(backend, caller, query.name, query.site, wanted, query.limit)
