from dataclasses import asdict

from slotwise.store import definitions, stored_state
from tests.support.rig import Rig, extract, tableau


def test_state_that_is_read_again_in_part_equals_state_that_is_read_whole(database):
    rig, tasks = Rig(database), {f"a/t{n}": extract() for n in range(3)}
    known, revision = stored_state.StoredState(), -1
    rig.apply(tasks, prod=tableau(slots=1))
    rig.trigger(*tasks)
    while not known.durations.get("prod", {}).get("a/t2"):
        with database.read() as connection:
            known = stored_state.reload_state(connection, rig.now, known, revision)
            assert asdict(known) == asdict(stored_state.load_state(connection, rig.now))
            revision = stored_state.state_revision(connection)
        rig.wait(45)
    assert known.usage_s and known.tasks and not known.runs


def test_a_run_that_has_not_changed_is_not_read_again(database):
    rig = Rig(database)
    rig.apply({"a/old": extract(), "a/new": extract()})
    rig.trigger("a/old")
    with database.read() as connection:
        known, revision = (
            stored_state.load_state(connection, rig.now),
            stored_state.state_revision(connection),
        )
    rig.trigger("a/new")
    with database.read() as connection:
        old, new = stored_state.reload_state(connection, rig.now, known, revision).runs
    assert old is known.runs[0] and new.name == "a/new"


def test_documents_that_are_read_again_show_what_was_added_changed_and_deleted(database):
    kept, changed, deleted, added = (definitions.Key("site", name) for name in "dcba")
    with database.write() as transaction:
        definitions.save_documents(transaction, {kept: {}, changed: {}, deleted: {}}, 1)
        known = definitions.load_documents(transaction.connection)
        definitions.save_documents(transaction, {changed: {"x": 1}, deleted: None, added: {}}, 2)
        again = definitions.reload_documents(transaction.connection, known, 1)
    assert list(again.items()) == [(added, {}), (changed, {"x": 1}), (kept, {})]
    assert again[kept] is known[kept]
