import pytest

from slotwise.replay.report.findings import format_change


@pytest.mark.parametrize(
    ("after", "shown"), [(9, "−99%"), (0, "−100%"), (930, "−50%"), (1860, "0%"), (5580, "+200%")]
)
def test_a_fall_is_a_hundred_percent_only_if_nothing_is_left(after, shown):
    assert format_change(31 * 60, after) == shown
