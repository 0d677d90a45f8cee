"""Migration 0003, on the sentences in which release 0.1.0 gave the cause of an outage."""

import pytest
from sqlalchemy import insert

from slotwise.messages.message import one_line
from slotwise.store.schema import migrate
from slotwise.store.tables import outbox, work
from tests.support.installations import back_up, contents, go_back_to, restore

CAUSE = "Asked to sign in to 'merger', Tableau did not answer.\nSee finance/help. 100% ✓"
OLD, NEW = f"prod (eu) is unreachable: {CAUSE}", "prod (eu) is unreachable."
LOST = "Its state could not be read for 1h 5m: "
NO_JOB = "3 starts had no clear reply and made no job: "
DEFERRED = "finance/all does not fire again within 24 hours, so it is queued again at the reset."
PURGED = 99


def attempt(detail="", reason="start_failed"):
    return {"id": "a", "sent_at": 1.0, "reason": reason, "detail": detail}


def run(status, reason, detail, kind="extract", **particulars):
    ended_at = None if status in ("queued", "running") else 2.0
    usual = {"site": "finance", "name": "finance/x", "trigger": "api", "firings": 0, "queued_at": 1}
    own = {"status": status, "reason": reason, "detail": detail, "kind": kind, "ended_at": ended_at}
    return {**usual, **own, "particulars": particulars}


def chain_detail(outage):
    return " ".join(
        [
            f"finance/first step (run 1) was lost: {LOST}{outage}",
            f"finance/own error (run 7) failed: {OLD}",
            f"finance/purged (run {PURGED}) failed: {NO_JOB}{outage}",
            "finance/gone no longer exists.",
            f"finance/now (run 3) failed: {outage}",
            "finance/bobs (run 50) failed.",
            f"finance/last (run 2) failed: {NO_JOB}{outage}",
            DEFERRED,
        ]
    )


def runs(outage, cause=None, earlier_cause=None):
    """By id. The arguments are what the migration changes."""
    kept = {"outage_cause": cause} if cause else {}
    kept_earlier = {"outage_cause": earlier_cause} if earlier_cause else {}
    no_job = attempt(NO_JOB + outage)
    return {
        1: run("lost", None, LOST + outage, **kept),
        2: run("failed", "start_failed", NO_JOB + outage, attempt=no_job, **kept),
        3: run("failed", "start_failed", outage, **kept),
        4: run("running", "unconfirmed", outage),
        5: run("succeeded", None, "", earlier_attempts=[attempt("No."), no_job], **kept_earlier),
        6: run("failed", "error", chain_detail(outage), "chain", **kept),
        # Ordinary errors, which stay as they are.
        7: run("failed", "error", OLD, attempt=attempt(OLD, "error")),
        8: run("failed", "start_failed", OLD, attempt=attempt(OLD)),
        9: run("lost", None, f"{LOST}warehouse is unreachable: no route"),
        10: run("failed", "error", f"{NO_JOB}{OLD}", attempt=attempt(f"{NO_JOB}{OLD}", "error")),
    }


def notices(outage):
    def notice(run_id, detail):
        return {"cause": "failed", "at": 2.0, "detail": detail, "site": "finance", "run_id": run_id}

    # A message keeps only the two ends of this one, so it cuts a cause off from its opening words.
    long_chain = f"finance/a (run 60) failed: {'x' * 480} {chain_detail(outage)}"
    return [
        notice(1, LOST + outage),
        notice(PURGED, NO_JOB + outage),
        notice(6, long_chain),
        notice(7, OLD),
        notice(None, f"prod (eu) has been unreachable since 02:11: {CAUSE}"),
    ]


def message(of_notices):
    return {"entries": [{"details": [one_line(it["detail"], 1000)]} for it in of_notices]}


def store_as_released(database):
    addressed = {"level": 0, "cause": "failed", "about": "finance/x", "is_news": True}
    rows = {
        work.environment_states: [{"name": "prod (eu)", "state": {"name": "prod (eu)"}}],
        work.runs: [{"id": id, **row} for id, row in runs(OLD).items()],
        outbox.notices: [{"notice": it} for it in notices(OLD)],
        outbox.messages: [{"id": 1, "recipient": "ann", "content": message(notices(OLD))}],
        outbox.addressed_notices: [
            {**addressed, "recipient": to, "message_id": sent_in, "notice_id": id, "notice": it}
            for to, sent_in in (("ann", 1), ("bob", None))
            for id, it in enumerate(notices(OLD))
        ],
    }
    with database.write() as transaction:
        for table, of_table in rows.items():
            transaction.connection.execute(insert(table), of_table)
    go_back_to(database, "0002")


@pytest.mark.parametrize("way", ["upgrade", "restore"])
def test_causes_move_to_where_only_admins_read_them_and_other_text_stays(database, tmp_path, way):
    store_as_released(database)
    if way == "upgrade":
        migrate(database)
    else:
        restore(database, back_up(database, tmp_path), replace=True)

    found, expected = contents(database), runs(NEW, CAUSE, f"Attempt 2 met an outage: {CAUSE}")
    assert {row["id"]: {key: row[key] for key in expected[1]} for row in found["runs"]} == expected
    assert [row["notice"] for row in sorted(found["notices"], key=lambda it: it["id"])] == (
        notices(NEW)
    )
    assert {
        (it["recipient"], it["notice_id"]): it["notice"] for it in found["addressed_notices"]
    } == {(to, id): it for to in ("ann", "bob") for id, it in enumerate(notices(NEW))}
    assert [row["content"] for row in found["messages"]] == [message(notices(NEW))]


def test_more_runs_than_one_batch_holds_are_all_converted(database):
    store_as_released(database)
    with database.write() as transaction:
        more = [{"id": id, **runs(OLD)[1]} for id in range(100, 700)]
        transaction.connection.execute(insert(work.runs), more)
    migrate(database)
    assert [it["detail"] for it in contents(database)["runs"]].count(LOST + NEW) == 1 + len(more)
