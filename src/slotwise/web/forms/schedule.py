"""The form for a schedule."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import available_timezones

from slotwise.config.fields.times import SHORT_WEEKDAYS
from slotwise.web.forms.calendar import DateLines
from slotwise.web.forms.fields import (
    Choice,
    CommaList,
    Field,
    Flag,
    MultiChoice,
    NameField,
    Variant,
    Zone,
)
from slotwise.web.forms.form import FieldGroup, Form

ZONES = sorted(zone for zone in available_timezones() if "/" in zone or zone == "UTC")
_PATTERNS = ("daily", "weekly", "monthly", "every", "cron")
_TIMES_OF_DAY = ("daily", "weekly", "monthly", "between", "cron")
_DAYS = [(day, day.title()) for day in SHORT_WEEKDAYS]


def _times(pattern: str) -> Field:
    hint = "One time of day or several, such as 05:00, 13:30."
    title, only = f"{pattern.title()} at", ("pattern", pattern)
    return CommaList(pattern, "At", title=title, hint=hint, required=True, only=only)


_PATTERN = (
    Variant(
        "pattern",
        "Repeats",
        [(it, "Interval" if it == "every" else it.title()) for it in _PATTERNS],
    ),
    *map(_times, ("daily", "weekly", "monthly")),
    Field("every", "Every", hint="Such as 15m or 2h.", required=True, only=("pattern", "every")),
    Field(
        "between",
        "Between",
        placeholder="All day",
        hint="Such as 08:00-18:00.",
        only=("pattern", "every"),
    ),
    Field(
        "cron",
        "Cron pattern",
        hint="Minute, hour, day, month and weekday, such as 30 5 * * mon-fri.",
        required=True,
        only=("pattern", "cron"),
    ),
    MultiChoice(
        "days",
        "On",
        _DAYS,
        title="Days",
        hint="None ticked is every day.",
        only=("pattern", "daily", "every"),
        empty_is_all=True,
    ),
    MultiChoice(
        "days",
        "On",
        _DAYS,
        title="Days",
        alias="week_days",
        required=True,
        only=("pattern", "weekly"),
    ),
    CommaList(
        "days",
        "On days",
        title="Days",
        alias="month_days",
        hint="Such as 1, 15, last or first mon. Leave it empty to give business days or dates.",
        only=("pattern", "monthly"),
    ),
)
_ROLLS = [
    ("", "Automatic"),
    ("skip", "Skip it"),
    ("next", "Next business day"),
    ("previous", "Previous business day"),
]
_WITH_OWN_DAYS = ("pattern", "daily", "monthly", "every")
_OTHER_DAYS = (
    Choice(
        "roll",
        "On a day off",
        _ROLLS,
        hint="Automatic moves monthly firings to the next business day, and skips others.",
    ),
    CommaList(
        "business_days",
        "On business days",
        hint="Such as 3, last or -2, counted in each month or in the calendar's periods.",
        wide=True,
        only=_WITH_OWN_DAYS,
    ),
    DateLines(
        "dates", "On dates", hint="One on each line, such as 2027-03-31.", only=_WITH_OWN_DAYS
    ),
)
_BEHAVIOUR = (
    Flag("enabled", "Enabled", True),
    Flag("serial", "Run its tasks one at a time"),
)
_CATCH_UP = (
    Field(
        "catch_up.within",
        "Still run if late by at most",
        placeholder="Automatic",
        hint="Such as 6h. 0 never catches up.",
    ),
    Field("catch_up.unless_next_within", "Unless the next firing is within", placeholder="4h"),
)


def schedule_form(default_zone: str, calendars: Sequence[str] = (), *, is_new: bool) -> Form:
    zone = Field("timezone", "Time zone", placeholder=default_zone, wide=True, suggestions=ZONES)
    in_zone = Zone(zone.name, {"": default_zone})
    pattern = [replace(it, zone=in_zone) if it.key in _TIMES_OF_DAY else it for it in _PATTERN]
    calendar = Choice("calendar", "Calendar", [("", "None"), *((it, it) for it in calendars)])
    naming = [FieldGroup("", [NameField("name", "Name", required=True)])] if is_new else []
    return Form(
        [
            *naming,
            FieldGroup("When", [*pattern, zone, *_BEHAVIOUR]),
            FieldGroup("Business days and dates", [calendar, *_OTHER_DAYS], folded=True),
            FieldGroup("After an outage", _CATCH_UP, folded=True),
        ]
    )
