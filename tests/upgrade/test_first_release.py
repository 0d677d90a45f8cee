"""What release 0.1.0 stored opens whole: a state folder, a PostgreSQL database and a backup.

`make.py.frozen`, beside the fixtures, shows how each run, message and request came about. The
manifest lists the runs as that release explained them. When a test here fails, fix the code:
users have such data, so the fixtures never change.
"""

import csv
import html
import io
import re
from functools import partial

import pytest

from tests.support.rig import at
from tests.upgrade.opening import MANIFEST, opened

ANN, BOB, ADMIN = "ann@example.com", "bob@example.com", "admin@example.com"
STATES = {id: (name, owner, status) for id, name, owner, status, _, _ in MANIFEST["runs"]}
LIVE = {id for id, it in STATES.items() if it[2] in ("queued", "held", "starting", "running")}
REASONS = {id: reason for id, *_, reason, _ in MANIFEST["runs"] if id not in LIVE}
# An outage ended these two. The upgrade moves its cause out of the sentence, for admins alone.
LOST_IN_OUTAGE, FAILED_IN_OUTAGE = 39, 40
WITHOUT_CAUSE = {
    LOST_IN_OUTAGE: "Its state could not be read for 10m: flaky is unreachable.",
    FAILED_IN_OUTAGE: "flaky is unreachable.",
}
SENTENCES = {id: sentence for id, *_, sentence in MANIFEST["runs"] if id not in LIVE} | {
    id: f"{WITHOUT_CAUSE[id]} Asked to sign in to '{site}', Tableau did not answer."
    for id, site in ((LOST_IN_OUTAGE, "merger"), (FAILED_IN_OUTAGE, "…"))
}
ANNS = {id for id, (_, owner, _) in STATES.items() if owner == ANN}

# Ann is a member of finance. Names of schedules and environments show across sites, and so do
# those of the steps of her own chains.
HIDDEN_FROM_ANN = re.compile(
    "merger|takeover|valuation|acquisitions|eve@"  # another site
    "|payroll|pensions|severance|bonuses|raises|bob@"  # another owner in hers
    "|salaries|annuities|layoffs|headcount",  # and his content
    re.IGNORECASE,
)
STEP_OF_PAUSED_CHAIN = 53  # hers, in a chain of Bob's
TOLD_TO_ANN = {id: SENTENCES[id] for id in ANNS - LIVE} | {
    **WITHOUT_CAUSE,
    23: "It rests on finance/borrowed, whose runs you may not see. A manager can tell you more.",
    29: "An earlier step of its chain failed or was cancelled.",
    32: "An earlier step of its chain failed or was cancelled.",
}

PARKED, RUNNING, REPORTED, RELEASED = 56, 59, 60, 61
FOLLOWED = (51, 57, 58, RUNNING)  # a subscription, a chain and its step, and a refresh
WAITING = (54, 55, 63, 64)  # held, due for a retry, admitted but never sent, and short of a slot

SOURCES = ["folder", "postgresql", "backup"]
FOLDER = pytest.mark.parametrize("server", ["folder"], indirect=True)
DATABASES = pytest.mark.parametrize("server", ["folder", "postgresql"], indirect=True)


@pytest.fixture(params=SOURCES, scope="module")
def stored(request, tmp_path_factory):
    """For tests that only read."""
    scratch = tmp_path_factory.mktemp("stored")
    with opened(request.param, scratch, partial(request.getfixturevalue, "postgres")) as server:
        yield server


@pytest.fixture(params=SOURCES)
def server(request, tmp_path):
    with opened(request.param, tmp_path, partial(request.getfixturevalue, "postgres")) as server:
        yield server


def column(runs, key, ids):
    return {id: runs[id][key] for id in ids}


def exported(api):
    text = api.request("GET", "/runs.csv").text
    rows = csv.DictReader(io.StringIO(text.removeprefix("\N{BYTE ORDER MARK}")))
    return {int(row["id"]): row for row in rows}


def test_every_run_is_there_and_an_admin_reads_how_each_ended(stored):
    runs = stored.runs()
    assert {id: (it["name"], it["owner"], it["status"]) for id, it in runs.items()} == STATES
    assert column(runs, "reason", REASONS) == REASONS
    assert column(runs, "explanation", SENTENCES) == SENTENCES
    assert column(exported(stored), "explanation", SENTENCES) == SENTENCES
    assert column(runs, "coalesced_into", (11, 62)) == {11: 8, 62: PARKED}
    assert [step["id"] for step in stored.get("/runs/21")["steps"]] == [22, 27]


def test_a_member_lists_her_own_runs_and_no_name_of_others_work(stored):
    api = stored.as_client(ANN, "member", ("finance",))
    for runs in ({run["id"]: run for run in api.get("/runs", limit=1000)}, exported(api)):
        assert runs.keys() == ANNS
        assert column(runs, "explanation", TOLD_TO_ANN) == TOLD_TO_ANN
        assert [id for id in ANNS if HIDDEN_FROM_ANN.search(str(runs[id]))] == []


