"""Parsers for durations, times of day, days and time zones, as people type them."""

import re
from datetime import UTC, datetime, time, timedelta
from functools import cache, lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, PlainSerializer

from slotwise.config.errors import config_error, quoted, suggestion
from slotwise.config.fields.values import line
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.recurrence import LAST, ORDINALS, WEEKDAYS, MonthDay

SHORT_WEEKDAYS = tuple(day[:3].lower() for day in WEEKDAYS)

_UNITS_S = {
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), MINUTE),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    "ms": 0.001,
}
_AMOUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]+) *")
_DURATION = re.compile(f"(?:{_AMOUNT.pattern}){{1,5}}")
_TIME = re.compile(r"([0-9]{1,2})(?::([0-5][0-9])(?::([0-5][0-9]))?)?\s*(?:([ap])\.?m\.?)?")
_SPAN = re.compile(r"[-–—]| to ")
_DAY_GROUPS = {"weekdays": "mon-fri", "weekends": "sat-sun", "weekend": "sat-sun"}
_NTH = {word: nth for nth, word in ORDINALS.items()} | {"1st": 1, "2nd": 2, "3rd": 3, "4th": 4}
_GENERAL_HINT = "Use the IANA name of a city that keeps your time, such as Europe/Berlin."
_OFFSET = re.compile(r"(etc/)?(?:gmt|utc|ut)?([-+−–])([0-9]{1,2})(?::?([0-5][0-9]))?")


@lru_cache(maxsize=1024)
def duration_s(typed: str) -> float:
    if typed == "0":
        return 0.0
    amounts = _AMOUNT.findall(typed.lower()) if _DURATION.fullmatch(typed.lower()) else []
    if not amounts or any(unit not in _UNITS_S for _, unit in amounts):
        hint = "Give a number and its unit, such as 45s, 90m, 1h30m or 2d."
        raise config_error(f"{quoted(typed)} is not a duration", hint)
    return round(sum(float(number) * _UNITS_S[unit] for number, unit in amounts), 3)


def format_exact_duration(seconds: float) -> str:
    """Format a duration in its canonical form, such as `1h30m`, without rounding."""
    left_ms, words = round(seconds * 1000), ""
    # People say 36h and 7d, not 1d12h and 168h.
    in_days = seconds > DAY and seconds % DAY == 0
    for unit in ("d",) if in_days else ("h", "m", "s", "ms"):
        count, left_ms = divmod(left_ms, round(_UNITS_S[unit] * 1000))
        words += f"{count}{unit}" if count else ""
    return words or "0s"


def duration_between(least: str, most: str) -> BeforeValidator:
    def read(raw: object) -> float:
        seconds = duration_s(line(raw))
        if not duration_s(least) <= seconds <= duration_s(most):
            raise config_error(f"expected a duration from {least} to {most}")
        return seconds

    return BeforeValidator(read)


def time_of_day(raw: object) -> time:
    typed = line(raw)
    if match := _TIME.fullmatch(typed.lower()):
        hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
        if match[4] and 1 <= hour <= 12:
            return time(hour % 12 + (12 if match[4] == "p" else 0), minute, second)
        if not match[4] and match[2] and hour < 24:
            return time(hour, minute, second)
    hint = "Write it from 00:00 to 23:59, such as 05:00 or 18:30."
    raise config_error(f"{quoted(typed)} is not a time of day", hint)


def window(raw: object) -> tuple[time, time]:
    ends = [end.strip() for end in _SPAN.split(line(raw))] if isinstance(raw, str) else []
    if len(ends) != 2 or not all(ends):
        raise config_error("expected two times of day", "Write them as 08:00-18:00.")
    return time_of_day(ends[0]), time() if ends[1] == "24:00" else time_of_day(ends[1])


def weekdays(raw: object) -> list[int]:
    """Read one day, or a span such as `mon-fri`, as day numbers. Monday is 0."""
    typed = line(raw).lower()
    first, *rest = _SPAN.split(_DAY_GROUPS.get(typed, typed), maxsplit=1)
    start, end = _weekday(first.strip()), _weekday((rest or [first])[0].strip())
    return [(start + step) % 7 for step in range((end - start) % 7 + 1)]


def _weekday(typed: str) -> int:
    for number, day in enumerate(WEEKDAYS):
        if len(typed) >= 3 and f"{day.lower()}s".startswith(typed):
            return number
    hint = f"Use {', '.join(SHORT_WEEKDAYS)}, a span such as mon-fri, or a list of these."
    raise config_error(f"{quoted(typed)} is not a day of the week", hint)


