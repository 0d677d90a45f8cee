"""Sources, and what a task says that it reads."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.errors import Problem, config_error, quoted, raise_any
from slotwise.config.fields import values
from slotwise.config.fields.model import Model
from slotwise.config.fields.times import Seconds, duration_between
from slotwise.config.loads import MAX_TABLES, table
from slotwise.config.schedules import PatternSpec
from slotwise.core.model.calendars import Calendar
from slotwise.core.model.closures import timetable
from slotwise.core.model.hosts import Host
from slotwise.core.model.setup import Closure, Source

MAX_HOSTS = 1000
MAX_CLOSURES = 100

_ANY_DAY = 1_800_000_000.0
_HOST = re.compile(
    r"(?:(?P<scheme>[a-z][a-z0-9+_.-]*)://)?"
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>\w[\w.-]*))"
    r"(?:\\[\w$#-]+)?"  # connections are matched by their server, and not by its instance
    r"(?:[:,](?P<port>[0-9]{1,5}))?/?"
)


def host(raw: object) -> Host:
    typed = values.label(raw).lower()
    if "@" in typed:
        raise config_error("the host holds a user name or a password", "Take it out.")
    if not (found := _HOST.fullmatch(typed)) or not 0 < int(found["port"] or 1) < 2**16:
        hint = "Write it as db.example.com, db.example.com:1521 or oracle://db.example.com."
        raise config_error(f"{quoted(typed)} is not a host", hint)
    port = int(found["port"]) if found["port"] else None
    return Host(found["ipv6"] or found["name"].rstrip("."), port, found["scheme"])


def _source_or_table(raw: object) -> str:
    return table(raw) if "/" in values.line(raw) else values.work_name(raw)


def _as_list(raw: object) -> object:
    return raw if isinstance(raw, list | tuple) else [raw]


Reads = Annotated[list[str], Field(max_length=MAX_TABLES), values.sorted_set_of(_source_or_table)]


class ClosureSpec(PatternSpec):
    """One entry of `closed`: the times at which a source closes, and for how long."""

    lasts_s: Annotated[Seconds, duration_between("1m", "90d")] = Field(alias="for")


class SourceSpec(Model):
    """One entry of `sources`."""

    hosts: Annotated[
        list[str], Field(max_length=MAX_HOSTS), values.sorted_set_of(lambda raw: str(host(raw)))
    ] = Field(default=[])
    concurrent: Annotated[int, values.whole_between(1, 10_000)] | None = None
    closed: Annotated[
        list[ClosureSpec], Field(max_length=MAX_CLOSURES), BeforeValidator(_as_list)
    ] = Field(default=[])
    description: values.Text = ""

    @model_validator(mode="after")
    def _opens(self) -> Self:
        raise_any(self.opening_problems(None))
        return self

    def opening_problems(self, calendars: Mapping[str, Calendar] | None) -> list[Problem]:
        """Closures on `dates` end, so they do not count. Nor do those whose calendar is unknown."""
        lasting = tuple(
            Closure(it.pattern("UTC", calendars), it.lasts_s)
            for it in self.closed
            if not it.dates and (calendars is not None or not it.calendar)
        )
        if not timetable((Source("", closed=lasting),), _ANY_DAY).is_never_open:
            return []
        hint = "Shorten `for`. To keep all work away from it, pause the source."
        return [Problem(("closed",), None, "the source would never be open", hint)]

    def resolved(self, name: str, default_zone: str, calendars: Mapping[str, Calendar]) -> Source:
        closed = tuple(
            Closure(it.pattern(default_zone, calendars), it.lasts_s) for it in self.closed
        )
        return Source(name, tuple(map(host, self.hosts)), self.concurrent, closed)