@FOLDER
def test_a_member_asks_why_and_opens_each_page_and_sees_no_name_of_others_work(server):
    api, pages = server.as_client(ANN, "member", ("finance",)), server.as_user(ANN)
    for id in ANNS:
        why = api.get(f"/runs/{id}")  # as `slotwise why` does
        page = html.unescape(pages.get(f"/runs/{id}").raise_for_status().text)
        assert HIDDEN_FROM_ANN.findall(f"{why} {page}") == [], id
        if id in TOLD_TO_ANN:
            assert why["explanation"] == TOLD_TO_ANN[id]
            assert TOLD_TO_ANN[id] in re.sub("<[^>]*>", "", page)
    assert api.get(f"/runs/{STEP_OF_PAUSED_CHAIN}")["explanation"] == "Its chain is paused."
    assert {api.request("GET", f"/runs/{id}").status_code for id in STATES.keys() - ANNS} == {404}


def test_the_last_results_of_tasks_and_chains_are_known(stored):
    board = stored.backend.snapshots.latest().board
    last = {it.name: it.refreshes for it in board.task_states()}
    succeeded = {name for name, _, status in STATES.values() if status == "succeeded"}
    expected = set(filter(board.setup.find, succeeded))
    assert expected and expected <= {name for name, it in last.items() if it.data_as_of}
    assert (last["finance/mended"].failed_since, last["finance/broken"].data_as_of) == (None, None)
    assert last["finance/broken"].failed_since < last["finance/broken"].last_failed_at
    assert last["finance/morning"].failed_since
    assert stored.refreshed_at(last["finance/mended"].series) == [last["finance/mended"].ended_at]


@DATABASES
def test_live_runs_go_on_from_where_they_were(server):
    rig = server.lead()
    server.switch_on()  # the last request in the inbox switched it off
    rig.until("07:00")
    runs = server.runs()
    assert {runs[id]["status"] for id in (*FOLLOWED, *WAITING)} == {"succeeded"}
    assert runs[RUNNING]["explanation"] == "It succeeded in 30m, after a wait of 0s."
    assert rig.started() == [
        f"finance/{name}"
        for name in (
            *("again", "asked", "held", "load", "publish", "second"),
            *("spare/datasource/Loose", "unsent", "waiting"),
        )
    ]
    assert rig.trigger("finance/running", key="nightly", actor="pipeline") == RUNNING

    paused = (PARKED, STEP_OF_PAUSED_CHAIN)
    assert {(runs[id]["status"], runs[id]["reason"]) for id in paused} == {("queued", "paused")}
    server.post("/resume", names=["finance/parked", "finance/raises"])
    rig.wait(600)
    runs = server.runs()
    assert {runs[id]["status"] for id in paused} == {"succeeded"}
    assert column(runs, "explanation", SENTENCES) == SENTENCES


@pytest.mark.parametrize("server", ["backup"], indirect=True)
def test_after_a_restore_running_work_is_followed_and_waiting_work_is_skipped(server):
    rig = server.lead()
    server.switch_on()
    rig.until("07:00")
    runs = server.runs()
    assert {runs[id]["status"] for id in (*FOLLOWED, REPORTED, RELEASED)} == {"succeeded"}
    assert {(runs[id]["status"], runs[id]["explanation"]) for id in (*WAITING, PARKED)} == {
        ("skipped", "Slotwise was restored from a backup, and this may already have run.")
    }
    assert rig.started() == ["finance/second"]

    parked = rig.trigger("finance/parked")
    rig.wait(600)
    assert rig.state(parked) == "queued:paused"
    server.post("/resume", names=["finance/parked"])
    rig.wait(600)
    assert rig.state(parked) == "succeeded"


