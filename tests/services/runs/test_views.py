"""An explanation names only what its reader may see, while the run waits and after it has ended."""

from contextlib import closing

import pytest

from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Refused
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.runs.views import run_views
from tests.support.rig import Rig, extract, tableau

ADMIN = Caller("admin", is_admin=True)
ANN = Caller("ann", roles={"a": Role.MEMBER})
MANAGER_OF_A = Caller("max", roles={"a": Role.MANAGER})
SERIAL = {"nightly": {"daily": "05:00", "serial": True}}


@pytest.fixture
def rig(database):
    return Rig(database)


def explanations(rig, run_id, *callers):
    with closing(Backend(rig.database)) as backend:
        return [run_views(backend, it, [rig.run(run_id)])[0].explanation for it in callers]


@pytest.mark.parametrize(("holder", "manager_sees"), [("a/first", True), ("b/first", False)])
def test_the_holder_of_a_lock_is_named_to_those_who_may_see_it(rig, holder, manager_sees):
    tasks = {
        holder: extract(schedule="nightly", owner="bob", priority=20),
        "a/own": extract(schedule="nightly", owner="ann"),
    }
    rig.world.takes_s[holder] = 3 * HOUR
    rig.apply(tasks, schedules=SERIAL, prod=tableau(max_wait="1h"))
    rig.until("05:30")
    [own], [first] = rig.runs("a/own"), rig.runs(holder)
    named = f"nightly runs one task at a time, and {holder} (run {first.id}) is running."
    unnamed = "nightly runs one task at a time, and another is running."
    expected = [named, named if manager_sees else unnamed, unnamed]
    assert explanations(rig, own.id, ADMIN, MANAGER_OF_A, ANN) == expected

    rig.until("09:00")
    ended = [f"It waited 1h without starting. {text}" for text in expected]
    assert explanations(rig, own.id, ADMIN, MANAGER_OF_A, ANN) == ended
    assert rig.notice_details("expired") == ended[2:]


def test_a_step_does_not_name_another_owners_paused_chain(rig):
    chains = {"a/raises": {"steps": ["own"], "owner": "bob"}}
    rig.apply({"a/own": extract(owner="ann")}, chains=chains)
    rig.pause("name", "a/raises")
    rig.trigger("a/raises")
    [step] = rig.runs("a/own")
    assert explanations(rig, step.id, ADMIN, ANN) == [
        "a/raises is paused by tester until it is resumed.",
        "Its chain is paused.",
    ]


def test_a_failed_chain_gives_a_steps_error_to_those_who_may_see_that_run(rig):
    chains = {"a/morning": {"steps": [["bobs", "own"]], "owner": "ann"}}
    rig.apply({"a/bobs": extract(owner="bob"), "a/own": extract()}, chains=chains)
    rig.world.outcomes["a/bobs"] = rig.world.outcomes["a/own"] = [JobState.FAILED] * 3
    chain = rig.trigger("a/morning")
    rig.wait(HOUR)
    own = "a/own (run 3) failed: the source refused"
    assert explanations(rig, chain, MANAGER_OF_A, ANN) == [
        f"a/bobs (run 2) failed: the source refused {own}",
        "It rests on a/bobs, whose runs you may not see. A manager can tell you more.",
    ]
    assert f"a/bobs (run 2) failed. {own}" in rig.notice_details("failed")


def test_an_error_that_looks_like_the_mention_of_a_step_hides_nothing(rig):
    chains = {"a/morning": {"steps": ["own", "bobs"], "owner": "ann"}}
    rig.apply({"a/bobs": extract(owner="bob"), "a/own": extract()}, chains=chains)
    rig.world.start_faults["a/own"] = [Refused("It needs a/bobs (run it first).")]
    chain = rig.trigger("a/morning")
    assert explanations(rig, chain, ANN) == [
        "a/own (run 2) failed: It needs a/bobs (run it first)."
    ]
