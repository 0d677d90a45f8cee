"""Translates other schedulers' cron syntax into the five fields of Debian's cron.

A pattern that Debian's cron accepts is left as it is. Any other is translated only if every
scheduler that accepts it gives it the same meaning.
"""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from slotwise.config.errors import ConfigError, config_error, quoted
from slotwise.config.fields.values import line
from slotwise.config.wording import Wording
from slotwise.core.model.recurrence import WEEKDAYS, Cron

MAX_CRON_CHARS = 500

_UTC = ZoneInfo("UTC")
_EXAMPLE = 'For example, "30 5 * * mon-fri".'
_MACROS = {
    "@minutely": "* * * * *",
    "@every_minute": "* * * * *",
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_RANGE = re.compile(r"(\w+)-(\w+)(?:/([0-9]+))?")
_LAST_OF_MONTH = re.compile(r"l(?P<before>[0-7])|(?P<after>[a-z]+?|[0-7])(?:l|#l|#-1)")


@dataclass(frozen=True, slots=True)
class _Field:
    title: str
    values: range
    hint: str
    names: tuple[str, ...] = ()

    def number(self, typed: str) -> int | None:
        if re.fullmatch("[0-9]+", typed):
            if self is _WEEKDAY and int(typed) == 7:
                return 0
            return int(typed) if int(typed) in self.values else None
        named = zip(self.values, self.names, strict=False)
        return next((n for n, name in named if len(typed) >= 3 and name.startswith(typed)), None)

    def format(self, number: int) -> str:
        return self.names[number - self.values.start][:3] if self.names else str(number)

    def shortened(self, word: re.Match[str]) -> str:
        number = self.number(word[0])
        return word[0] if number is None else self.format(number)


_MINUTE = _Field("minute", range(60), "Use 0 to 59.")
_HOUR = _Field("hour", range(24), "Use 0 to 23.")
_DAY = _Field("day of the month", range(1, 32), "Use 1 to 31, L or LW.")
_MONTH = _Field("month", range(1, 13), "Use 1 to 12, or jan to dec.", _MONTHS)
_WEEKDAY = _Field(
    "weekday",
    range(7),
    "Use mon to sun, or 0 to 7. The last Friday is friL, and the second Monday is mon#2.",
    tuple(day.lower() for day in (WEEKDAYS[-1], *WEEKDAYS[:-1])),
)
_FIELDS = (_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY)


def cron_pattern(raw: object) -> str:
    typed = " ".join(line(raw.expandtabs() if isinstance(raw, str) else raw).lower().split())
    _check_length(typed)
    parts = _five_fields(_expanded(typed))
    _refuse_unclear_weekdays(parts)
    terms = [
        [_translated(term, field) for term in part.split(",")]
        for part, field in zip(parts, _FIELDS, strict=True)
    ]
    expression = " ".join(map(",".join, terms))
    _check_length(expression)  # the stored form must pass the same check when it is loaded
    try:
        return Cron(_UTC, expression).expression
    except ValueError:
        raise _error_in(terms) from None


def _check_length(pattern: str) -> None:
    if len(pattern) > MAX_CRON_CHARS:
        raise config_error(f"a cron pattern has at most {MAX_CRON_CHARS} characters, written out")


def _expanded(typed: str) -> str:
    if typed in _MACROS:
        return _MACROS[typed]
    if typed.startswith("@every "):
        hint = Wording(
            "Use the key `every`, which counts from midnight.",
            "Choose Interval, which counts from midnight.",
        )
        raise config_error("@every does not say when its interval begins", hint)
    if typed.startswith("@"):
        raise config_error(f"{quoted(typed)} names no time", f"Use one of: {', '.join(_MACROS)}.")
    if typed.startswith(("tz=", "cron_tz=")):
        raise config_error(
            "a cron pattern holds no time zone",
            Wording("Give it in the schedule's `timezone`.", "Give it under Time zone."),
        )
    if wrapped := re.fullmatch(r"cron ?\((.*)\)", typed):  # as AWS writes it
        typed = wrapped[1]
    return re.sub(r"[–—]|\.\.", "-", re.sub(" ?, ?", ",", typed))


def _five_fields(typed: str) -> list[str]:
    """Drop the seconds that Quartz and Spring put first, and the year of Quartz and AWS."""
    parts, second, year = typed.split(), "0", "*"
    if len(parts) == 7 and "?" in (parts[3], parts[5]):
        second, *parts, year = parts
    elif len(parts) == 6 and "?" in (parts[2], parts[4]):
        *parts, year = parts
    elif len(parts) == 6 and _begins_with_seconds(parts):
        second, *parts = parts
    if len(parts) != len(_FIELDS):
        hint = "Leave out seconds, a year and a command. " if len(parts) > len(_FIELDS) else ""
        cause = "cron takes five fields: minute, hour, day, month and weekday"
        raise config_error(cause, hint + _EXAMPLE)
    if second not in ("0", "00"):
        hint = Wording(
            "For other seconds, use `every` or `daily`.",
            "For other seconds, choose Interval or Daily.",
        )
        raise config_error(f"cron fires at second 0 only, not at {quoted(second)}", hint)
    if year != "*":
        raise config_error(f"a schedule cannot be kept to the year {quoted(year)}")
    return parts


def _begins_with_seconds(six: list[str]) -> bool:
    day, weekday = six[3], six[5]
    is_named = weekday[:3].isalpha() and _WEEKDAY.number(weekday[:3]) is not None
    return "?" in (day, weekday) or (day == "*" and is_named)


def _refuse_unclear_weekdays(parts: list[str]) -> None:
    """Refuse weekday numbers beside a `?`. Quartz and AWS count Sunday as 1, and have no 0."""
    numbers = {int(it) for it in re.findall("[0-9]+", re.sub("[/#]-?[0-9]+", "", parts[4]))}
    if parts[2] == "?" and numbers and 0 not in numbers and parts[4] != "1-7":
        raise config_error(
            f'beside "?", the weekday {quoted(parts[4])} is unclear: 1 is Sunday in Quartz and '
            "AWS, and Monday in cron",
            "Write the days by name, such as mon-fri, mon#2 or friL.",
        )


def _translated(term: str, field: _Field) -> str:
    """Translate one term of a field. An unknown term is left as it is, and refused later."""
    if term == "?" and field in (_DAY, _WEEKDAY):
        return "*"
    if term == "last" and field is _DAY:
        return "l"
    if term.startswith("/") and field is not _WEEKDAY:
        return f"{field.values.start}{term}"
    if field is _WEEKDAY and (last := _LAST_OF_MONTH.fullmatch(term)):
        day = last["before"] or last["after"]
        number = day if day.isdigit() else field.number(day)
        return term if number is None else f"{number}l"
    return _unwrapped(re.sub("[a-z]+", field.shortened, term), field)


def _unwrapped(term: str, field: _Field) -> str:
    """Turn a range that wraps around, such as `sat-sun` or `22-2`, into a list."""
    found = _RANGE.fullmatch(term)
    if not found or (field is _WEEKDAY and found[2].lstrip("0") == "7"):
        return term
    start, end, step = field.number(found[1]), field.number(found[2]), int(found[3] or 1)
    is_from_7 = field is _WEEKDAY and found[1].lstrip("0") == "7"
    if start is None or end is None or not step or (start <= end and not is_from_7):
        return term
    if field is _DAY and step > 1:
        cause = f"{quoted(term)} steps over the end of the month, and months differ in length"
        raise config_error(cause, "List the days.")
    if step == 1 and not field.names:
        return f"{start}-{field.values[-1]},{field.values[0]}-{end}"
    onward = [*range(start, field.values.stop), *field.values]
    return ",".join(map(field.format, onward[: onward.index(end) + 1 : step]))


def _error_in(terms: list[list[str]]) -> ConfigError:
    for place, field in enumerate(_FIELDS):
        for term in terms[place]:
            try:
                Cron(_UTC, " ".join(term if each is field else "*" for each in _FIELDS))
            except ValueError:
                return config_error(*_explain_bad_term(term, field))
    return config_error("the date never comes: none of those months has such a day", _EXAMPLE)


def _explain_bad_term(term: str, field: _Field) -> tuple[str, str]:
    if re.match(r"[hr]\b|[0-9]*~", term):
        return f"{quoted(term)} leaves the {field.title} for the scheduler to pick", field.hint
    if field is _DAY and re.fullmatch("[0-9]+w|l-[0-9]+w?", term):
        what = "the nearest weekday" if term[0].isdigit() else "counting back from the last day"
        return f"{quoted(term)}: {what} is not supported", field.hint
    return f"{quoted(term)} is not a valid {field.title}", field.hint