@DATABASES
def test_a_request_of_every_type_is_carried_out(server):
    rig = server.lead()
    runs, tasks = server.runs(), {task["name"]: task for task in server.get("/tasks")}

    def made(run_id):
        return tuple(runs[run_id][key] for key in ("name", "trigger", "actor", "retry_of"))

    [asked], [retried] = server.reply_to("01-start"), server.reply_to("03-retry")
    assert made(asked) == ("finance/asked", "api", ANN, None)
    assert rig.trigger("finance/asked", key="once", actor=ANN) == asked
    deed = {"actor": ANN, "subject": "finance/asked", "site": "finance", "detail": "From the inbox"}
    assert [it["action"] for it in server.get("/audit") if deed.items() <= it.items()] == [
        "trigger"
    ]
    ad_hoc = server.reply_to("02-start-ad-hoc")
    assert made(ad_hoc) == ("finance/spare/datasource/Loose", "manual", ANN, None)
    assert made(retried) == ("finance/morning", "catch_up", ANN, 21)
    for request in ("04-cancel", "05-set-paused", "06-edit", "08-teach", "11-set-switch"):
        assert server.reply_to(request) is None
    assert runs[RELEASED]["explanation"] == (
        "Cancelled by ann@example.com. Its slot was released before the stop was confirmed; "
        "the job may go on."
    )
    assert tasks["finance/to-pause"]["paused"]
    assert (tasks["finance/to-edit"]["priority"], "finance/dropped" in tasks) == (7, False)
    assert server.reply_to("07-set-cut-over") == at("05:59")
    assert server.reply_to("10-consult") == {"xml": "<tsResponse/>"}
    assert rig.questions == [("finance", {"purpose": "list", "path": "datasources"})]
    assert runs[asked]["reason"] == "switched_off"

    observed = server.get(f"/runs/{REPORTED}")
    assert (observed["status"], observed["explanation"]) == ("failed", "It exited with 3.")
    assert observed["duration_s"] == 270
    assert observed["attempts"][0]["link"] == "https://jobs.example.com/1"
    assert server.get(f"/runs/{REPORTED}/logs")["outputs"][0]["text"] == "Last words.\n"

    server.switch_on()
    taught = rig.trigger("finance/taught")
    at_work = [it for queue in server.get("/queue") for it in queue["at_work"]]
    ends = {it["run"]["id"]: it["expected_end"] for it in at_work}
    assert ends[taught] == "2027-01-04T06:07:30.000000Z"  # in the seven minutes that it was taught
    rig.until("08:30")
    assert {"finance/taken-over", "finance/given-back"} <= set(rig.started())  # both cut over


@FOLDER
def test_stored_answers_and_refusals_mean_what_they_did(server):
    rig = server.lead()
    stale_edit = rig.edit_for({})
    server.apply('{"timezone": "Europe/Zurich"}', overwrite=True)
    assert server.reply_to("answered") == [62]
    for request_id, message, refused_alike in (
        ("not-found", "There is no run 9999.", partial(rig.cancel, 9999)),
        ("conflict", "Run 1 has already ended: failed.", partial(rig.cancel, 1)),
        ("outdated", "The set-up was changed meanwhile.", partial(rig.ask, stale_edit)),
        ("unavailable", "Tableau asks for a pause.", partial(rig.trigger, "finance/load")),
    ):
        with pytest.raises(Exception) as old:
            server.reply_to(request_id)
        with pytest.raises(Exception) as fresh:
            refused_alike()
        assert (old.type, str(old.value)) == (fresh.type, message)


def test_unsent_mail_is_sent_once_and_reads_well(server, smtp):
    server.lead()
    server.send_mail(smtp)
    sent = len(smtp.mails)
    server.send_mail(smtp)
    assert len(smtp.mails) == sent

    # What the new leader ends joins the stored notices of the same cause, so the counts vary.
    def subjects(address):
        return sorted(re.sub(r"^\d+ ", "Some ", it) for it in smtp.subjects(address))

    is_restored = server.get(f"/runs/{PARKED}")["status"] == "skipped"
    assert subjects(ANN) == [
        "Some runs expired in the queue",
        "Some runs failed",
        "Some tasks missed their schedules",
        "Tableau and Slotwise disagree on Old",
        "finance/broken is suspended",
        "finance/mended failed",
        "finance/mended recovered",
        "finance/over-hours was cancelled at the daily limit",
        "finance/report did not reach everyone",
        "finance/unseen was lost",
        "finance/waiting is expected to be late",
    ]
    assert subjects(ADMIN) == [
        "Environment flaky is back",
        "Some environments are down",
        "The scheduled backup failed",
        "finance on metered has used 90% of its daily hours",
        "finance on metered has used all its daily hours",
    ]
    assert subjects(BOB) == [
        "Some runs failed",
        *["finance/raises missed its schedule"] * is_restored,
    ]

    written = smtp.to(ANN)[0]  # the release had written this one, and found no mail server
    assert written["Subject"] == "[Slotwise] finance/mended failed"
    assert "finance/mended (run 1, 2027-01-04 00:01:00 UTC)\n  the source refused" in text(written)
    assert "slotwise retry 1\n\nhttps://slotwise.example.com/runs/1" in text(written)

    [letter] = smtp.to("reader@example.com")
    assert (letter["Subject"], text(letter).splitlines()[0]) == ("Sales map", "Good morning.")
    files = [(it.get_filename(), it.get_content()) for it in letter.iter_attachments()]
    assert files == [("Map.pdf", b"%PDF \0\xff")]

    to_ann = smtp.to(ANN)
    all_told = "".join(text(mail) for mail in to_ann)
    for id in (7, 8, 9, 10, 12, 13, 14, 15, 19, 21, 33, 35, 38, 39, 40, 41, 48):
        sentence = WITHOUT_CAUSE.get(id, SENTENCES[id])
        assert re.search(rf"\(run {id}, .*\)\n  {re.escape(sentence)}\n", all_told), id
    assert HIDDEN_FROM_ANN.findall(all_told + "".join(mail.html for mail in to_ann)) == []
    assert any("sign in to 'merger'" in text(mail) for mail in smtp.to(ADMIN))


def text(mail):
    return mail.text.replace("\r\n", "\n")