def month_day(raw: object) -> MonthDay:
    typed = line(raw).lower()
    number = re.fullmatch(r"([0-9]{1,2})(?:st|nd|rd|th)?", typed)
    if number and 1 <= int(number[1]) <= 31:
        return MonthDay(int(number[1]))
    match typed.split():
        case ["last"] | ["last", "day"]:
            return MonthDay(LAST)
        case [nth, day] if nth in _NTH:
            return MonthDay(_NTH[nth], _weekday(day))
    hint = 'Use 1 to 31, "last", or first to fourth or last with a weekday, such as "first mon".'
    raise config_error(f"{quoted(typed)} is not a day of the month", hint)


def format_month_day(day: MonthDay) -> int | str:
    if day.weekday is not None:
        return f"{ORDINALS[day.nth]} {SHORT_WEEKDAYS[day.weekday]}"
    return "last" if day.nth == LAST else day.nth


def business_day(raw: object) -> int:
    """Read a business day's number in its month. One below zero counts back from the end."""
    typed = line(raw).lower().replace("−", "-").replace("–", "-")
    number = re.fullmatch(r"([-+]?[0-9]{1,2})(?:st|nd|rd|th)?", typed)
    if found := int(number[1]) if number and abs(int(number[1])) <= 31 else _NTH.get(typed):
        return found
    hint = 'Use 1 to 31, "last", or a count back from the end: -2 is the one before the last.'
    raise config_error(f"{quoted(typed)} is not a business day's number", hint)


def zone_name(raw: object) -> str:
    """Return a zone's IANA name. The hint for an unknown one never changes the time meant."""
    typed = line(raw)
    key = typed.lower().replace(" ", "_")
    if found := _zones().get(key):
        return found
    offset = _OFFSET.fullmatch(key.replace("_", ""))
    hint = _offset_hint(offset) if offset else _place_hint(key)
    raise config_error(f"unknown time zone {quoted(typed)}", hint)


def _offset_hint(typed: re.Match[str]) -> str:
    etc, sign, hours, minutes = typed.groups()
    if etc:
        return f"Under Etc/ the sign is reversed: Etc/GMT-2 is UTC+02:00. {_GENERAL_HINT}"
    offset = timedelta(hours=int(hours), minutes=int(minutes or 0)) * (1 if sign == "+" else -1)
    if not offset:
        return 'Did you mean "UTC"?'
    steady = [zone for zone in _zones().values() if _keeps_all_year(zone, offset)]
    if not steady:
        return _GENERAL_HINT
    zone = max(steady, key=lambda zone: (zone.startswith("Etc/"), "/" in zone, zone))
    sign_note = " (IANA reverses the sign)" if zone.startswith("Etc/") else ""
    return (
        f"Did you mean {quoted(zone)}? It has that offset all year{sign_note}. "
        "If your clocks change in summer, name a city, such as Europe/Berlin."
    )


def _keeps_all_year(zone: str, offset: timedelta) -> bool:
    now = datetime.now(UTC)
    months = (now + timedelta(days=days) for days in range(0, 366, 14))
    return all(each.astimezone(ZoneInfo(zone)).utcoffset() == offset for each in months)


def _place_hint(key: str) -> str:
    """Suggest only the same place: not America/Cordoba for Europe/Cordoba, or EST for EEST."""
    area, _, city = key.rpartition("/")
    same_city = [
        zone
        for known, zone in _zones().items()
        if known.endswith(f"/{city}") and known.startswith(area)
    ]
    if same_city:
        return f"Did you mean {' or '.join(map(quoted, same_city))}?"
    places = (zone for zone in _zones().values() if not zone.startswith("Etc/"))
    return suggestion(key, places, _GENERAL_HINT) if area else _GENERAL_HINT


@cache
def _zones() -> dict[str, str]:
    # "localtime" would differ from node to node.
    return {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime"})}


Seconds = Annotated[float, PlainSerializer(format_exact_duration)]
Duration = Annotated[Seconds, duration_between("1ms", "3650d")]
DurationOrZero = Annotated[Seconds, duration_between("0s", "3650d")]
Interval = Annotated[Seconds, duration_between("10ms", "1h")]  # for polls and request timeouts
ZoneName = Annotated[str, BeforeValidator(zone_name)]
