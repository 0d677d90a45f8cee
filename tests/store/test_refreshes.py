"""What the upgrade works out from stored runs, and whose content and history a name has."""

from dataclasses import replace

import pytest
from sqlalchemy import select, update

from slotwise.core.freshness.answers import Freshness
from slotwise.core.lifecycle import content, ended_jobs
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.content import ContentType, ListedContent
from slotwise.core.model.jobs import JobOutcome, JobState, RemoteJob
from slotwise.core.model.refreshes import Refreshes
from slotwise.core.model.setup import Kind
from slotwise.store import stored_state
from slotwise.store.refreshes import find_refreshes
from slotwise.store.schema import migrate
from slotwise.store.tables.freshness import content_states
from slotwise.store.tables.work import runs, task_states
from tests.support.installations import go_back_to
from tests.support.rig import Rig, extract

HOURLY = {"schedules": {"hourly": {"every": "1h"}}}
IMPORTED = {"environment": "prod", "schedule": "theirs", "id": "1"}


@pytest.fixture
def rig(database):
    return Rig(database)


def results(rig, name):
    last = rig.board().task_state(name).refreshes
    return last.data_as_of, last.ended_at, last.failed_since, last.last_failed_at


def history(rig, name):
    series = rig.board().task_state(name).refreshes.series
    with rig.database.read() as connection:
        records = find_refreshes(connection, [series] if series else [], 0.0)
    return [(it.started_at, it.ended_at, it.behind_since) for it in records]


def save(rig, board):
    with rig.database.write() as transaction:
        stored_state.save_changes(transaction, board.changes)


def upgrade(rig):
    with rig.database.write() as transaction:
        connection = transaction.connection
        for row in connection.execute(select(task_states)).all():
            row.state.pop("refreshes", None)
            connection.execute(update(task_states).filter_by(name=row.name).values(state=row.state))
    go_back_to(rig.database, "0011")
    migrate(rig.database)


def test_the_upgrade_finds_what_the_engine_would_have_kept(rig):
    failed, fine = JobState.FAILED, JobState.SUCCEEDED
    outcomes = {
        "a/fine": [],
        "a/mended": [failed, fine, failed],
        "a/broken": [fine, failed, failed, failed],
        "a/hopeless": [failed] * 4,
        "a/retried": [failed, fine] * 4,
    }
    tasks = {name: extract(schedule="hourly", retries=int("retried" in name)) for name in outcomes}
    tasks |= {"a/step": extract(), "a/never": extract(), "a/theirs": extract(imported=IMPORTED)}
    chains = {"a/chain": {"steps": ["step"], "schedule": "hourly"}}
    rig.apply(tasks, chains=chains, **HOURLY)
    rig.world.outcomes.update(outcomes | {"a/step": [fine, fine, fine, failed]})
    rig.until("04:30")
    board, began_at = rig.board(), rig.now - HOUR
    job = RemoteJob("theirs", Kind.EXTRACT, "Theirs", began_at, began_at)
    outcome = JobOutcome(job, began_at + 10 * MINUTE, fine)
    ended_jobs.record(board, "prod", "a", [outcome])
    ended_jobs.teach(board, board.queues["prod"], "a/theirs", outcome)
    save(rig, board)
    with rig.database.write() as transaction:  # PostgreSQL's JSON operators refuse these
        for row in transaction.connection.execute(select(runs)).all():
            odd = row.particulars | {"start_error": "\0 \ud800 \\u"}
            transaction.connection.execute(
                update(runs).filter_by(id=row.id).values(particulars=odd)
            )
    kept = {name: results(rig, name) for name in tasks | chains}
    histories = {name: history(rig, name) for name in kept.keys() - {"a/theirs"}}
    assert [name for name, it in kept.items() if not any(it)] == ["a/never"]
    assert all(kept["a/broken"]) and all(kept["a/chain"]) and len(histories["a/retried"]) == 4

    upgrade(rig)
    assert {name: results(rig, name) for name in kept} == kept
    # The runs give each success's own firing, and not an earlier one that had failed.
    assert [it[:2] for it in history(rig, "a/mended")] == [it[:2] for it in histories["a/mended"]]
    del histories["a/mended"]
    assert {name: history(rig, name) for name in histories} == histories


