"""One site's or one call's trouble stays its own, and an outage's cause stays with the admins."""

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.setup import Kind
from slotwise.engine import calls
from slotwise.engine.calls import Call, Verb
from slotwise.executors.protocol import Refused, Throttled, Unreachable
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.runs.history import describe_run
from tests.support.rig import extract, tableau

MALFORMED = Unreachable("The list of workbooks cannot be read.")
TWO_SITES = {"a/t": extract(), "b/t": extract()}


def test_a_site_whose_starts_always_fail_fails_alone_and_with_the_cause(rig):
    rig.apply(TWO_SITES)
    rig.world.site_faults["a"] = MALFORMED
    broken, sound = rig.trigger("a/t", "b/t")
    assert (rig.state(broken), rig.state(sound)) == ("queued:retry_wait", "running")
    assert rig.why(broken).sentence.endswith(
        "tried again in 15s: The list of workbooks cannot be read."
    )
    rig.wait(2 * MINUTE)
    assert (rig.state(broken), rig.state(sound)) == ("failed:start_failed", "succeeded")
    assert str(MALFORMED) in rig.why(broken).sentence
    assert rig.notices() == [("failed", "a/t")]


def test_a_start_that_fails_once_spends_no_attempt(rig):
    rig.apply(TWO_SITES)
    rig.world.start_faults["a/t"] = [MALFORMED]
    run_id = rig.run_now("a/t")
    rig.wait(2 * MINUTE)
    assert (rig.state(run_id), len(rig.run(run_id).attempts), rig.notices()) == ("succeeded", 1, [])


@pytest.mark.parametrize("fault", [MALFORMED, Refused("Not allowed."), Throttled("429", 1)])
def test_a_site_whose_jobs_cannot_be_read_stays_at_its_limit(rig, fault):
    limited = tableau(limits={"default": {"concurrent": {"extract": 2}}})
    for name in ("a/theirs", "a/also theirs"):
        rig.world.add(name, takes_s=HOUR, kind=Kind.EXTRACT)
    rig.apply({"a/one": extract(), "a/two": extract()}, prod=limited)
    rig.trigger("a/one", "a/two")
    rig.world.survey = raising(fault)
    rig.wait(10 * MINUTE)
    rig.restart()
    rig.wait(10 * MINUTE)
    assert rig.states() == ["queued:site_limit"] * 2
    del rig.world.survey
    rig.wait(HOUR)
    assert rig.states() == ["succeeded"] * 2


def test_jobs_that_stay_unread_are_told_of_and_soon_hold_back_only_their_own_site(rig):
    rig.world.add("a/theirs", takes_s=DAY, kind=Kind.EXTRACT)
    limits = {"default": {"concurrent": {"extract": 1}}}
    rig.apply(TWO_SITES, prod=tableau(slots=1, lost_after="1h", limits=limits))
    rig.world.site_faults["a"] = MALFORMED
    own, other = rig.trigger("a/t", "b/t")
    rig.wait(10 * MINUTE)
    assert rig.state(other) == "queued:slots"
    rig.wait(5 * MINUTE)
    rig.restart()
    assert (rig.state(own), rig.state(other)) == ("queued:site_limit", "succeeded")
    assert "as last seen before 2027-01-04 00:01:00 UTC" in rig.why(own).sentence
    assert [str(MALFORMED) in told for told in rig.notice_details("site_unread")] == [True]
    rig.wait(HOUR)
    assert rig.state(own) == "failed:start_failed"


def test_each_attempt_has_three_tries_to_start(rig):
    rig.apply({"a/t": extract(retries=1)})
    rig.world.start_faults["a/t"] = [MALFORMED, MALFORMED, None, MALFORMED]
    rig.world.outcomes["a/t"] = [JobState.FAILED]
    run_id = rig.trigger("a/t")
    rig.wait(10 * MINUTE)
    assert rig.state(run_id) == "succeeded"


def test_an_outage_is_dated_from_the_first_call_that_hung(rig):
    rig.apply(TWO_SITES)
    rig.wait(10)
    hung_at, rig.world.is_down = rig.now, True
    results = rig.make([Call(Verb.SURVEY, "prod", hung_at, "a")])
    rig.engine.step(hung_at + 60, results)
    assert rig.board().environment_state("prod").down_since == hung_at
    assert rig.notices() == [("environment_down", "prod")]


def test_a_former_leader_does_not_probe(rig):
    rig.world.is_down = True
    calls.make_call(Call(Verb.SURVEY, "prod", rig.now, "a"), rig.world, lambda: False)
    assert rig.world.probes == []


def test_only_admins_read_the_cause_of_an_outage(rig):
    owned = {name: extract(owner="ann") for name in ("a/running", "a/held", "a/now")}
    rig.apply(owned, prod=tableau(lost_after="1h"))
    rig.world.takes_s["a/running"] = 2 * HOUR
    ids = [rig.trigger("a/running")]
    rig.world.is_down, rig.world.down_cause = True, "Tableau has locked the site Kids' merger."
    ids += [rig.trigger("a/held"), rig.run_now("a/now")]

    def who_reads_it():
        callers = (Caller("ann", roles={"a": Role.MEMBER}), Caller("root", is_admin=True))
        backend = Backend(rig.database)
        read = [(it.name, describe_run(backend, it, run_id)) for run_id in ids for it in callers]
        backend.close()
        return [name for name, run in read if "merger" in run.model_dump_json()]

    assert who_reads_it() == ["root"] * 3
    rig.wait(61 * MINUTE)
    assert (rig.state(ids[0]), who_reads_it()) == ("lost", ["root"] * 3)
    assert "merger" in rig.notice_details("environment_down")[0]
    assert "merger" not in rig.notice_details("lost")[0] + rig.notice_details("failed")[0]


def raising(error):
    def call(*_arguments):
        raise error

    return call
