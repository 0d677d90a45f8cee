"""Parsers for dates and lists of them, as people type them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from time import strptime
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator

from slotwise.config.errors import ConfigError, config_error, quoted
from slotwise.config.fields import values

MAX_DATES = 2000
MAX_NAME_CHARS = 100

_YEARS = range(2000, 2101)
_MIDNIGHT = r"(?:[ T]00:00(?::00(?:\.0+)?)?)?"  # spreadsheets and databases add it
_FORMATS = {
    "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}": ("%Y %m %d",),
    "[0-9]{8}": ("%Y%m%d",),
    "[0-9]{1,2}[- ][a-z]{3,9}[- ][0-9]{4}": ("%d %b %Y", "%d %B %Y"),
    "[a-z]{3,9} [0-9]{1,2},? [0-9]{4}": ("%b %d %Y", "%B %d %Y"),
}
_DATE = re.compile(f"(?:({')|('.join(_FORMATS)})){_MIDNIGHT}(?=$|[:,]? )", re.IGNORECASE)
_YEAR_LAST = re.compile(r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}")
# A comma may also stand in a holiday's name, or before a year.
_SEPARATOR = re.compile(
    rf"[\r\n]+|[,;] *(?=$|{_YEAR_LAST.pattern}|{'|'.join(_FORMATS)})", re.IGNORECASE
)
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th|\.)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# What follows a date may be a time, or the end of a span.
_NOT_A_NAME = re.compile(
    rf"^(?:to|until|till|through|thru|and) |^[0-9]+:|^[\W\d]+$|{_YEAR_LAST.pattern}"
    rf"|^(?:{_DAY} {_MONTH}|{_MONTH} {_DAY})$",
    re.IGNORECASE,
)
_HINT = "Write it as year, month and day, such as 2027-11-26."

T = TypeVar("T")


def named_day(raw: object) -> tuple[date, str]:
    """Read a date, and the name that may follow it."""
    if isinstance(raw, dict):
        raise config_error("expected a date", f"{_HINT} A holiday's name follows with no colon.")
    typed = " ".join(values.text(raw).split())
    typed = values.label(typed)
    if not (found := _DATE.match(typed)):
        if _YEAR_LAST.match(typed):
            raise config_error(f"{quoted(typed)} does not start with its year", _HINT)
        raise _not_a_date(typed)
    name = typed[found.end() :].lstrip(" ,:-–")
    if _NOT_A_NAME.search(name) or _DATE.search(name):
        raise _not_one_date(typed)
    if len(name) > MAX_NAME_CHARS:
        raise config_error(f"a holiday's name has at most {MAX_NAME_CHARS} characters")
    assert found.lastindex
    words = re.sub("[-/., ]+", " ", found[found.lastindex])
    for layout in list(_FORMATS.values())[found.lastindex - 1]:
        with suppress(ValueError):
            parsed = date(*strptime(words, layout)[:3])
            if parsed.year in _YEARS:
                return parsed, name
    raise _not_a_date(typed)


def day(raw: object) -> date:
    found, name = named_day(raw)
    if name:
        raise _not_one_date(values.line(raw))
    return found


def read_dates(raw: object, read: Callable[[Any], T]) -> list[T]:
    """Read a list, or text in which lines or commas part the dates."""
    if isinstance(raw, str):
        parts = [part for part in _SEPARATOR.split(raw, MAX_DATES + 1) if part.strip()]
        raw = parts[0] if len(parts) == 1 else parts
    if isinstance(raw, list | tuple) and len(raw) > MAX_DATES:
        raise config_error(f"a list has at most {MAX_DATES:,} dates", "Take out the oldest.")
    return values.read_list(raw, read)


def _not_a_date(typed: str) -> ConfigError:
    return config_error(f"{quoted(typed)} is not a date from {_YEARS[0]} to {_YEARS[-1]}", _HINT)


def _not_one_date(typed: str) -> ConfigError:
    hint = "List each day by itself, with no time of day."
    return config_error(f"{quoted(typed)} is not one date", hint)


Dates = Annotated[list[date], BeforeValidator(lambda raw: sorted(set(read_dates(raw, day))))]
