"""A quick set of seeds, and proof that the simulation can fail."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import select

from slotwise.core.constraints.data import WaitingForData
from slotwise.core.constraints.source_access import SourceClosed, SourceDown
from slotwise.core.constraints.source_limit import SourceLimit
from slotwise.core.lifecycle import health, loads, overdue, source_outages
from slotwise.core.model.runs import AttemptRecord
from slotwise.core.readiness import Readiness
from slotwise.engine.call_planner import CallPlanner
from slotwise.store.cluster import lease
from slotwise.store.notifications import outbox
from slotwise.store.tables import coordination
from tests.faults.simulation.auditor import Auditor
from tests.faults.simulation.databases import Databases
from tests.faults.simulation.executors import LocalEnvironment, RemoteEnvironment
from tests.faults.simulation.faults import CHANCES
from tests.faults.simulation.loads import EVIDENCE, FOLLOWED, WHOLE
from tests.faults.simulation.world import simulate

MOST_SEEDS_TO_CATCH = 300


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    file = tmp_path_factory.mktemp("simulation") / "slotwise.db"
    with closing(Databases(f"sqlite:///{file}")) as databases:
        yield databases


def run_seeds(seeds, databases):
    counts = Counter()
    for seed in seeds:
        outcome = simulate(seed, databases)
        replay = f"python -m tests.faults.simulation --seed {seed} --trace"
        assert outcome.broken is None, f"{outcome.broken}\nTo replay it: {replay}"
        counts += outcome.counts
    return counts


def first_broken_promise(databases):
    outcomes = (simulate(seed, databases) for seed in range(MOST_SEEDS_TO_CATCH))
    return next((outcome.broken.promise for outcome in outcomes if outcome.broken), None)


def test_every_promise_is_kept_under_faults(databases):
    counts = run_seeds(range(40), databases)
    struck = ["crash before a commit", "crash after a commit", "process frozen", "reply late"]
    struck += ["clock set back", "clock a year ahead", "host dead", "one site always fails"]
    seen = ["former leader's write refused", "boards rebuilt and compared", "jobs", "mails"]
    seen += ["starts that waited for data"]
    assert [name for name in struck + seen if not counts[name]] == []


@pytest.mark.slow
def test_every_promise_is_kept_on_postgresql(postgres):
    with closing(Databases(postgres.new_database())) as databases:
        assert run_seeds(range(4), databases)["jobs"] > 0


@pytest.mark.slow
def test_a_seed_replays_exactly_in_another_process_with_other_hashes(databases):
    expected = [line for seed in range(3, 7) for line in simulate(seed, databases).trace]
    replayed = subprocess.run(
        [sys.executable, "-m", "tests.faults.simulation", "--seeds", "3:7", "--trace"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(expected) > 100
    assert replayed.stdout.partition("\n\nFaults")[0].splitlines() == expected


@pytest.fixture
def no_fence(monkeypatch):
    fenced = lease.fenced

    def in_whatever_term(database, term, **counters):
        with database.engine.connect() as connection:
            epoch = connection.scalar(select(coordination.lease.c.epoch))
        return fenced(database, replace(term, epoch=epoch), **counters)

    monkeypatch.setattr(lease, "fenced", in_whatever_term)


def test_without_the_fence_an_old_epoch_is_caught_writing(databases, no_fence):
    assert first_broken_promise(databases) == "no old epoch writes"


@pytest.mark.slow
def test_without_the_fence_the_harm_is_caught_even_if_epochs_go_unchecked(
    databases, no_fence, monkeypatch
):
    monkeypatch.setattr(Auditor, "check_epoch", lambda *_: None)
    assert first_broken_promise(databases) is not None


@pytest.mark.slow
def test_without_the_search_a_job_is_caught_starting_twice(databases, monkeypatch):
    for executor in (RemoteEnvironment, LocalEnvironment):
        monkeypatch.setattr(executor, "find", lambda *_: None)
    assert first_broken_promise(databases) == "no job starts twice"


@pytest.mark.slow
def test_a_search_that_does_not_wait_out_a_slow_start_is_caught(databases, monkeypatch):
    monkeypatch.setattr(CallPlanner, "proves_no_job", lambda *_: True)
    assert first_broken_promise(databases) == "no job starts twice"


@pytest.mark.slow
def test_a_refused_message_that_is_dropped_is_caught(databases, monkeypatch):
    monkeypatch.setitem(CHANCES, "mail refused", 1.0)
    monkeypatch.setattr(outbox, "escalate", outbox.remove_message)
    assert first_broken_promise(databases) == "each message is sent"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name"), [(overdue, "count_coalesced_firing"), (health, "chain_will_notify")]
)
def test_an_unmet_firing_that_nobody_hears_of_is_caught(databases, monkeypatch, module, name):
    # A job must hang through several firings, and any other fault would tend to cut it short.
    for fault in CHANCES:
        monkeypatch.setitem(CHANCES, fault, 1.0 if fault == "job hung" else 0.0)
    monkeypatch.setattr("tests.faults.simulation.world.ROUNDS", [40])
    monkeypatch.setattr("tests.faults.simulation.world.SHARE_ON_LOADS", 0.0)
    monkeypatch.setattr(module, name, lambda *_: True)
    promises = ("a firing that goes unmet leads to a message", "each message is sent")
    assert first_broken_promise(databases) in promises


@pytest.mark.slow
def test_a_cancel_of_an_adopted_job_is_caught(databases, monkeypatch):
    for fault in ("start lost", "outsider's job on the same target", "job hung"):
        monkeypatch.setitem(CHANCES, fault, 0.5)
    monkeypatch.setattr(AttemptRecord, "may_be_stopped", property(lambda it: not it.follows))
    assert first_broken_promise(databases) == "only our own jobs are cancelled"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "promise"),
    [
        (SourceLimit, "check", "source limits hold"),
        (SourceLimit, "on_end", "the queue drains"),
        (SourceClosed, "check", "nothing starts on a source that is closed"),
        (SourceDown, "check", "a source that is down is tried by one run at a time"),
        (source_outages, "choose_trials", "the queue drains"),
    ],
)
def test_a_broken_rule_of_sources_is_caught(databases, monkeypatch, owner, name, promise):
    monkeypatch.setattr("tests.faults.simulation.world.SHARE_ON_ONE_SOURCE", 1.0)
    monkeypatch.setattr(owner, name, lambda *_: None)
    assert first_broken_promise(databases) == promise


@pytest.mark.slow
def test_a_load_that_is_acknowledged_and_dropped_is_caught(databases, monkeypatch):
    record = loads.record

    def drop_later_loads(board, report, reporter):
        is_known = all(it.table in board.tables.by_key for it in report.loads)
        return 1 if reporter.actor and is_known else record(board, report, reporter)

    monkeypatch.setattr("tests.faults.simulation.world.SHARE_ON_LOADS", 1.0)
    monkeypatch.setattr("tests.faults.simulation.users.OUTCOMES", ["loaded"])
    monkeypatch.setattr(loads, "record", drop_later_loads)
    assert first_broken_promise(databases) in (FOLLOWED, EVIDENCE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "broken", "promise"),
    [
        (Readiness, "failed", [], WHOLE),
        (Readiness, "under_way", [], WHOLE),
        (WaitingForData, "_is_busy", lambda *_: False, WHOLE),
    ],
)
def test_a_broken_rule_of_loads_is_caught(databases, monkeypatch, owner, name, broken, promise):
    monkeypatch.setattr("tests.faults.simulation.world.SHARE_ON_LOADS", 1.0)
    monkeypatch.setattr(owner, name, broken)
    assert first_broken_promise(databases) == promise
