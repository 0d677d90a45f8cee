"""Tableau fires on 1 May 2027, which is a Saturday, and a calendar here moves that firing."""

import pytest

from slotwise.config.keys import Key
from tests.handover.test_comparison import change
from tests.support.rig import at


@pytest.mark.parametrize(
    ("roll", "now", "doubt"),
    [
        ("next", "2027-05-02 12:00", "both sides make it, so wait until after 2027-05-03"),
        ("previous", "2027-04-30 12:00", "neither side makes it, so wait until after 2027-05-01"),
        ("next", "2027-04-30 12:00", None),
        ("next", "2027-05-04 12:00", None),
    ],
)
def test_a_cutover_between_a_firing_and_its_moved_time_is_doubted(bench, roll, now, doubt):
    bench.rig.now = at("2027-04-28 00:00")
    bench.refresh(bench.schedule(frequency="Monthly", month_days=["1"]))
    bench.take()
    bench.edit(Key("calendar", "bank"), {})
    change(bench, "schedule", "Nightly", calendar="bank", roll=roll)
    bench.rig.until(now)
    bench.tableau.jobs()
    assert [doubt in it for it in bench.plan().doubts] == ([True] if doubt else [])
