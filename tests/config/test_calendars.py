import subprocess
import sys

import jsonschema
import pytest
import yaml

from slotwise.config.documents import canonical_body
from slotwise.config.file.export import export
from slotwise.config.file.json_schema import json_schema
from slotwise.config.keys import Key
from slotwise.config.resolve import resolve, resolve_changed
from tests.config.files import applied, refused

BANK = Key("calendar", "bank")
FILE = """\
timezone: UTC
calendars:
  bank:
    country: NO
    weekend: [sun]
    holidays: [2027-11-26 Day after, 2027-12-24]
    workdays: 2027-05-17
    periods: [2027-01-01, 2027-02-01]
schedules:
  close: {monthly: "06:00", business_days: [last, -2, 3], calendar: bank}
  board: {daily: "07:00", dates: [2027-02-18], calendar: bank, roll: previous}
  plain: {daily: "05:00"}
sources:
  erp: {closed: {monthly: "18:00", business_days: last, calendar: bank, for: 12h}}
"""


def stored(keys):
    return applied(f"calendars: {{bank: {{{keys}}}}}")[BANK]


def test_an_export_applies_unchanged_and_fits_the_schema():
    documents = applied(FILE)
    assert documents[BANK]["country"] == "NO"
    assert documents[Key("schedule", "close")]["business_days"] == [3, -2, "last"]
    assert applied(export(documents)) == documents
    jsonschema.validate(yaml.safe_load(export(documents)), json_schema())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("country: uk", {"country": "GB"}),
        ("country: Germany, subdivision: thuringen", {"country": "DE", "subdivision": "TH"}),
        ("country: united states, subdivision: California", {"country": "US", "subdivision": "CA"}),
        ("country: USA, subdivision: us-ny", {"country": "US", "subdivision": "NY"}),
        ("market: nyse", {"market": "NYSE"}),
        ("market: London Stock Exchange", {"market": "XLON"}),
        ("weekend: 'Friday, Saturday'", {"weekend": ["fri", "sat"]}),
        ("weekend: []", {"weekend": "none"}),
        ("holidays: '2027-12-24: Eve, at last'", {"holidays": ["2027-12-24 Eve, at last"]}),
        ("workdays: '2027-01-09; Jan 2, 2027'", {"workdays": ["2027-01-02", "2027-01-09"]}),
    ],
)
def test_values_are_read_as_people_type_them(typed, meant):
    assert stored(typed) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "2027-02-01",
        "2027-2-1",
        "2027/02/01",
        "2027.02.01",
        "20270201",
        "1 Feb 2027",
        "01-FEB-2027",
        "February 1, 2027",
        "2027-02-01 00:00:00",
        "2027-02-01T00:00",
    ],
)
def test_a_date_is_read_if_it_can_mean_only_one_day(typed):
    assert stored(f"holidays: ['{typed}']") == {"holidays": ["2027-02-01"]}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("country: Germny", "Did you mean DE (Germany)"),
        ("country: England", "Give the country GB, with the subdivision ENG."),
        ("country: Qqq", "Use its ISO code"),
        ("country: US, subdivision: Califronia", "Did you mean CA (California)"),
        ("country: DE, subdivision: Bavaria", "BY (Bayern)"),
        ("subdivision: CA", "a subdivision needs its country"),
        ("market: London", "Did you mean XLON (London Stock Exchange)"),
        ("country: US, market: NYSE", "not both"),
        ("holidays: [01/02/2027]", 'holidays[0]: "01/02/2027" does not start with its year'),
        ("holidays: [2027-02-29]", "is not a date"),
        ("holidays: [2207-02-01]", "is not a date from 2000 to 2100"),
        ("holidays: [Nov 26, 2027]", '"Nov 26" is not a date'),
        ("holidays: [2027-12-24 to 2027-12-31]", "is not one date"),
        ("holidays: [2027-12-24 - 31 Dec]", "is not one date"),
        ("holidays: [24 Dec 2027 - January 2nd]", "is not one date"),
        ("holidays: [2027-12-24 - 31]", "is not one date"),
        ("holidays: [2027-12-24 to 31 Dec]", "is not one date"),
        ("holidays: [2027-12-24 - 12-31]", "is not one date"),
        (f"holidays: [20271224 {'x' * 191}]", "at most 100 characters"),
        ("holidays: [2027-12-24 12:00]", "is not one date"),
        ("holidays: [{2027-12-24: Eve}]", "with no colon"),
        ("workdays: [2027-12-24 Eve]", "is not one date"),
        ("holidays: 2027-12-24, workdays: 2027-12-24", "is listed as a holiday too"),
        ("weekend: mon-sun", "would have no business day"),
        ("periods: [2027-01-01]", "this period has no end"),
        ("periods: [2027-01-01, 2072-02-01]", "longer than 53 weeks"),
        (f"holidays: [{'2027-01-01, ' * 2001}]", "at most 2,000 dates"),
    ],
    ids=lambda it: it[:30],
)
def test_a_wrong_calendar_is_refused_with_the_cause(typed, message):
    assert message in refused(f"calendars: {{bank: {{{typed}}}}}")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("daily: 05:00, calendar: bnak", 'unknown calendar "bnak". Did you mean "bank"?'),
        ("monthly: 05:00, business_days: 3", "business_days: this needs a calendar"),
        ("daily: 05:00, roll: next", "roll: this needs a calendar"),
        ("daily: 05:00, calendar: bank, roll: forward", "Use one of: skip, next, previous."),
        ("monthly: 05:00, calendar: bank, business_days: 0", "is not a business day's number"),
        ("monthly: 05:00, calendar: bank, business_days: 1, days: 1", "does not go with `days`"),
        ("monthly: 05:00, calendar: bank, business_days: 1, roll: next", "Take out `roll`."),
        ("weekly: 05:00, calendar: bank, business_days: 1", "does not go with `weekly`"),
        ("cron: '0 5 * * *', dates: 2027-01-01", "does not go with `cron`"),
        ("daily: 05:00, dates: []", "would never fire"),
    ],
)
def test_a_wrong_schedule_is_refused_with_the_cause(typed, message):
    assert message in refused(f"calendars: {{bank: }}\nschedules: {{s: {{{typed}}}}}")


