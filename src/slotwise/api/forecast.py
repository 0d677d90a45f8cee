"""The route for the forecast."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from slotwise.api.inputs import Input, Name, TheBackend, TheCaller
from slotwise.services import forecast
from slotwise.services.backend import LONGEST_FORECAST_H

router = APIRouter(tags=["overview"])


class ForecastQuery(Input):
    hours: float = Field(default=24, gt=0, le=LONGEST_FORECAST_H, description="How far ahead")
    site: Name | None = None
    environment: Name | None = None


@router.get("/forecast")
def look_ahead(
    backend: TheBackend, caller: TheCaller, query: Annotated[ForecastQuery, Query()]
) -> forecast.ForecastView:
    """The runs that are live or to come, as they are expected to go."""
    return forecast.look_ahead(backend, caller, query.hours, query.site, query.environment)
