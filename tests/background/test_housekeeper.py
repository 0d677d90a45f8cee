import os
from contextlib import closing

import pytest
from sqlalchemy import update

from slotwise.background.housekeeper import Housekeeper
from slotwise.background.purge import purge
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.refreshes import RefreshRecord
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.operations import backups
from slotwise.store.backups.folder import BackupFolder
from slotwise.store.refreshes import find_refreshes, save_refreshes
from slotwise.store.runs import purge as old_runs
from slotwise.store.runs.outputs import AttemptOutput, save_outputs
from slotwise.store.tables import work
from tests.support.installations import back_up, contents
from tests.support.rig import Rig, at, extract

TASKS = {"a/one": extract(), "a/two": extract(), "a/three": extract()}
CHAINS = {"a/both": {"steps": ["one", "two"]}}
SQLITE_ONLY = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def rig(database):
    return Rig(database)


class Node:
    def __init__(self, rig, backend):
        self.rig, self.backend, self.folder = rig, backend, backend.backup_folder.folder
        self.leads = True
        self.restart()

    def restart(self):
        self.housekeeper = Housekeeper(
            self.rig.database, self.backend.backup_folder, lambda: self.leads
        )

    def run_once(self, when):
        self.rig.now = at(when) if isinstance(when, str) else when
        return self.housekeeper.run_once()

    def days_kept(self):
        return sorted(it.name[9:17] for it in self.folder.glob("slotwise-2027*-scheduled-*"))

    def state(self):
        return backups.overview(self.backend, Caller("admin", is_admin=True))


@pytest.fixture
def node(rig, tmp_path):
    with closing(Backend(rig.database, BackupFolder(tmp_path / "backups", "a"))) as backend:
        yield Node(rig, backend)


def run_purge(rig, after_s=180 * DAY):
    return purge(rig.database, after_s, lambda: True, lambda: None)


def skip_time(rig, seconds):
    """Let running work end, then jump ahead with the engine stopped."""
    rig.wait(5 * MINUTE)
    rig.crash(until=rig.now + seconds)


def ids(rig):
    return [run.id for run in rig.runs()]


@SQLITE_ONLY
def test_the_leader_alone_backs_up_once_a_night_and_makes_up_for_an_outage(rig, node):
    assert node.run_once("01:59") == at("02:00")
    assert node.days_kept() == []
    node.leads = False
    node.run_once("02:00")
    assert node.days_kept() == []
    node.leads = True
    node.run_once("02:01")
    node.restart()
    node.run_once("23:00")
    assert node.days_kept() == ["20270104"]
    rig.now = at("12:00") + 3 * DAY
    node.restart()
    node.run_once(rig.now)
    assert node.days_kept() == ["20270104", "20270107"]
    rig.apply({}, backups=False)
    node.run_once(rig.now + DAY)
    assert len(node.days_kept()) == 2


@SQLITE_ONLY
def test_the_very_first_backup_is_made_late_too(rig, node):
    node.run_once("01:00")
    rig.now = at("09:00")
    node.restart()
    node.run_once("09:00")
    assert node.days_kept() == ["20270104"]


@SQLITE_ONLY
def test_a_backup_is_left_to_the_next_leader_if_the_lead_moves_meanwhile(rig, node):
    def leads_until_it_writes():
        return not any(node.folder.glob(".*.partial"))

    node.housekeeper = Housekeeper(rig.database, node.backend.backup_folder, leads_until_it_writes)
    node.run_once("02:00")
    assert (list(node.folder.iterdir()), node.state().last_backup) == ([], None)
    node.restart()
    node.run_once("02:01")
    assert node.days_kept() == ["20270104"]


@SQLITE_ONLY
def test_the_newest_few_are_kept_and_no_other_file_is_deleted(rig, node):
    rig.apply({}, backups={"keep": 2})
    node.run_once("02:00")
    [first] = node.folder.iterdir()
    manual = back_up(rig.database, node.folder)
    look_alike = node.folder / "slotwise-20200101T020000Z-scheduled-abcdef.zip"
    look_alike.write_bytes(first.read_bytes())
    first.write_bytes(manual.read_bytes())  # someone has put another backup in its place
    (abandoned := node.folder / ".slotwise-1.partial").touch()
    os.utime(abandoned, (rig.now, rig.now))
    for day in range(1, 5):
        node.run_once(at("02:00") + day * DAY)
    assert node.days_kept() == ["20270104", "20270107", "20270108"]
    assert [it.exists() for it in (manual, look_alike, abandoned)] == [True, True, False]


@SQLITE_ONLY
def test_a_failed_backup_is_reported_once_and_retried(rig, node):
    node.folder.touch()
    for time in ("02:00", "02:10", "02:15", "02:30"):
        node.run_once(time)
    assert rig.notices() == [("backup_failed", "The scheduled backup")]
    failure = node.state().last_backup
    assert (failure.at, failure.done) == (at("02:30"), False)
    assert f"{node.folder} cannot be written" in failure.detail
    node.folder.unlink()
    node.run_once("02:44")
    assert node.days_kept() == []
    node.run_once("02:45")
    assert (node.days_kept(), node.state().last_backup.done) == (["20270104"], True)


def test_history_is_kept_until_the_purge_is_on_and_has_a_backup(rig, node):
    rig.apply(TASKS)
    rig.trigger("a/one")
    skip_time(rig, 179 * DAY)
    recent = rig.trigger("a/two")
    rig.wait(MINUTE)
    node.run_once(rig.now + 2 * DAY)
    assert (len(ids(rig)), node.state().last_purge) == (2, None)
    rig.apply(TASKS, purge=True, backups=False)
    node.run_once(rig.now + 7 * DAY)
    assert len(ids(rig)) == 2
    assert "no backup is newer than 7 days" in node.state().last_purge.detail
    file = back_up(rig.database, node.folder)
    node.run_once(rig.now + MINUTE)
    assert ids(rig) == [recent]
    assert str(file) in node.state().last_purge.detail
    assert [row["action"] for row in contents(rig.database)["audit"]] == ["purge"]


