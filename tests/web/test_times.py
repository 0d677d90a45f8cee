from zoneinfo import ZoneInfo

import pytest

from slotwise.services.views import local_time


@pytest.mark.parametrize(
    ("zone", "instant", "shown"),
    [
        ("UTC", 1_603_585_800, "00:30 UTC"),
        ("Europe/Berlin", 1_603_585_800, "02:30 CEST"),
        ("Europe/Berlin", 1_603_589_400, "02:30 CET"),
        ("Asia/Dubai", 1_603_585_800, "04:30 UTC+04"),
    ],
)
def test_a_time_of_day_names_its_zone(zone, instant, shown):
    assert local_time(ZoneInfo(zone), instant) == f"Sun 25 Oct 2020 {shown}"
