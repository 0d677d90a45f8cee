from zoneinfo import ZoneInfo

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.fields.ends import future_end
from tests.support.rig import at

BERLIN = ZoneInfo("Europe/Berlin")
NOW = at("2027-03-27 12:00")  # the clocks there go forward in the night


@pytest.mark.parametrize(
    ("typed", "in_utc", "is_duration"),
    [
        ("1d", "2027-03-28 12:00", True),
        ("90 min", "2027-03-27 13:30", True),
        ("18:00", "2027-03-27 17:00", False),
        ("6pm", "2027-03-27 17:00", False),
        ("13:00", "2027-03-28 11:00", False),
        ("2027-03-29", "2027-03-28 22:00", False),
        ("2027-03-29 06:00", "2027-03-29 04:00", False),
        ("2027/03/29 6:30", "2027-03-29 04:30", False),
        ("29 Mar 2027, 6:30 pm", "2027-03-29 16:30", False),
        ("2027-03-29 06:30:00 UTC", "2027-03-29 06:30", False),
        ("2027-03-29T06:30:00.250-04:00", "2027-03-29 10:30", False),
        ("18:00 UTC", "2027-03-27 18:00", False),
        ("2027-03-29t06:00z", "2027-03-29 06:00", False),
    ],
)
def test_an_end_is_a_duration_the_next_such_time_or_a_time(typed, in_utc, is_duration):
    assert future_end(typed, BERLIN, NOW) == (at(in_utc), is_duration)


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ("0s", "not in the future"),
        ("2027-03-27 12:30", "not in the future"),
        ("2001-01-01", "not in the future"),
        ("2072-03-27", "over a year away"),
        ("999999999999d", "over a year away"),
        ("90", "not a duration or a time"),
        ("-2h", "not a duration or a time"),
        ("2027-03-29 06.30", "not a duration or a time"),
        ("25:00", "not a duration or a time"),
        (" ", "empty"),
    ],
)
def test_any_other_end_is_refused(typed, problem):
    with pytest.raises(ConfigError, match=problem):
        future_end(typed, BERLIN, NOW)