@SQLITE_ONLY
def test_a_backup_counts_only_if_its_file_is_there_and_whole(rig, tmp_path):
    rig.apply(TASKS)
    before_the_run = back_up(rig.database, tmp_path).read_bytes()
    rig.trigger("a/one")
    skip_time(rig, 181 * DAY)
    whole = (file := back_up(rig.database, tmp_path)).read_bytes()
    at_rows = whole.index(b"tables/runs.jsonl") + 60
    for data, cause in [
        (whole[:-1], "cut short"),
        (whole[:at_rows] + b"\0\0\0" + whole[at_rows + 3 :], "damaged"),
        (before_the_run, "replaced by another backup"),
    ]:
        file.write_bytes(data)
        assert cause in run_purge(rig).detail
    file.unlink()
    assert "No such file" in run_purge(rig).detail
    assert ids(rig) == [1]
    file.write_bytes(whole)
    assert (run_purge(rig).deleted, ids(rig)) == (1, [])


def test_only_what_the_backup_holds_as_it_ended_is_deleted(rig, tmp_path):
    rig.apply(TASKS)
    rig.trigger("a/one")
    rig.wait(HOUR)
    running = rig.trigger("a/two")
    rig.wait(30)
    back_up(rig.database, tmp_path)
    later = rig.trigger("a/three")
    skip_time(rig, 3 * DAY)
    with rig.database.write() as transaction:  # as when an end is learnt of late
        early = update(work.runs).filter_by(id=running).values(ended_at=work.runs.c.queued_at + 1)
        transaction.connection.execute(early)
    outcome = run_purge(rig, DAY)
    assert ids(rig) == [running, later]
    assert (outcome.done, "wait for a newer backup" in outcome.detail) == (False, True)


def test_what_a_live_run_or_a_kept_chain_needs_stays(rig, tmp_path):
    rig.apply(TASKS, chains=CHAINS)
    unneeded, retried = rig.trigger("a/one", "a/three")
    rig.wait(HOUR)
    rig.pause("name", "a/three")
    rig.retry(retried)
    rig.pause("name", "a/one")
    rig.pause("name", "a/two")
    does_the_step = rig.trigger("a/one")
    chain = rig.trigger("a/both")
    rig.resume("name", "a/one")
    skip_time(rig, 181 * DAY)
    assert [run.coalesced_into for run in rig.runs("a/one")] == [None, None, does_the_step]
    before = ids(rig)
    back_up(rig.database, tmp_path)
    run_purge(rig)
    assert ids(rig) == [it for it in before if it != unneeded]

    rig.resume("name", "a/two")
    rig.wait(HOUR)
    assert rig.state(chain) == "succeeded"
    assert run_purge(rig).deleted == 0
    skip_time(rig, 181 * DAY)
    back_up(rig.database, tmp_path)
    run_purge(rig)
    assert rig.states() == ["succeeded", "queued:paused"]


def test_nothing_but_runs_and_their_output_goes_and_no_firing_repeats(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(old_runs, "BATCH", 2)
    tasks = {name: {**task, "schedule": "rare"} for name, task in TASKS.items()}
    rig.apply(tasks, schedules={"rare": {"weekly": ["01:00", "02:00"], "days": ["mon"]}})
    rig.until("02:00")
    skip_time(rig, 2 * DAY)
    with rig.database.write() as transaction:
        save_outputs(transaction, [AttemptOutput(1, "a", "attempt", "printed", True)])
    back_up(rig.database, tmp_path)
    before = contents(rig.database)
    assert before["usage"] and before["durations"] and before["task_states"]
    assert run_purge(rig, DAY).deleted == 6
    assert contents(rig.database) == {**before, "runs": [], "outputs": []}
    rig.crash(until=at("00:30") + 7 * DAY)
    rig.wait(HOUR)
    assert [(run.id, run.due_at) for run in rig.runs()] == [
        (run_id, at("01:00") + 7 * DAY) for run_id in (7, 8, 9)
    ]


@SQLITE_ONLY
@pytest.mark.parametrize("what", ["lead", "backup"])
def test_it_stops_between_batches_once_the_lead_or_the_backup_is_gone(
    rig, tmp_path, monkeypatch, what
):
    monkeypatch.setattr(old_runs, "BATCH", 2)
    rig.apply(TASKS)
    rig.trigger(*TASKS)
    skip_time(rig, 181 * DAY)
    (lead := tmp_path / "lead").touch()
    removed = {"lead": lead, "backup": back_up(rig.database, tmp_path)}[what]
    outcome = purge(rig.database, 180 * DAY, lead.exists, removed.unlink)
    assert (outcome.done, outcome.deleted, len(ids(rig))) == (False, 2, 1)


def test_the_leader_forgets_old_refreshes_though_the_purge_is_off(rig, node):
    def kept_after(days):
        node.run_once(at("00:00") + days * DAY)
        with rig.database.read() as connection:
            return len(find_refreshes(connection, ["a"], 0.0))

    rig.apply({}, backups=False)
    ends = [rig.now - n for n in range(old_runs.BATCH + 1)] + [rig.now + 2 * DAY]
    with rig.database.write() as transaction:
        save_refreshes(transaction.connection, [RefreshRecord("a", it - 1, it) for it in ends])
    assert kept_after(34) == len(ends)
    node.leads = False
    assert kept_after(36) == len(ends)
    node.leads = True
    assert kept_after(36) == 1
