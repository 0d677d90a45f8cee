"""The form for a calendar."""

from collections.abc import Sequence
from dataclasses import dataclass

from slotwise.config.keys import Body
from slotwise.web.forms.fields import Field, FormValues, NameField, TextArea, first_value
from slotwise.web.forms.form import FieldGroup, Form
from slotwise.web.forms.merging import merge_sets


@dataclass(frozen=True)
class DateLines(TextArea):
    """A list with one date on each line, in any order."""

    def show(self, body: Body) -> FormValues:
        return {self.name: ["\n".join(self.stored(body) or ())]}

    def combine(self, was: FormValues, theirs: FormValues, yours: FormValues) -> FormValues | None:
        lines = merge_sets(*map(self._lines, (was, theirs, yours)))
        return None if lines is None else {self.name: ["\n".join(lines)]}

    def _lines(self, typed: FormValues) -> list[str]:
        return list(filter(None, map(str.strip, first_value(typed, self.name).splitlines())))


_WEEKEND = Field(
    "weekend",
    "Weekend",
    placeholder="Automatic",
    hint="Such as fri, sat, or none. If empty: the country's, or else Saturday and Sunday.",
)
_OWN_DAYS = (
    DateLines(
        "holidays",
        "Holidays",
        hint="One on each line, with a name if you like: 2027-11-26 Day after Thanksgiving.",
    ),
    DateLines(
        "workdays",
        "Working days",
        hint="One on each line. They are business days even at the weekend or on a public holiday.",
    ),
)
_PERIODS = DateLines(
    "periods",
    "First day of each period",
    hint="One on each line. Schedules then count business days in these, and not in months. "
    "End with the first day of the next year.",
)


def calendar_form(
    countries: Sequence[str] = (), markets: Sequence[str] = (), *, is_new: bool
) -> Form:
    naming = [FieldGroup("", [NameField("name", "Name", required=True)])] if is_new else []
    public = (
        Field("country", "Country", hint="A code or a name, such as US.", suggestions=countries),
        Field("subdivision", "Subdivision", hint="A state or a region, such as CA or Scotland."),
        Field("market", "Market", hint="In place of a country, such as NYSE.", suggestions=markets),
    )
    return Form(
        [
            *naming,
            FieldGroup("Public holidays and the weekend", [*public, _WEEKEND]),
            FieldGroup("Your own days", _OWN_DAYS),
            FieldGroup("Fiscal periods", [_PERIODS], folded=True),
        ]
    )
