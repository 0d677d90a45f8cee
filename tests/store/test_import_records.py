"""Migration 0005, on definitions as release 0.1.0 imported them."""

import pytest
from sqlalchemy import insert, update

from slotwise.config.keys import Key
from slotwise.core.input_map import InputMap
from slotwise.core.model.setup import Setup
from slotwise.core.source_map import SourceMap
from slotwise.handover.imported_work import ImportedWork
from slotwise.store.cluster import inbox
from slotwise.store.cluster.requests import Edit
from slotwise.store.definitions import load_documents
from slotwise.store.import_records import records_in_force
from slotwise.store.schema import migrate
from slotwise.store.tables import work
from tests.support.installations import back_up, go_back_to, restore
from tests.support.rig import Rig

REVISION = 7
ANN = {"ann": "ann@example.com"}


def tie(id, **moved):
    return {"imported": {"environment": "etl", "schedule": "s", "id": id, **moved}}


def task(id, retries=None, **moved):
    keys = {"environment": "etl", "command": "é"} | ({"retries": retries} if retries else {})
    return keys | tie(id, **moved)


# The release's own digests of `task(...)`, of `task(..., retries=1)` and of the chain.
PLAIN, ONE_RETRY, CHAIN = "b61c18a9aa", "5ac8f25c6d", "54b1e0d1ab"
RELEASED = {
    Key("environment", "etl"): {"type": "local", "slots": 1},
    Key("site", "fin"): {},
    Key("task", "fin/same"): task("same", source="s1", digest=PLAIN, addresses=ANN),
    Key("task", "fin/copy"): task("same", source="s1", digest=PLAIN, addresses=ANN),
    Key("task", "fin/edited"): task("edited", 2, source="s1", digest=PLAIN),
    Key("task", "fin/by-hand"): task("by-hand"),
    Key("chain", "fin/chain"): {"steps": ["edited"]} | tie("chain", source="s1", digest=CHAIN),
}


def store_as_released(database):
    rows = [
        {**key._asdict(), "site": key.site or "", "body": body, "revision": REVISION}
        for key, body in RELEASED.items()
    ]
    with database.write() as transaction:
        transaction.connection.execute(insert(work.definitions), rows)
        transaction.connection.execute(update(work.installation).values(setup_revision=REVISION))
    go_back_to(database, "0003")


def imported_work(database):
    inputs = InputMap(Setup(), SourceMap(Setup(), lambda _: None), lambda _: None, {})
    with database.read() as connection:
        documents, records = load_documents(connection), records_in_force(connection)
    return ImportedWork("etl", documents, 0, records, (), inputs)


def states(database):
    """By name: whether it was edited, and the digest of what was imported."""
    found = imported_work(database)
    assert {len(found.documents[key]["imported"]) for key in found.by_schedule["s"]} == {3}
    return {
        key.name: (found.is_edited(key), (it := found.record(found.id_of(key))) and it.digest)
        for key in found.by_schedule["s"]
    }


@pytest.mark.parametrize("way", ["upgrade", "restore"])
def test_digests_and_addresses_leave_the_definitions_and_mean_the_same(database, tmp_path, way):
    store_as_released(database)
    if way == "upgrade":
        migrate(database)
    else:
        restore(database, back_up(database, tmp_path), replace=True)

    assert states(database) == {
        "fin/same": (False, PLAIN),
        "fin/copy": (False, PLAIN),
        "fin/edited": (True, PLAIN),
        "fin/by-hand": (True, None),
        "fin/chain": (False, CHAIN),
    }
    found = imported_work(database)
    assert found.record("same").addresses == ANN
    assert found.record("chain").steps == {"edited": "fin/edited"}


@pytest.mark.parametrize("is_outdated", [False, True])
def test_an_import_that_waits_in_the_inbox_counts_if_it_is_carried_out(database, is_outdated):
    store_as_released(database)
    documents = [
        ("task", "fin/same", task("same", 1, source="s2", digest=ONE_RETRY)),
        ("task", "fin/edited", task("edited", 2, source="s2", digest=ONE_RETRY)),
        ("task", "fin/new", task("new", source="s2", digest=PLAIN)),
        ("task", "fin/copy", None),
    ]
    inbox.post(database, inbox.PostedRequest(Edit(documents, REVISION - is_outdated)), "edit")
    migrate(database)
    before = states(database)
    assert before["fin/same"] == (False, PLAIN)

    Rig(database).settle(read_inbox=True)

    assert inbox.read_reply(database, "edit").refusal == ("Outdated" if is_outdated else None)
    carried_out = {
        "fin/same": (False, ONE_RETRY),
        "fin/edited": (True, ONE_RETRY),
        "fin/new": (False, PLAIN),
        "fin/by-hand": (True, None),
        "fin/chain": (False, CHAIN),
    }
    assert states(database) == (before if is_outdated else carried_out)
    assert before["fin/edited"] == (True, PLAIN if is_outdated else ONE_RETRY)
