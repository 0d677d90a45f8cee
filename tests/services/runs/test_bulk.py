import uuid
from contextlib import closing

import pytest

from slotwise.config.errors import ConfigError
from slotwise.core.model.clock import HOUR
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import NotFound, Unavailable
from slotwise.core.model.status import Reason, Status
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.runs import actions, bulk, history
from slotwise.services.runs.search import Criteria
from slotwise.store import audit
from slotwise.store.cluster import inbox, lease
from slotwise.store.cluster.requests import ForEachRun
from slotwise.store.runs.search import RunFilter
from tests.support.editing import ADMIN
from tests.support.rig import Rig, at, extract, tableau

ANN = Caller("ann", roles={"s": Role.MEMBER})
VIEWER = Caller("vic", roles={"s": Role.VIEWER})
CHAIN, FAILED = "s/chain", JobState.FAILED
TASKS = {f"s/{name}": extract() for name in "abcd"}
LOAD = {"environment": "etl", "command": "load", "skip_on_exit": [99]}
ETL = {"etl": {"type": "local", "slots": 1}}


class Night(Rig):
    """A rig whose leader answers the services."""

    def __init__(self, backend):
        super().__init__(backend.database)
        self.backend, self.asked = backend, 0

    def answer(self, database, posted, timeout_s):
        request_id, self.asked = uuid.uuid4().hex, self.asked + 1
        inbox.post(database, posted, request_id)
        self.settle(read_inbox=True)
        return inbox.read_reply(database, request_id).unwrap()

    def fail(self, *names):
        for name in names:
            self.world.outcomes[name].append(FAILED)
        ids = self.trigger(*names)
        self.wait(HOUR)
        return ids

    def preview(self, verb, *patterns, caller=ADMIN, source=None, **filters):
        criteria = Criteria(RunFilter(**filters), source=source, patterns=patterns)
        return bulk.preview(self.backend, caller, verb, criteria)

    def confirm(self, verb, shown, caller=ADMIN):
        lease.renew(self.database, self.term)
        return bulk.carry_out(self.backend, caller, verb, [run.id for run in shown.runs])

    def listed(self, caller=ADMIN, search="", source=None, **filters):
        wanted = Criteria(RunFilter(**filters), search, source).to_filter(self.backend, caller)
        return sorted(run.name for run in history.list_runs(self.backend, caller, wanted, 50))

    def audited(self):
        with self.database.read() as connection:
            entries = audit.find_entries(connection, audit.AuditFilter(), 100)
        return sorted((it.action, it.subject) for it in entries)


@pytest.fixture
def night(database, monkeypatch):
    with closing(Backend(database)) as backend:
        night = Night(backend)
        monkeypatch.setattr(inbox, "ask", night.answer)
        yield night


def names(selection):
    return sorted(run.name for run in selection.runs)


def causes(selection):
    return {it.name: it.cause for it in selection.left_out}


def test_a_cancel_takes_what_was_shown_and_leaves_out_what_has_ended(night):
    night.apply(TASKS, prod=tableau(slots=1))
    night.trigger("s/a", "s/b", "s/c")
    shown = night.preview("cancel", "s/*")
    night.wait(90)
    later = night.trigger("s/d")
    outcome = night.confirm("cancel", shown)
    assert (names(outcome), causes(outcome)) == (["s/b", "s/c"], {"s/a": "It has already ended."})
    assert night.audited() == [("cancel", "s/b"), ("cancel", "s/c")]
    night.wait(HOUR)
    assert night.state(later) == "succeeded"


def test_the_leader_refuses_single_runs_and_audits_only_the_rest(night):
    night.apply(TASKS)
    first, second = night.fail("s/a", "s/b")
    night.trigger("s/a")
    deeds = tuple(audit.AuditEvent("ann", "retry", name) for name in ("s/a", "gone", "s/b"))
    posted = inbox.PostedRequest(ForEachRun("retry", (first, 999, second)), "ann", deeds)
    live, missing, new = night.answer(night.database, posted, 0)
    assert (live, missing) == ("Its work is waiting or running now.", "There is no such run.")
    assert (night.run(new).retry_of, night.audited()) == (second, [("retry", "s/b")])


