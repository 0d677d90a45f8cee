import csv
from contextlib import closing

import pytest

from slotwise.background.purge import purge
from slotwise.config.errors import ConfigError
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.jobs import EndedJob, JobState, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.runs.csv_export import export_external_jobs
from slotwise.services.runs.external_jobs import ExternalFilter, page_of_jobs, read_cursor
from slotwise.store import audit
from slotwise.store.ended_jobs import save_ended_jobs, seeds_of
from slotwise.store.imported_durations import save_imported_durations
from tests.support.installations import back_up
from tests.support.rig import Rig, extract

ADMIN = Caller("admin", is_admin=True)
TASKS = {"fin/a": extract(), "hr/b": extract()}


@pytest.fixture
def rig(database):
    rig = Rig(database)
    rig.apply(TASKS)
    return rig


def record(rig, *names, ago_s=HOUR, result=JobState.SUCCEEDED, kind=Kind.EXTRACT):
    at, jobs = rig.now - ago_s, []
    for name in names:
        site, _, title = name.partition("/")
        job = RemoteJob(name, kind, title, at, at + 1)
        jobs.append(EndedJob("prod", site, job, at + 3, result))
    with rig.database.write() as transaction:
        save_ended_jobs(transaction.connection, jobs)


def page(rig, caller=ADMIN, limit=50, max_searched=1000, **wanted):
    with closing(Backend(rig.database)) as backend:
        return page_of_jobs(backend, caller, ExternalFilter(**wanted), limit, max_searched)


def titles(rig, caller=ADMIN, **wanted):
    return sorted(job.title for job in page(rig, caller, **wanted).jobs)


def test_titles_are_for_those_who_see_all_of_a_known_sites_runs(rig):
    record(rig, "fin/Margins", "hr/Pay", "legal/Suits")
    rig.world.add("fin/Live", takes_s=DAY), rig.world.add("hr/Live", takes_s=DAY)
    rig.wait(HOUR)
    viewer = Caller("v", roles={"fin": Role.VIEWER, "hr": Role.MEMBER, "legal": Role.MANAGER})
    assert titles(rig) == ["Margins", "Pay", "Suits", "fin/Live", "hr/Live"]
    assert titles(rig, viewer) == ["Margins", "fin/Live"]
    assert titles(rig, viewer, site="hr") == titles(rig, viewer, site="legal") == []


def test_a_new_site_does_not_see_the_jobs_of_a_deleted_one_of_its_name(rig):
    record(rig, "hr/Old")
    rig.apply({"fin/a": TASKS["fin/a"]})
    with rig.database.write() as transaction:
        audit.record(transaction, [audit.AuditEvent("admin", "delete_site", "hr", "hr")], rig.now)
    rig.apply(TASKS)
    rig.wait(2 * HOUR)
    record(rig, "hr/New")
    assert titles(rig, Caller("v", roles={"hr": Role.VIEWER})) == ["New"]
    assert titles(rig) == ["New", "Old"]


def test_pages_hold_each_job_once_though_many_share_a_second(rig):
    record(rig, *(f"{site}/{n}" for site in ("fin", "hr") for n in (*range(70), "a", "B", "-")))
    record(rig, "fin/older", ago_s=DAY)
    rig.world.add("fin/live", takes_s=DAY)
    rig.wait(HOUR)
    viewer = Caller("v", roles=dict.fromkeys(["fin", "hr"], Role.VIEWER))
    seen, before = [], None
    while (found := page(rig, viewer, 50, before=before)).next_before:
        seen, before = [*seen, *found.jobs], read_cursor(found.next_before)
    assert [*seen, *found.jobs] == page(rig, limit=1000).jobs
    assert (len(seen), seen[0].title, found.jobs[-1].title) == (100, "fin/live", "older")


def test_filters_and_a_search_that_stops_short(rig):
    record(rig, "fin/Données", ago_s=DAY, result=JobState.FAILED)
    record(rig, "fin/Clean", ago_s=2 * HOUR, kind=Kind.FLOW)
    record(rig, "hr/Pay", result=None)
    assert titles(rig, search="donnees") == titles(rig, statuses=["failed"]) == ["Données"]
    assert titles(rig, since=rig.now - 1.5 * HOUR) == titles(rig, statuses=["ended"]) == ["Pay"]
    assert (titles(rig, kind=Kind.FLOW), titles(rig, environment="test")) == (["Clean"], [])
    first = page(rig, max_searched=2, search="donnees")
    assert (first.jobs, first.searched_back_to) == ([], rig.now - 2 * HOUR)
    assert titles(rig, search="donnees", before=read_cursor(first.next_before)) == ["Données"]
    with pytest.raises(ConfigError):
        read_cursor("nan_x")


def test_a_result_replaces_a_row_without_one_and_then_stays(rig):
    for result in (None, JobState.FAILED, None):
        record(rig, "fin/Margins", result=result)
    assert [job.status for job in page(rig).jobs] == ["failed"]


def test_only_the_wanted_tasks_seeds_are_read(rig):
    with rig.database.write() as transaction:
        save_imported_durations(transaction, [("fin/a", 1.0, 2.0), ("hr/a", 3.0, 4.0)], rig.now)
        assert seeds_of(transaction.connection, {"fin/a", "hr/b"}) == [("fin/a", 1.0, 2.0)]


def test_a_title_stays_text_in_the_export(rig):
    record(rig, "fin/=1+1")
    with closing(Backend(rig.database)) as backend:
        text = "".join(export_external_jobs(backend, ADMIN, ExternalFilter()))
    [row] = csv.DictReader(text.splitlines())
    assert (row["title"], row["waited_s"], row["duration_s"]) == ("'=1+1", "1.0", "2.0")


def test_old_jobs_are_purged_once_a_backup_holds_them(rig, tmp_path):
    def run_purge():
        return purge(rig.database, 30 * DAY, lambda: True, lambda: None)

    record(rig, "fin/Old", ago_s=50 * DAY)
    record(rig, "fin/Recent", ago_s=20 * DAY)
    assert not run_purge().done
    back_up(rig.database, tmp_path)
    record(rig, "fin/Unsaved", ago_s=40 * DAY)
    outcome = run_purge()
    assert (outcome.done, titles(rig)) == (False, ["Recent", "Unsaved"])
    assert outcome.detail.startswith("Deleted 1 of the external jobs that ended before")
