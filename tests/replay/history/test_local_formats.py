from zoneinfo import ZoneInfo

import pytest

from slotwise.replay.history.model import HistoryError, ReadOptions
from slotwise.replay.history.reader import read_history
from tests.support.histories import PLAIN_COLUMNS, at, table


def with_times(*texts, **hints):
    return read_history(
        table(PLAIN_COLUMNS, *(["s", "t", text, 1] for text in texts)), ReadOptions(**hints)
    )


def times(*texts, **hints):
    return [job.submitted_at for job in with_times(*texts, **hints).jobs]


def durations(*texts, delimiter=";", **hints):
    rows = (["s", "t", "2027-03-01T05:00Z", text] for text in texts)
    history = read_history(table(PLAIN_COLUMNS, *rows, delimiter=delimiter), ReadOptions(**hints))
    return [job.duration_s for job in history.jobs]


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-16 17:05:00+00",
        "2027-03-16 17:05:00 UTC",
        "2027-03-16 12:05:00 -0500",
        "2027-03-16 5:05 PM",
        "20270316T170500Z",
        "2027/03/16 17:05",
        "3/16/2027 5:05:00\u202fPM",
        "3/16/27, 5:05 pm",
        "16/03/2027 5:05:00 p.\xa0m.",
        "16.03.2027 17:05:00",
        "16. 3. 2027 17:05",
        "16.3.2027 17.05.00",
        "16-03-2027 17:05",
        "16-Mar-27 17:05",
        "Tuesday, March 16th, 2027 at 5:05 PM",
        "Tue Mar 16 17:05:00 2027",
        "Tue, 16 Mar 2027 22:35:00 GMT+5:30",
        "16. März 2027 um 17:05",
        "mar. 16 mars 2027 17h05",
        "16 de março de 2027 17:05",
        "2027年3月16日 17:05",
        "2027. 3. 16. 오후 5:05:00",
        "46462.71181",
        "46462,7118055556",
        "1805216700",
        "1805216700000",
    ],
)
def test_a_time_is_read_in_local_formats(text):
    assert times(text) == [at("2027-03-16T17:05")]


def test_twelve_in_the_morning_is_midnight():
    assert times("3/16/2027 12:00 AM", "3/16/2027 12:00 PM") == [
        at("2027-03-16T00:00"),
        at("2027-03-16T12:00"),
    ]


def test_one_unambiguous_date_sets_the_order_for_the_whole_file():
    assert times("01/02/2027 05:00", "13/02/2027 05:00")[0] == at("2027-02-01T05:00")
    assert times("01/02/2027 05:00", "01/13/2027 05:00")[0] == at("2027-01-02T05:00")


def test_dates_that_could_be_either_need_the_option():
    with pytest.raises(HistoryError, match=r"01/02/2027.*--dates dmy.*--dates mdy"):
        times("01/02/2027 05:00")
    assert times("01/02/2027 05:00", dates="dmy") == [at("2027-02-01T05:00")]
    assert times("01/02/2027 05:00", dates="mdy") == [at("2027-01-02T05:00")]
    assert times("02/02/2027 05:00") == [at("2027-02-02T05:00")]


def test_dates_with_dots_have_the_day_first_and_that_is_said():
    history = with_times("01.02.2027 05:00 UTC")
    assert history.jobs[0].submitted_at == at("2027-02-01T05:00")
    assert "day.month.year" in history.notes[0]


def test_dates_that_contradict_each_other_or_the_option_are_refused():
    with pytest.raises(HistoryError, match="mixed"):
        times("13/02/2027 05:00", "02/14/2027 05:00")
    with pytest.raises(HistoryError, match="--dates mdy does not fit"):
        times("13/02/2027 05:00", dates="mdy")


def test_dates_with_no_time_of_day_are_refused():
    with pytest.raises(HistoryError, match="no time of day"):
        times("2027-03-01", "March 2, 2027")


def test_the_zone_applies_only_to_times_that_name_none():
    found = times("2027-07-01 07:00", "2027-07-01T05:00Z", zone=ZoneInfo("Europe/Berlin"))
    assert found == [at("2027-07-01T05:00")] * 2
    assert "read as UTC" in with_times("2027-07-01 07:00").notes[0]


def test_an_abbreviation_needs_its_zone_and_then_settles_the_repeated_hour():
    zone = ZoneInfo("America/Chicago")
    with pytest.raises(HistoryError, match="--timezone"):
        times("2027-11-07 01:30 CST")
    found = times("2027-11-07 01:30 CDT", "2027-11-07 01:30 CST", zone=zone)
    assert found == [at("2027-11-07T06:30"), at("2027-11-07T07:30")]
    assert "clock change repeats" in with_times("2027-11-07 01:30", zone=zone).notes[0]


@pytest.mark.parametrize(
    "text", ["1451.5", "1451,5", "1,451.5", "1.451,50", "1\u202f451,5", "1'451.5", "0:24:11.5"]
)
def test_a_duration_is_read_in_local_formats(text):
    assert durations(text) == [1451.5]


def test_other_values_in_the_column_resolve_an_ambiguous_decimal_mark():
    assert durations("1.451", "2,5") == [1451, 2.5]
    assert durations("1.451", "2.5") == [1.451, 2.5]
    assert durations("1,451", "1.451", delimiter=",") == [1451, 1.451]


def test_an_ambiguous_decimal_mark_needs_the_option():
    with pytest.raises(HistoryError, match="--decimal"):
        durations("1.451", "60")
    assert durations("1.451", decimal="comma") == [1451]