def test_a_calendar_in_use_cannot_be_deleted():
    without = "timezone: UTC\nschedules:" + FILE.partition("schedules:")[2]
    problems = refused(without, applied(FILE), prune=True)
    assert "sources.erp.closed[0].calendar: the calendar" in problems
    assert "schedules.close.calendar: the calendar" in problems


def test_backups_keep_to_no_calendar():
    assert "is for the schedules of tasks" in refused("backups: {calendar: bank}")


def test_a_source_must_open_by_the_calendar_as_it_will_be():
    closed = "sources: {erp: {closed: {daily: 00:00, for: 24h, calendar: bank}}}"
    documents = applied(f"timezone: UTC\ncalendars: {{bank: }}\n{closed}")
    always = "timezone: UTC\ncalendars: {bank: {weekend: none}}\n"
    assert "the source would never be open" in refused(always + closed, documents)


def test_an_edit_of_a_calendar_reaches_only_what_uses_it():
    documents = applied(FILE)
    before = resolve(documents)
    documents[BANK] = documents[BANK] | {"weekend": ["fri"]}
    after = resolve_changed(documents, before, [BANK])
    assert after == resolve(documents)
    assert after.schedules["close"] != before.schedules["close"]
    assert after.sources["erp"] != before.sources["erp"]
    assert after.schedules["plain"] is before.schedules["plain"]


def test_the_holidays_are_loaded_only_for_a_calendar_that_needs_them():
    program = """
import sys
from slotwise.config.keys import Key
from slotwise.config.resolve import resolve
for body in ({"holidays": ["2027-11-26"]}, {"country": "US"}):
    resolve({Key("calendar", "c"): body})
    print("holidays" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\nTrue\n"


def test_two_columns_pasted_from_a_spreadsheet_are_dates_and_their_names():
    pasted = {"holidays": "2027-12-24\tEve\r\n2027-05-03\tMay Day"}
    body = canonical_body(Key("calendar", "c"), pasted)
    assert body == {"holidays": ["2027-05-03 May Day", "2027-12-24 Eve"]}
