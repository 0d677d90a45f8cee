"""Exports that went through a spreadsheet, or are read by an admin outside UTC."""

import io
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from slotwise.replay.history.model import HistoryError, ReadOptions
from slotwise.replay.history.reader import read_history
from tests.support.histories import at, table

HEADER = ["Job Type", "Item Name", "Created At", "Started At", "Completed At"]
TIMED = [*HEADER, "Job Execution Duration"]
CHICAGO = ZoneInfo("America/Chicago")


def job(start="05:00:10", end="05:24:21", title="Orders"):
    return ["RefreshExtracts", title, *(f"2027-03-01 {it}" for it in (start, start, end))]


def workbook(*rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def test_tableaus_times_stay_utc_whatever_the_zone_unless_their_column_is_named():
    data = table(HEADER, job())
    history = read_history(data, ReadOptions(zone=CHICAGO))
    assert history.jobs[0].submitted_at == at("2027-03-01T05:00:10")
    assert "--column submitted_at=HEADER" in history.notes[0]
    named = read_history(data, ReadOptions({"submitted_at": "Created At"}, zone=CHICAGO))
    assert named.jobs[0].submitted_at == at("2027-03-01T11:00:10")


def test_a_header_that_says_utc_is_believed():
    data = table(["site", "task", "submitted_at (UTC)", "duration_s"], ["s", *job()[1:3], 1])
    assert read_history(data, ReadOptions(zone=CHICAGO)).jobs[0].submitted_at == at(
        "2027-03-01T05:00:10"
    )


@pytest.mark.parametrize(
    ("save", "written", "end", "duration_s"),
    [
        (table, "1.451", "05:24:21", 1451),
        (table, "1,451", "05:00:11", 1.451),
        (table, "1.451", "05:00:11", 1.451),
        (table, "600", "05:00:11", 600),
        (workbook, 1.45, "05:24:20", 1450),
        (workbook, 1, "05:16:50", 1000),
    ],
)
def test_the_start_and_the_end_tell_thousands_from_decimals(save, written, end, duration_s):
    assert read_history(save(TIMED, [*job(end=end), written])).jobs[0].duration_s == duration_s


def test_times_that_lost_their_seconds_are_noted():
    assert "no seconds" in read_history(table(HEADER, job("05:00", "05:24"))).notes[0]
    assert read_history(table(HEADER, job("05:00:00", "05:24:00"))).notes == []


def test_times_that_lost_their_dates_are_refused_with_the_cause():
    with pytest.raises(HistoryError, match="a spreadsheet dropped the dates"):
        read_history(table(HEADER, [*job()[:2], "00:10.1", "00:10.3", "24:21.0"]))


def test_lines_that_a_spreadsheet_took_for_cells_are_read_from_text_and_named_in_a_workbook():
    clean = table(HEADER, job(), job(title='North, "new"'), job(title="South; old"))
    cells = [[line] for line in clean.decode().splitlines()]
    assert read_history(table(*cells, delimiter=";")) == read_history(clean)
    with pytest.raises(HistoryError, match="Each row is in one cell"):
        read_history(workbook(*cells))
