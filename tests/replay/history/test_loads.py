from zoneinfo import ZoneInfo

import pytest

from slotwise.replay.history.loads import PastLoad, read_loads
from slotwise.replay.history.model import HistoryError, ReadOptions
from tests.support.histories import at, table

HEADER = ["loaded_at", "source", "table"]
ORDERS = PastLoad(at("2027-03-21T05:00:00"), "dw/orders")


def test_a_file_from_a_german_spreadsheet_is_read_in_the_zone_that_is_named():
    rows = [["Loads"], [], ["Table", "Source", "Loaded At"], ["Größe", "dw", "21.03.2027 07:00"]]
    data = table(*rows, ["orders", "dw", "21.03.2027 06:00"], delimiter=";", encoding="cp1252")
    found = read_loads(data, ReadOptions(zone=ZoneInfo("Europe/Berlin")))
    assert found.loads == [ORDERS, PastLoad(ORDERS.at + 3600, "dw/Größe")]
    assert "Windows-1252" in found.notes[0]


def test_names_lose_their_quotes_and_the_guard_against_formulas():
    names = ['"a"."b"', "'=sum", "NA"]
    found = read_loads(table(HEADER, *(["2027-03-21T05:00Z", "dw", it] for it in names)))
    assert [it.table for it in found.loads] == ["dw/=sum", "dw/NA", "dw/a.b"]


def test_rows_that_are_no_loads_are_counted_by_cause():
    good = ["2027-03-21T05:00Z", "dw", "orders", "loaded"]
    others = [["2027-03-22T05:00Z", "dw", "orders", "failed"], ["soon", "dw", "orders"], ["Total"]]
    found = read_loads(table([*HEADER, "outcome"], good, good, *others))
    assert found.loads == [ORDERS]
    assert list(map(str, found.left_out)) == [
        "1 × the same load again: line 3",
        "1 × failed, or still under way: line 4",
        '1 × loaded_at is not a time: line 5 ("soon")',
        "1 × a total: line 6",
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([HEADER[:2], ["2027-03-21T05:00Z", "dw"]], 'There is no "table"'),
        ([HEADER, ["2027-03-21", "dw", "orders"]], "no time of day"),
        ([HEADER, ["01/02/2027 05:00", "dw", "orders"]], "--dates dmy"),
        ([HEADER, ["00:10.1", "dw", "orders"]], "only minutes and seconds"),
        ([HEADER, ["2027-03-21T05:00Z", "dw", ""]], "table is blank"),
        ([HEADER, ["2027-03-21T05:00Z", "dw", "x" * 1001]], "not the name of a source and a table"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(rows, cause):
    with pytest.raises(HistoryError, match=cause):
        read_loads(table(*rows))
