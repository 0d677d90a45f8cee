from zoneinfo import ZoneInfo

from slotwise.core.model.clock import HOUR
from slotwise.web.charts import TimeAxis, ceiling


def test_ticks_fall_on_round_times_of_the_viewers_day():
    axis = TimeAxis(0, 6 * HOUR, ZoneInfo("Asia/Kolkata"))
    assert list(axis.ticks())[:2] == [(0.5 * HOUR, "06:00"), (1.5 * HOUR, "07:00")]


def test_a_bar_is_cut_at_the_ends_of_the_axis_and_never_vanishes():
    axis = TimeAxis(100, 200, ZoneInfo("UTC"))
    assert (axis.x(0), axis.width(0, 150), axis.width(150, 900)) == ("0.00%", "50.00%", "50.00%")
    assert axis.width(150, 150) == "0.15%"


def test_an_axis_ends_at_a_round_number():
    assert [ceiling(most) for most in (0, 4.2, 40, 81, 999)] == [1, 6, 40, 100, 1000]
