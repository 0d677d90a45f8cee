from zoneinfo import ZoneInfo

import pytest

from slotwise.axes import ceiling, duration_axis, time_axis
from slotwise.core.model.clock import HOUR


def test_ticks_fall_on_round_times_of_the_viewers_day():
    axis = time_axis(0, 6 * HOUR, ZoneInfo("Asia/Kolkata"))
    labels = [(at, axis.format_value(at)) for at in axis.ticks]
    assert labels[:2] == [(0.5 * HOUR, "06:00"), (1.5 * HOUR, "07:00")]


def test_a_bar_is_cut_at_the_ends_of_the_axis_and_never_vanishes():
    axis = time_axis(100, 200, ZoneInfo("UTC"))
    assert (axis.x(0), axis.width(0, 150), axis.width(150, 900)) == ("0.00%", "50.00%", "50.00%")
    assert axis.width(150, 150) == "0.15%"


def test_an_axis_ends_at_a_round_number():
    assert [ceiling(most) for most in (0, 4.2, 40, 81, 999)] == [1, 6, 40, 100, 1000]


@pytest.mark.parametrize(
    ("max_s", "labels"),
    [(0, "0s 1s"), (200, "0s 1m 2m 3m 4m"), (40_000, "0s 3h 6h 9h 12h"), (500_000, "0s 2d 4d 6d")],
)
def test_an_axis_of_durations_has_round_steps(max_s, labels):
    axis = duration_axis("Wait", max_s)
    assert " ".join(map(axis.format_value, axis.ticks)) == labels
