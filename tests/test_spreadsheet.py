import pytest

from slotwise.spreadsheet import as_text, from_text


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-2", "@SUM(A1)", "\tx", "\rx", " =1", "'=1"])
def test_what_looks_like_a_formula_gets_an_apostrophe_that_can_be_taken_off(cell):
    assert as_text(cell) == f"'{cell}"
    assert from_text(as_text(cell)) == cell


@pytest.mark.parametrize("cell", ["", "Orders", "a=b", "'t Hooft", "2027-03-01"])
def test_other_text_stays_as_it_is(cell):
    assert as_text(cell) == from_text(cell) == cell
