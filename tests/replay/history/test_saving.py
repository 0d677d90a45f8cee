import io
from datetime import datetime, timedelta

import openpyxl
import pytest

from slotwise.replay.history import sheets
from slotwise.replay.history import table as tables
from slotwise.replay.history.model import HistoryError, ReadOptions
from slotwise.replay.history.reader import read_history
from tests.support.histories import PLAIN_COLUMNS, table

ROWS = [
    ["finance", "Ventes d'été, Zürich", "2027-03-01T05:00:00Z", "1451.5"],
    ["sales", "Größe", "2027-03-01T06:00:00Z", "60"],
]
CLEAN = table(PLAIN_COLUMNS, *ROWS)


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


SAVED = {
    "with a byte-order mark": table(PLAIN_COLUMNS, *ROWS, encoding="utf-8-sig"),
    "as UTF-32": table(PLAIN_COLUMNS, *ROWS, encoding="utf-32"),
    "as UTF-16 with tabs": table(PLAIN_COLUMNS, *ROWS, delimiter="\t", encoding="utf-16"),
    "with semicolons": table(PLAIN_COLUMNS, *ROWS, delimiter=";").replace(b"1451.5", b"1.451,5"),
    "with old Mac line ends": CLEAN.replace(b"\r\n", b"\r"),
    "with no last line end": CLEAN.rstrip(),
    "under a title": table(["Jobs; by site, task"], [], PLAIN_COLUMNS, ROWS[0], ["", ""], ROWS[1]),
    "with other headers": table([" Site", "TASK", "Submitted At (UTC)", "Duration (s)"], *ROWS),
    "with a total and a footer": CLEAN
    + table(["Total", "", "", "1511.5"], ["(2 rows)"], PLAIN_COLUMNS),
    "as a workbook": workbook(
        About=[["Jobs of March"]],
        Jobs=[
            ["Exported for the BI team"],
            [None, *PLAIN_COLUMNS],
            [None, *ROWS[0][:2], datetime.fromisoformat("2027-03-01T05:00"), 1451.5],
            [None, *ROWS[1][:2], 46447.25, timedelta(minutes=1)],
        ],
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_history_gives_the_same_jobs_however_it_is_saved(how):
    history = read_history(SAVED[how])
    assert history.jobs == read_history(CLEAN).jobs
    assert not any(rows.is_unreadable for rows in history.left_out)


def test_a_second_sheet_of_jobs_gets_a_note():
    history = read_history(workbook(March=[PLAIN_COLUMNS, *ROWS], April=[PLAIN_COLUMNS, *ROWS]))
    assert history.notes == ['Only the sheet "March" was read, not "April".']


def test_a_missing_column_is_named_with_the_option_that_finds_it():
    data = table(["site", "Workbook", *PLAIN_COLUMNS[2:]], *ROWS)
    with pytest.raises(HistoryError, match=r"(?s)--column task=HEADER.*site, Workbook"):
        read_history(data)
    with pytest.raises(HistoryError, match='Did you mean "Workbook"'):
        read_history(data, ReadOptions({"task": "Workbok"}))
    assert read_history(data, ReadOptions({"task": "workbook"})).jobs == read_history(CLEAN).jobs


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (["s", "t", "soon", "1"], 'submitted_at is not a time: line 4 ("soon")'),
        (["s", "t", "0001-01-01T00:00Z", "1"], "submitted_at is not a time"),
        (["s", "t", ROWS[0][2], "inf"], "duration_s is not a number of seconds"),
        (["s", "t", ROWS[0][2], "-5"], "ends before it starts"),
        (["s", "t", ROWS[0][2], "1e30"], "runs for more than 30 days"),
        (["s", "t", ROWS[0][2], ""], "no duration"),
        (["", "t", ROWS[0][2], "1"], "site is blank"),
        (["s", "t", ROWS[0][2], "1", "451"], "more cells than the header has"),
    ],
)
def test_a_faulty_row_is_left_out_and_explained(row, cause):
    history = read_history(CLEAN + table(row))
    assert len(history.jobs) == 2
    assert cause in str(history.left_out[0])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (table(PLAIN_COLUMNS), "no jobs"),
        (b"[]", "no jobs"),
        (b'[{"site": ', "not valid JSON"),
        (b'{"site": 1}', "array of objects"),
        (table(*ROWS), "No header row"),
        (table([*PLAIN_COLUMNS, "Task"], *ROWS), "Two columns"),
        (CLEAN + b's,"t,2027-03-01T05:00Z,1\ns,t,2027-03-01T05:00Z,1\n', "line 4 is never closed"),
        (CLEAN + table(*[["s", "t", "soon", "1"]] * 3), "Most rows cannot be read"),
        (SAVED["as a workbook"][:2000], "damaged"),
        (b"\xd0\xcf\x11\xe0 and so on", "old format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(data, message):
    with pytest.raises(HistoryError, match=message):
        read_history(data)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(sheets, "MAX_BYTES"), (sheets, "_MAX_UNPACKED_BYTES"), (tables, "MAX_ROWS")],
)
def test_a_file_past_a_limit_is_refused(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(HistoryError, match="Export a shorter period"):
        read_history(SAVED["as a workbook"])


def test_utf_8_in_several_scripts_is_never_taken_for_a_code_page():
    titles = ["赖蓝吠呵" * 3, "Ventes été", "Müller Größe", "Orders"] * 4
    data = table(PLAIN_COLUMNS, *(["s", title, *ROWS[0][2:]] for title in titles))
    assert [job.title for job in read_history(data).jobs] == titles


def test_a_cell_that_a_crosstab_merges_counts_for_each_of_its_rows():
    rows = [[site, *ROWS[0][1:]] for site in ("finance", None, None, "sales")]
    book, saved = (
        openpyxl.load_workbook(io.BytesIO(workbook(Jobs=[PLAIN_COLUMNS, *rows]))),
        io.BytesIO(),
    )
    book.active.merge_cells("A2:A4")
    book.save(saved)
    assert [job.site for job in read_history(saved.getvalue()).jobs] == [*["finance"] * 3, "sales"]