def test_chains_and_steps_are_cancelled_in_batches_without_starting_anything(night, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 2)
    steps = [{"task": ["a", "b"], "stop_on_failure": False}, "c"]
    night.apply(TASKS, chains={CHAIN: {"steps": steps}}, prod=tableau(slots=1))
    night.world.stop_takes_s = 5
    for name in (CHAIN, CHAIN, "s/d"):
        night.trigger(name)
    outcome = night.confirm("cancel", night.preview("cancel", site="s"))
    night.wait(HOUR)
    assert (names(outcome), outcome.left_out) == (["s/a", "s/b", CHAIN, CHAIN, "s/d"], [])
    assert (night.world.started(), night.notices(), night.asked) == (["s/a"], [], 3)
    assert {night.state(run.id) for run in outcome.runs} == {"cancelled:user"}


def test_a_retry_makes_one_run_for_each_task_whose_work_is_still_to_do(night):
    tasks = TASKS | {"s/off": extract(enabled=False), "s/gone": extract()}
    night.apply(tasks)
    night.fail("s/a")
    latest, _, _, retried, *_ = night.fail(*tasks)
    night.trigger("s/b")
    night.cancel(night.retry(retried))
    night.wait(HOUR)
    night.apply({name: it for name, it in tasks.items() if name != "s/gone"})
    night.trigger("s/c")
    shown = night.preview("retry", statuses=[Status.FAILED])
    assert causes(shown) == {
        "s/b": "Its work has been done since.",
        "s/c": "Its work is waiting or running now.",
        "s/d": "It has been retried.",
        "s/off": "It is disabled.",
        "s/gone": "Its task or chain has been deleted.",
    }
    [new] = night.confirm("retry", shown).runs
    assert (new.retry_of, new.trigger, night.audited()) == (latest, "retry", [("retry", "s/a")])
    assert night.confirm("retry", shown).runs == []


def test_retries_wait_their_turn_and_wait_out_an_outage(night):
    night.apply(TASKS, prod=tableau(slots=1))
    night.fail("s/a", "s/b")
    night.trigger("s/c", "s/d")
    night.wait(1)
    night.confirm("retry", night.preview("retry", "s/a"))
    night.wait(HOUR)
    assert night.world.started()[2:] == ["s/c", "s/d", "s/a"]
    night.world.is_down = True
    night.trigger("s/c")
    night.wait(600)
    [held] = night.confirm("retry", night.preview("retry", "s/b")).runs
    assert held.status == "held"


@pytest.mark.parametrize("asked", [{"site": "s"}, {"source": "erp"}, {"kind": "extract"}])
def test_a_chain_is_resumed_and_its_steps_are_not_retried_as_well(night, asked):
    tasks = TASKS | {"s/b": extract(reads=["erp"])}
    night.apply(tasks, chains={CHAIN: {"steps": ["a", "b", "c"]}}, sources={"erp": {}})
    night.world.outcomes["s/b"] = [FAILED]
    night.trigger(CHAIN)
    night.wait(HOUR)
    shown = night.preview("retry", **asked)
    assert (names(shown), causes(shown)["s/b"]) == ([CHAIN], "It runs with its chain.")
    night.confirm("retry", shown)
    assert night.preview("retry", **asked).runs == []
    night.wait(HOUR)
    assert night.world.started() == ["s/a", "s/b", "s/b", "s/c"]


def test_a_named_step_is_retried_alone_unless_it_never_had_its_turn(night):
    night.apply(TASKS, chains={CHAIN: {"steps": ["a", "b"]}})
    night.world.outcomes["s/a"] = [FAILED]
    night.trigger(CHAIN)
    night.wait(HOUR)
    shown = night.preview("retry", "s/a", "s/b")
    assert names(shown) == ["s/a"]
    assert causes(shown) == {"s/b": "An earlier step did not succeed. Retry its chain."}


def test_lost_runs_are_retried_only_if_asked_for(night):
    night.apply(TASKS)
    night.world.outcomes["s/a"] = [JobState.GONE]
    night.trigger("s/a")
    night.wait(HOUR)
    assert "It was lost" in causes(night.preview("retry", site="s"))["s/a"]
    assert names(night.preview("retry", statuses=[Status.LOST])) == ["s/a"]


