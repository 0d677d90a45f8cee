import pytest

FILE = """\
calendars:
  bank: {country: US}
schedules:
  payroll: {monthly: "06:00", days: [last], calendar: bank, roll: previous}
  board: {daily: "07:00", dates: [2027-12-23, 2027-12-24], calendar: bank}
  stray: {daily: "07:00", calendar: bnak}
"""


@pytest.fixture
def next_of(slotwise, tmp_path):
    (file := tmp_path / "calendars.yaml").write_text(FILE)
    return lambda *more: slotwise("next", *more, "--config", file, "--after", "2027-12-01")


def test_it_shows_a_moved_day_beside_the_firing_but_not_in_json(next_of):
    assert [" ".join(it.split()) for it in next_of("payroll", "--count", 1).out.splitlines()] == [
        "In UTC In UTC",
        "Thu 2027-12-30 06:00:00 UTC 2027-12-30T06:00:00Z",
        "Fri 2027-12-31 moved to Thu 2027-12-30, for New Year's Day (observed)",
    ]
    assert next_of("payroll", "--count", 1, "--json").json == ["2027-12-30T06:00:00Z"]


def test_it_says_where_a_list_ends(next_of):
    ended = next_of("board")
    assert "skipped, for Christmas Day (observed)" in ended.out
    assert (ended.code, ended.err) == (0, "After that, it never fires again.\n")


def test_it_refuses_a_calendar_that_the_files_lack(next_of):
    ended = next_of("stray")
    assert (ended.code, 'unknown calendar "bnak". Did you mean "bank"?' in ended.err) == (2, True)
