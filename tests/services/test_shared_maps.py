"""A snapshot shares the maps of the one before it, but only while they hold."""

import gc
import weakref

import pytest

from slotwise.core.freshness.answers import Freshness
from slotwise.core.lifecycle import lineage, loads
from slotwise.core.lifecycle.source_use import learn_connections
from slotwise.core.model.hosts import Connections
from slotwise.core.model.loads import Load, Report, Reporter, Way
from slotwise.services.snapshots import SnapshotCache
from tests.support.content import Site, refresh
from tests.support.loads import command, set_up
from tests.support.rig import Rig

TASKS = {
    "a/x": refresh("X"),
    "a/y": refresh("Y"),
    "a/unread": refresh("Z"),
    "a/dbt": command(writes={"dbt": "target", "source": "dw"}),
    "a/load": command(writes=["dw/raw"]),
}


@pytest.fixture
def site(database):
    rig = Rig(database)
    set_up(rig, TASKS)
    site = Site(rig).add_extract("X", tables=["orders"]).add_extract("Y")
    site.add("Board", reads=["X"]).read()
    rig.loaded("dw/orders", "dw/raw")
    rig.trigger("a/x", "a/y")
    rig.wait(600)
    return site


@pytest.fixture
def cache(database):
    return SnapshotCache(database, slow_build_s=3600)


def all_about(freshness):
    board = freshness.board
    inputs, names = board.input_map, board.setup.tasks
    return (
        [(inputs.inputs_of(it), inputs.parents_of(it), freshness.of_work(it)) for it in names],
        inputs.content_keys,
        {key: freshness.of_content(it) for key, it in board.content_map.by_key.items()},
    )


def fail_a_table(site):
    site.rig.loaded("dw/orders", outcome="failed")


def fail_a_new_spelling(site):
    site.rig.loaded("dw/marts.orders", outcome="failed")


def run_a_task(site):
    site.rig.trigger("a/x")
    site.rig.wait(600)


def publish_a_workbook(site):
    site.rig.wait(lineage.STAMP_EVERY_S)  # so that the time of each reading is stored too
    site.add("Other", reads=["Y"]).read()


def read_other_lineage(site):
    site.add_extract("Y", reads=["X"]).read()


def learn_of_a_view(site):
    site.rig.loaded("dw/orders", outcome="tested", selects_from=("dw/raw",))


def learn_of_a_writer(site):
    report = Report((Load("dw/orders"),), Way.DBT)
    loads.note_writer(site.rig.engine.board, report, Reporter(task="a/dbt"))
    site.rig.settle()


def learn_an_id(site):
    board = site.rig.engine.board
    found = Connections((), board.setup.tasks["a/unread"].target, "Z", "Z", board.now)
    learn_connections(board, {"a/unread": found})
    site.rig.settle()


def edit_a_task(site):
    set_up(site.rig, TASKS | {"a/y": refresh("Y", after=["a/x"])})


@pytest.mark.parametrize(
    ("change", "is_shared"),
    [
        (fail_a_table, True),
        (fail_a_new_spelling, True),
        (run_a_task, True),
        (publish_a_workbook, True),
        (read_other_lineage, False),
        (learn_of_a_view, False),
        (learn_of_a_writer, False),
        (learn_an_id, False),
        (edit_a_task, False),
    ],
)
def test_a_snapshot_answers_as_a_new_board_would(site, cache, change, is_shared):
    first = cache.latest()
    before = all_about(first.freshness)
    change(site)
    second = cache.latest()
    assert all_about(second.freshness) == all_about(Freshness(site.rig.board())) != before
    assert (second.board.input_map is first.board.input_map) == is_shared
    assert all_about(Freshness(first.board)) == before


def test_a_shared_map_does_not_keep_its_first_board_alive(site, cache):
    inputs, board = cache.latest().board.input_map, weakref.ref(cache.latest().board)
    fail_a_table(site)
    assert cache.latest().board.input_map is inputs
    gc.collect()
    assert board() is None