def test_nothing_to_do_makes_up_for_a_command_but_not_for_a_failed_later_step(night):
    chains = {CHAIN: {"steps": ["load", "a"]}}
    night.apply(TASKS | {"s/load": LOAD, "s/solo": LOAD}, chains=chains, environments=ETL)
    night.world.outcomes["s/a"] = [FAILED]
    night.worlds["etl"].outcomes.update({"s/load": [JobState.SUCCEEDED, 99], "s/solo": [1, 99]})
    for _ in range(2):
        night.trigger(CHAIN, "s/solo")
        night.wait(HOUR)
    shown = night.preview("retry", site="s")
    assert (names(shown), causes(shown)["s/solo"]) == ([CHAIN], "Its work has been done since.")


def test_nothing_to_do_leaves_nothing_to_catch_up_on(night):
    chains = {CHAIN: {"steps": ["load"], "schedule": "n"}}
    schedules = {"n": {"daily": "01:00"}}
    night.apply({"s/load": LOAD}, chains=chains, environments=ETL, schedules=schedules)
    night.crash(until=at("12:00"))
    assert len(actions.preview_catch_up(night.backend, ADMIN)) == 1
    night.worlds["etl"].outcomes["s/load"] = [99]
    night.trigger(CHAIN)
    night.wait(HOUR)
    assert actions.preview_catch_up(night.backend, ADMIN) == []


@pytest.mark.parametrize("verb", ["cancel", "retry"])
def test_callers_change_only_their_own_and_learn_nothing_of_hidden_runs(night, verb):
    night.apply({"s/a": extract(owner="ann"), "s/b": extract()})
    (night.fail if verb == "retry" else night.trigger)("s/a", "s/b")
    everything = night.preview(verb, site="s")
    for seen in (
        night.preview(verb, "s/*", caller=VIEWER),
        night.confirm(verb, everything, VIEWER),
    ):
        assert (seen.runs, sorted(causes(seen))) == ([], ["s/a", "s/b"])
    own = night.preview(verb, site="s", caller=ANN)
    assert (names(own), own.left_out) == (["s/a"], [])
    outcome = night.confirm(verb, everything, ANN)
    assert (names(outcome), causes(outcome)) == (["s/a"], {None: "There is no such run."})
    assert night.audited() == [(verb, "s/a")]


def test_what_is_refused_as_a_whole(night, monkeypatch):
    night.apply(TASKS)
    night.fail("s/a", "s/b")
    with pytest.raises(ConfigError, match="Give a name or a filter"):
        night.preview("cancel")
    for slip in ({"site": "z"}, {"environment": "z"}, {"source": "z"}):
        with pytest.raises(NotFound):
            night.preview("retry", **slip)
    shown = night.preview("retry", site="s")
    night.switch(off=True)
    with pytest.raises(Unavailable, match="switched off"):
        night.confirm("retry", shown)
    monkeypatch.setattr(bulk, "MAX_RUNS", 1)
    with pytest.raises(ConfigError, match="2 runs match, and at most 1"):
        night.preview("retry", site="s")


def test_losing_the_leader_midway_says_how_far_it_got(night, monkeypatch):
    def answer_once(*asked):
        if night.asked:
            raise Unavailable("No leader.")
        return night.answer(*asked)

    night.apply(TASKS)
    night.trigger(*TASKS)
    monkeypatch.setattr(bulk, "BATCH", 3)
    monkeypatch.setattr(inbox, "ask", answer_once)
    with pytest.raises(Unavailable, match="The first 3 runs of 4 were dealt with"):
        night.confirm("cancel", night.preview("cancel", site="s"))


def test_runs_are_found_by_their_source_and_by_why_they_wait_or_ended(night):
    tasks = TASKS | {name: extract(reads=["erp"]) for name in ("s/a", "s/b")}
    night.apply(
        tasks | {"t/e": extract(reads=["hr"])}, sources={"erp": {"concurrent": 1}, "hr": {}}
    )
    failed = night.fail("s/c")
    night.pause("name", "s/d")
    night.trigger("s/a", "s/b", "s/d", "t/e")
    assert night.listed(source="erp") == night.listed(VIEWER, source="erp") == ["s/a", "s/b"]
    assert night.listed(source="erp", search="s/b") == ["s/b"]
    assert night.listed(source="erp", search=f"#{failed}") == []
    assert night.listed(reasons=[Reason.SOURCE_LIMIT, Reason.ERROR]) == ["s/b", "s/c"]
    assert names(night.preview("cancel", reasons=[Reason.PAUSED])) == ["s/d"]
    with pytest.raises(NotFound, match="There is no source"):
        night.listed(VIEWER, source="hr")
