"""The base class and the time formats of everything that the services return."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, PlainSerializer, WithJsonSchema

from slotwise.core.model.clock import Instant


def iso_time(instant: float) -> str:
    """Format a time in UTC. The length is always the same, so that times sort as text."""
    moment = datetime.fromtimestamp(instant, UTC)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def local_time(
    zone: ZoneInfo, instant: Instant, seconds: bool = False, now: Instant | None = None
) -> str:
    """Format a time with its zone, and as much of the date as sets it apart from today."""
    moment = datetime.fromtimestamp(instant, zone)
    today = datetime.now(zone) if now is None else datetime.fromtimestamp(now, zone)
    clock = f"{moment:%H:%M:%S}" if seconds else f"{moment:%H:%M}"
    name = f"{moment:%Z}"  # only an offset, such as +04, where the zone has no abbreviation
    clock += f" {name}" if name.isalpha() else f" UTC{name}"
    if moment.date() == today.date():
        return clock
    year = "" if abs(moment - today).days < 180 else f" {moment.year}"
    return f"{moment:%a} {moment.day} {moment:%b}{year} {clock}"


Time = Annotated[
    float,
    PlainSerializer(iso_time, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


class View(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)
