"""Commands on a node that cannot report on them."""

import pytest

from slotwise.core.model.clock import DAY, MINUTE
from slotwise.store.cluster import nodes

LOCAL = {"type": "local", "slots": 1}


def beat(rig, name, keeper):
    with rig.database.write() as transaction:
        nodes.heartbeat(transaction, nodes.NodeIdentity(name, keeper), rig.now, rig.now)


@pytest.fixture
def run_id(rig):
    """At work on the node a, which has just been heard from. Another node leads."""
    rig.apply({"s/t": {"environment": "prod", "command": "true"}}, prod=LOCAL)
    rig.world.takes_s["s/t"] = DAY
    run_id = rig.trigger("s/t")
    beat(rig, "a", "a")
    rig.restart(node="b")
    return run_id


def test_the_admins_hear_of_a_dead_host_once_and_within_a_minute(rig, run_id):
    rig.wait(45)
    assert rig.notice_details("node_down") == ["Its node, a, is silent."]
    rig.restart(node="b")
    rig.wait(10 * MINUTE)
    assert rig.notices() == [("node_down", "s/t")]


def test_a_node_that_is_soon_back_is_worth_no_message(rig, run_id):
    for _ in range(3):
        rig.wait(30)
        beat(rig, "a", "a")
    assert rig.notices() == []


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_node_that_is_back_with_an_empty_state_folder_is_not_called_silent(
    rig, run_id, is_listed
):
    rig.wait(5)
    beat(rig, "a", "new folder")
    if not is_listed:
        with rig.database.write() as transaction:
            nodes.forget(transaction, ["a"])
    rig.wait(40)
    for told in (rig.why(run_id).sentence, *rig.notice_details("node_down")):
        assert "Its node, a, has come back with a new state folder" in told
    assert rig.notices() == [("node_down", "s/t")]
