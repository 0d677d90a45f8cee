from hypothesis import given, settings
from hypothesis import strategies as st

from slotwise.core.freshness.findings import Fault, State
from slotwise.services.freshness.path import PathTable, Step, TableNews
from slotwise.web.path_drawing import MAX_COLUMNS, MAX_INPUTS, draw


def step(*inputs, state=State.FRESH, fault=None, tables=()):
    since = None if state is State.FRESH else 1.0
    return Step("task", "t", "s/t", state, since, fault, None, inputs, tuple(tables))


def failing(*inputs, **fields):
    return step(*inputs, state=State.FAILING, **fields)


def table(source, *writers):
    return PathTable(source, "t", TableNews.LOADED, 1.0, writers)


def boxes(box):
    return [box, *(it for each in box.inputs for it in boxes(each))]


def test_a_long_chain_keeps_both_ends_and_counts_the_steps_between():
    path = [*(failing(n + 1) for n in range(3000)), failing(3001, fault=Fault.RUN_FAILED), step()]
    drawn = boxes(draw(path))
    assert [it.number for it in drawn] == [0, 1, 2, None, 3000, 3001]
    assert drawn[3].fold.states == {State.FAILING: 2997}


def test_a_long_chain_that_is_fresh_is_cut_short():
    drawn = boxes(draw([*(step(n + 1) for n in range(20)), step()]))
    assert [it.is_cut for it in drawn] == [False] * (MAX_COLUMNS - 1) + [True]


def test_a_wide_fan_has_what_is_wrong_first_and_counts_the_rest():
    path = [failing(*range(1, 101)), *(step() for _ in range(99)), failing(fault=Fault.RUN_FAILED)]
    inputs = draw(path).inputs
    assert [it.number for it in inputs] == [100, 1, 2, 3, None]
    assert inputs[-1].fold.states == {State.FRESH: 96}


def test_a_source_whose_writer_has_failed_comes_before_the_others():
    tables = [*(table(f"s{n}") for n in range(9)), table("z", 1)]
    first, *_, last = draw([failing(tables=tables), failing(fault=Fault.RUN_FAILED)]).inputs
    assert (first.source.name, first.inputs[0].number) == ("z", 1)
    assert last.fold.tables == {TableNews.LOADED: 6}


def test_what_two_steps_share_is_drawn_once():
    drawn = boxes(draw([step(1, 2), step(3), step(3), step(4), step()]))
    assert [it.number for it in drawn] == [0, 1, 3, 4, 2] and drawn[-1].is_repeat


@settings(max_examples=40)
@given(st.lists(st.sets(st.integers(1, 12), min_size=1), min_size=1, max_size=40))
def test_any_path_fits_and_shows_its_first_cause(jumps):
    last = len(jumps)
    path = [failing(*{min(n + it, last) for it in each}) for n, each in enumerate(jumps)]
    drawing = draw([*path, failing(fault=Fault.RUN_FAILED)])
    assert drawing.columns <= MAX_COLUMNS and drawing.rows <= 24
    assert all(len(it.inputs) <= MAX_INPUTS for it in boxes(drawing))
    assert last in {it.number for it in boxes(drawing)}