def test_the_upgrade_counts_no_success_on_other_content_and_invents_no_firing(rig):
    rig.apply({"a/moved": extract("A/One"), "a/late": extract("A/Late")})
    rig.trigger("a/moved", "a/late")
    rig.until("02:30")
    tasks = {"a/moved": extract("A/Two"), "a/late": extract("A/Late", schedule="hourly")}
    rig.apply(tasks, **HOURLY)

    upgrade(rig)
    freshness = Freshness(rig.board())
    assert [freshness.of_work(it).state for it in ("a/moved", "a/late")] == ["unknown", "fresh"]


def test_the_upgrade_leaves_out_old_history_a_namesakes_runs_and_work_that_is_tableaus(rig):
    tasks = {"a/old": extract(), "a/theirs": extract(imported=IMPORTED), "a/again": extract()}
    rig.apply(tasks)
    rig.trigger("a/old")
    rig.wait(HOUR)
    rig.crash(until=rig.now + 31 * DAY)
    rig.trigger("a/theirs", "a/again")
    rig.wait(HOUR)
    rig.apply({name: tasks[name] for name in ("a/old", "a/theirs")})
    rig.apply(tasks)
    old = results(rig, "a/old")

    upgrade(rig)
    assert old[0] and (results(rig, "a/old"), history(rig, "a/old")) == (old, [])
    assert not any(results(rig, "a/theirs") + results(rig, "a/again"))


def list_content(rig, site, *ids):
    board, listed = rig.board(), [ListedContent(it, ContentType.WORKBOOK, it, it) for it in ids]
    content.learn_list(board, "prod", site, listed)
    content.readings_of(board, "prod", site).listed_at = rig.now
    save(rig, board)
    rig.restart()


def test_a_new_site_inherits_no_content_or_history_from_one_of_its_name(rig):
    tasks = {"a/t": extract(), "b/t": extract()}
    rig.apply(tasks)
    rig.trigger(*tasks)
    rig.wait(HOUR)
    for site in "ab":
        list_content(rig, site, "board")
    rig.apply({"b/t": tasks["b/t"]})
    rig.apply(tasks)
    board = rig.board()
    assert board.task_state("a/t").refreshes == Refreshes()
    assert list(board.environment_state("prod").readings) == ["b"]
    with rig.database.read() as connection:
        assert list(connection.scalars(select(content_states.c.site))) == ["b"]
    rig.trigger(*tasks)
    rig.wait(HOUR)
    assert [len(history(rig, name)) for name in tasks] == [1, 2]


def test_history_goes_with_a_rename_and_not_to_the_next_bearer_of_the_name(rig):
    body = extract()
    rig.apply({"a/old": body})
    rig.trigger("a/old")
    rig.wait(HOUR)
    first = history(rig, "a/old")
    rig.ask(replace(rig.edit_for({"a/new": body}), renames=[("task", "a/old", "a/new")]))
    rig.apply({"a/new": body, "a/old": extract()})
    assert (history(rig, "a/new"), history(rig, "a/old")) == (first, [])
    rig.trigger("a/old", "a/new")
    rig.wait(HOUR)
    assert [len(history(rig, name)) for name in ("a/old", "a/new")] == [1, 2]


def test_a_node_that_reads_only_what_changed_sees_that_content_is_gone(rig):
    rig.apply({"a/t": extract()})
    known, revision = stored_state.StoredState(), -1
    for ids in ("xy", "xz", "z", ""):
        rig.trigger("a/t")  # a commit of the leader's, which gives the rows a new revision
        list_content(rig, "a", *ids)
        with rig.database.read() as connection:
            known = stored_state.reload_state(connection, rig.now, known, revision)
            revision = stored_state.state_revision(connection)
        assert sorted(key.id for key in known.content) == list(ids)
