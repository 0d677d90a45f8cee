import pytest
from sqlalchemy import insert

from slotwise.core.constraints.base import Reader
from slotwise.core.explain import Explainer
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.jobs import JobState
from slotwise.core.model.state import Pause, Scope
from slotwise.replay.forecast import forecast
from slotwise.store import audit
from slotwise.store.cluster import inbox
from slotwise.store.cluster.requests import SetPaused
from slotwise.store.tables import work
from tests.support.rig import at, extract, tableau

SOURCES = {"erp": {}}
TASKS = {"a/t": extract("T", reads=["erp"]), "b/u": extract("U")}


def pause(rig, scope, name, until=None, reason="", is_duration=False):
    rig.ask(SetPaused(Scope(scope), (name,), True, reason, until and at(until), is_duration), "ann")


def audited(rig):
    with rig.database.read() as connection:
        entries = audit.find_entries(connection, audit.AuditFilter(), 10)
    return [(it.actor, it.action, it.subject, it.site, it.at) for it in entries]


def reminders(rig):
    return [name for cause, name in rig.notices() if cause == "still_paused"]


@pytest.mark.parametrize(
    ("scope", "name", "site", "reason", "title"),
    [
        ("name", "a/t", "a", "paused", "a/t"),
        ("site", "a", "a", "paused", "The site a"),
        ("environment", "prod", None, "paused", "The environment prod"),
        ("source", "erp", None, "source_closed", "The source erp"),
    ],
)
def test_a_pause_holds_work_until_its_end_and_none_expires(rig, scope, name, site, reason, title):
    rig.apply(TASKS, sources=SOURCES, prod=tableau(max_wait="1h"))
    pause(rig, scope, name, "06:00", "Patching")
    run_id = rig.trigger("a/t")
    assert rig.state(run_id) == f"queued:{reason}"
    told = f'{title} is paused by ann until 2027-01-04 06:00:00 UTC: "Patching".'
    assert rig.why(run_id).sentence == told
    assert forecast(rig.board(), DAY).by_id[run_id].next_start == at("06:00")

    rig.until("07:00")
    assert (rig.state(run_id), rig.run(run_id).started_at) == ("succeeded", at("06:00"))
    assert rig.board().pauses == {}
    assert audited(rig) == [("slotwise itself", "resume", name, site, at("06:00"))]


def test_an_endless_pause_of_a_source_holds_only_its_readers_and_gives_no_start(rig):
    rig.apply(TASKS, sources=SOURCES, chains={"a/c": {"steps": ["t"]}})
    pause(rig, "source", "erp")
    chain, other = rig.trigger("a/c", "b/u")
    expected = forecast(rig.board(), DAY).by_id[chain]
    assert (expected.start, expected.reason) == (None, "source_closed")
    rig.until("01:00")
    assert (rig.state(chain), rig.state(other)) == ("queued:source_closed", "succeeded")

    rig.apply({**TASKS, "a/t": extract("T")}, chains={"a/c": {"steps": ["t"]}})
    rig.until("02:00")
    assert (rig.state(chain), rig.board().pauses) == ("succeeded", {})


@pytest.mark.parametrize(("back", "starts"), [("03:00", "06:00"), ("09:00", "09:00")])
def test_a_pause_ends_after_downtime_and_the_wait_has_not_counted(rig, back, starts):
    rig.apply(TASKS, sources=SOURCES, prod=tableau(max_wait="1h"))
    pause(rig, "site", "a", "06:00")
    run_id = rig.trigger("a/t")
    rig.crash(until=at(back))
    rig.until("10:00")
    rig.restart()
    assert (rig.run(run_id).started_at, len(audited(rig))) == (at(starts), 1)


@pytest.mark.parametrize("until", ["02:00", "08:00", None])
def test_pausing_again_replaces_the_end_and_the_reason(rig, until):
    rig.apply(TASKS, sources=SOURCES)
    pause(rig, "site", "a", "06:00", "First")
    run_id = rig.trigger("a/t")
    pause(rig, "site", "a", until)
    assert "First" not in rig.why(run_id).sentence
    rig.until("12:00")
    assert rig.run(run_id).started_at == (until and at(until))


def test_a_run_names_the_pause_that_lasts_longest(rig):
    rig.apply(TASKS, sources=SOURCES)
    pause(rig, "name", "a/t", "02:00")
    pause(rig, "source", "erp", "04:00")
    run_id = rig.trigger("a/t")
    assert rig.why(run_id).sentence.startswith("The source erp is paused by ann until")
    rig.until("05:00")
    assert rig.run(run_id).started_at == at("04:00")


