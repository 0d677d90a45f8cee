"""The output of a command that is still running."""

import random
from itertools import pairwise
from statistics import median

import pytest
from sqlalchemy import insert, text

from slotwise.executors.local.output import HEAD_BYTES, TAIL_BYTES, OutputBuffer
from slotwise.store.runs.outputs import AttemptOutput, outputs_of, save_outputs
from slotwise.store.runs.purge import delete_runs
from slotwise.store.tables.work import outputs
from tests.support.installations import contents

KEPT_BYTES = HEAD_BYTES + TAIL_BYTES


def save(database, text, complete=False, attempt="x"):
    with database.write() as transaction:
        save_outputs(transaction, [AttemptOutput(1, "finance", attempt, text, complete)])


def stored(database):
    with database.read() as connection:
        return outputs_of(connection, 1)


def pieces(database):
    return contents(database)["output_pieces"]


def written_bytes(database):
    """Return how much has been written to the database's write-ahead log so far."""
    if database.is_sqlite:
        return database.file.with_name(f"{database.file.name}-wal").stat().st_size
    with database.read() as connection:
        return connection.scalar(text("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def test_a_line_after_much_output_costs_a_small_write(database):
    printed, rng = OutputBuffer([]), random.Random(1)
    printed.feed(rng.randbytes(150_000).hex().encode())
    save(database, printed.text())
    totals = [written_bytes(database)]
    for number in range(10):
        printed.feed(f"line {number}\n".encode())
        save(database, printed.text())
        totals.append(written_bytes(database))
    # SQLite writes whole pages, and PostgreSQL may vacuum meanwhile.
    assert 0 < median(after - before for before, after in pairwise(totals)) < 20_000
    assert stored(database) == {"x": printed.text()}


@pytest.mark.parametrize("first_bytes", [0, HEAD_BYTES - 9, KEPT_BYTES - 9, 2 * KEPT_BYTES])
def test_the_text_is_the_keepers_however_the_output_arrives(database, first_bytes):
    printed, rng = OutputBuffer([]), random.Random(first_bytes)
    words = ["a", "é", "数", "😀", "\n[", "\n[7 bytes of output cut]\n"]
    sizes = [1, 2, 3, 5, 200, 300, TAIL_BYTES - 2, TAIL_BYTES + 1]
    stream = "".join(rng.choices(words, [9, 9, 9, 9, 3, 1], k=50_000)).encode() * 20
    at = 0
    for size in [first_bytes + 4, *[3] * 5, *rng.choices(sizes, k=15)]:
        printed.feed(stream[at : (at := at + size)])
        save(database, printed.text())
        assert stored(database) == {"x": printed.text()}


def test_what_is_cut_is_not_kept_and_dots_share_a_row(database):
    printed = OutputBuffer([])
    for _ in range(20):
        printed.feed(b"y" * 50_000)
        save(database, printed.text())
    before = pieces(database)
    assert sum(len(piece["text"]) for piece in before) < KEPT_BYTES + 100_000
    for _ in range(20):
        printed.feed(b".")
        save(database, printed.text())
    assert len(pieces(database)) == len(before) + 1


def test_a_late_shorter_copy_changes_nothing(database):
    save(database, "abc")
    save(database, "ab")
    assert stored(database) == {"x": "abc"}


def test_the_complete_output_takes_the_place_of_its_own_pieces_only(database):
    save(database, "first", attempt="x")
    save(database, "second", attempt="y")
    save(database, "first, and last", complete=True, attempt="x")
    save(database, "first, and", attempt="x")
    assert stored(database) == {"x": "first, and last", "y": "second"}
    assert [piece["attempt_id"] for piece in pieces(database)] == ["y"]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_the_leader_does_not_wait_for_a_node_that_is_adding_a_piece(database):
    save(database, "a")
    with database.write() as adding:
        save_outputs(adding, [AttemptOutput(1, "finance", "x", "ab", False)])
        save(database, "abc", complete=True)
    assert stored(database) == {"x": "abc"}


def test_output_so_far_that_was_stored_in_one_row_is_shown_until_there_is_more(database):
    row = {"run_id": 1, "site": "finance", "attempt_id": "x", "text": "a", "complete": False}
    with database.write() as transaction:
        transaction.connection.execute(insert(outputs), row)
    assert stored(database) == {"x": "a"}
    save(database, "ab")
    assert stored(database) == {"x": "ab"}


def test_the_purge_takes_the_pieces_of_a_run_that_never_completed_them(database):
    save(database, "a")
    with database.write() as transaction:
        delete_runs(transaction, [1])
    assert pieces(database) == []
