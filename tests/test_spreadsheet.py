import pytest

from slotwise.spreadsheet import escape_formula, unescape_formula


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-2", "@SUM(A1)", "\tx", "\rx", " =1", "'=1"])
def test_what_looks_like_a_formula_gets_an_apostrophe_that_can_be_taken_off(cell):
    assert escape_formula(cell) == f"'{cell}"
    assert unescape_formula(escape_formula(cell)) == cell


@pytest.mark.parametrize("cell", ["", "Orders", "a=b", "'t Hooft", "2027-03-01"])
def test_other_text_stays_as_it_is(cell):
    assert escape_formula(cell) == unescape_formula(cell) == cell