def test_the_reason_of_a_hidden_chain_is_hidden(rig):
    rig.apply(TASKS, sources=SOURCES, chains={"a/c": {"steps": ["t"]}})
    pause(rig, "name", "a/c", "06:00", "Secret")
    rig.trigger("a/c")
    [step] = rig.runs("a/t")
    why = Explainer(rig.board()).explain(step, Reader(lambda work: work.name == "a/t"))
    assert why.sentence == "Its chain is paused until 2027-01-04 06:00:00 UTC."
    assert "Secret" in rig.why(step.id).sentence


@pytest.mark.parametrize("by_s", [HOUR, -HOUR])
def test_a_jump_of_the_clock_moves_a_duration_and_not_a_time(rig, by_s):
    rig.apply(TASKS, sources=SOURCES)
    pause(rig, "site", "a", "06:00", is_duration=True)
    pause(rig, "site", "b", "06:00")
    runs = rig.trigger("a/t", "b/u")
    rig.until("02:00")
    rig.set_clock(by_s)
    rig.settle()
    rig.until("09:00")
    assert [rig.run(it).started_at for it in runs] == [at("06:00") + by_s, at("06:00")]


def test_resuming_a_source_that_is_still_down_tries_it_at_once_and_loses_no_work(rig):
    tasks = {f"a/t{n}": extract(f"T{n}", reads=["erp"]) for n in range(3)}
    rig.apply(tasks, sources=SOURCES)
    rig.trigger(*tasks)
    rig.until("01:00")
    rig.world.outcomes |= {name: [JobState.FAILED] * 50 for name in tasks}
    rig.trigger(*tasks)
    rig.until("02:00")
    pause(rig, "source", "erp", "03:00")
    rig.until("03:00")
    assert rig.board().pauses == {}
    assert rig.board().source_state("erp").down_since is not None

    rig.until("03:05")
    assert not rig.board().active
    rig.resume("source", "erp")
    assert len(rig.board().active) == 1
    rig.until("04:00")
    assert rig.notices() == [("source_down", "erp")]


def test_admins_are_reminded_once_a_day_of_the_endless_pauses_that_hold_work(rig):
    rig.apply({**TASKS, "c/idle": extract(), "d/timed": extract()}, sources=SOURCES)
    pause(rig, "source", "erp", reason="Moving house")
    pause(rig, "site", "c")
    pause(rig, "site", "d", "2027-02-01 00:00")
    rig.until("12:00")
    pause(rig, "name", "b/u")
    rig.trigger("a/t", "b/u", "d/timed")
    rig.until("23:59")
    rig.restart()
    assert reminders(rig) == []

    rig.until("2027-01-05 00:00")
    assert reminders(rig) == ["b/u", "source erp"]
    told = 'It holds 1 run. It was paused by ann 1d ago: "Moving house".'
    assert rig.notice_details("still_paused")[1] == told

    rig.restart(node="b")
    rig.until("2027-01-05 23:59")
    pause(rig, "source", "erp", reason="Still moving")
    rig.resume("name", "b/u")
    assert len(reminders(rig)) == 2
    rig.wait(60)
    assert reminders(rig)[2:] == ["source erp"]


def test_an_old_pause_is_mentioned_only_once_it_holds_work(rig):
    rig.apply(TASKS, sources=SOURCES)
    pause(rig, "site", "a")
    rig.wait(3 * DAY)
    rig.trigger("a/t")
    assert reminders(rig) == []
    rig.wait(HOUR)
    assert reminders(rig) == ["site a"]


def test_a_pause_and_a_request_of_the_last_release_still_work(rig):
    rig.apply(TASKS, sources=SOURCES)
    with rig.database.write() as transaction:
        transaction.connection.execute(insert(work.pauses).values(scope="site", name="a"))
    rig.restart()
    old = {"type": "set_paused", "scope": "site", "names": ["b"], "paused": True}
    rig.ask(inbox.parse_request({"request": old}).request)
    run_id = rig.trigger("a/t")
    assert set(rig.board().pauses) == {Pause(Scope.SITE, "a"), Pause(Scope.SITE, "b")}
    assert rig.why(run_id).sentence == "The site a is paused until it is resumed."
    assert reminders(rig) == []
    rig.wait(DAY)
    assert rig.notice_details("still_paused") == ["It holds 1 run."]
