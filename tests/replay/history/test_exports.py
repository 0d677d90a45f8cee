import json

import pytest

from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Trigger
from slotwise.replay.history.model import HistoryError, ReadOptions
from slotwise.replay.history.reader import read_history
from slotwise.replay.jobs import HistoryJob
from tests.support.histories import PLAIN_COLUMNS, at, records, table

FIVE = at("2027-03-01T05:00")


def background_job(**changes):
    return {
        "id": changes.pop("id", ""),
        "job_name": "Refresh Extracts",
        "created_at": "2027-03-01 05:00:00.25",
        "started_at": "2027-03-01 05:01:00.5",
        "completed_at": "2027-03-01 05:03:00",
        "finish_code": 0,
        "priority": 50,
        "title": "Orders",
        "subtitle": "Datasource",
        "site_id": 3,
        "task_id": 11,
        "run_now": "f",
        "args": "---\n- Datasource\n- 7\n- Orders\n",
        "notes": 'Done, with "quotes"\nand two lines',
    } | changes


def performance(**changes):
    return {
        "Job Type": "RefreshExtracts",
        "Job Result": "Succeeded",
        "Was Manual Run": "False",
        "Item LUID": "aa-1",
        "Item Name": "Orders",
        "Created At (local)": "2027-03-01 06:00:00",
        "Started At (local)": "2027-03-01 06:01:00",
        "Completed At (local)": "2027-03-01 06:21:00",
        "Created At": "2027-03-01 05:00:00",
        "Started At": "2027-03-01 05:01:00",
        "Completed At": "2027-03-01 05:21:00",
        "Job Duration": "1,260",
        "Job Execution Duration": "1,200",
    } | changes


def run(**changes):
    return {
        "name": "finance/orders",
        "site": "finance",
        "kind": "command",
        "environment": "etl",
        "trigger": "schedule",
        "status": "succeeded",
        "queued_at": "2027-03-01T05:00:00.000000Z",
        "started_at": "2027-03-01T05:01:00.000000Z",
        "ended_at": "2027-03-01T05:03:00.000000Z",
    } | changes


def causes(history):
    return {rows.cause: rows.count for rows in history.left_out}


def tasks(*rows):
    return [job.task for job in read_history(records(*rows)).jobs]


def test_the_plain_columns_give_every_field_and_keep_a_priority_of_50():
    header = [*PLAIN_COLUMNS, "kind", "priority", "incremental", "run_now"]
    one, other = read_history(
        table(
            header,
            ["NA", "a", "2027-03-01T06:00:00+01:00", "90.5", "Flow", "50", "", "TRUE"],
            ["s", "a", "2027-03-01T05:00:00Z", "0", "", "critical", "yes", "0"],
        )
    ).jobs
    assert one == HistoryJob("NA", "a", "a", FIVE, 90.5, Kind.FLOW, 50, run_now=True)
    assert (other.kind, other.priority, other.incremental) == (Kind.EXTRACT, 10, True)


def test_background_jobs_is_read_as_psql_copies_it():
    history = read_history(records(background_job(), background_job(run_now="t", priority=0)))
    job, by_hand = history.jobs
    assert history.source == "Tableau's background_jobs"
    assert (job.site, job.title, job.priority, job.run_now) == ("3", "Orders", None, False)
    assert (job.submitted_at, job.started_at, job.duration_s) == (FIVE + 0.25, FIVE + 60.5, 119.5)
    assert (by_hand.run_now, by_hand.priority) == (True, 1)


def test_rows_that_are_no_jobs_are_counted_by_cause_with_their_lines():
    rows = [
        background_job(id=1),
        background_job(job_name="Reap Sessions", site_id=""),
        background_job(completed_at="", finish_code=1),
        background_job(started_at="", finish_code=2),
        background_job(id=1),
        background_job(finish_code=1),
    ]
    history = read_history(records(*rows))
    assert [job.succeeded for job in history.jobs] == [True, False]
    assert [str(rows) for rows in history.left_out] == [
        '1 × system job: line 8 ("Reap Sessions")',  # each row takes six lines
        "1 × unfinished when exported: line 14",
        "1 × ended without starting: line 20",
        '1 × the same job again: line 26 ("1")',
    ]


def test_one_title_is_several_tasks_if_ids_kinds_or_modes_differ():
    found = tasks(
        background_job(),
        background_job(task_id=12),
        background_job(job_name="Increment Extracts"),
        background_job(job_name="Subscription Notifications"),
        background_job(title="Renamed"),
    )
    assert len(set(found)) == 4
    assert found[0] == found[-1]


def test_a_refresh_by_hand_belongs_to_the_one_task_of_its_item():
    scheduled, by_hand, namesake = tasks(
        background_job(),
        background_job(task_id=""),
        background_job(task_id="", args="---\n- Datasource\n- 8\n- Orders\n"),
    )
    assert scheduled == by_hand != namesake


def test_the_view_with_no_ids_tells_a_workbook_from_a_data_source():
    rows = [background_job(), background_job(), background_job(subtitle="Workbook")]
    absent = ("id", "task_id", "run_now", "args")
    one, same, other = tasks(*({k: v for k, v in row.items() if k not in absent} for row in rows))
    assert one == same != other


def test_ts_background_tasks_is_read_from_a_crosstab():
    row = {
        "Job Id": "1,001",
        "Job Name": "Run Flow",
        "Created At": "3/13/2027 5:00:00\u202fPM",
        "Started At": "3/13/2027 5:00:10\u202fPM",
        "Completed At": "3/13/2027 5:01:10\u202fPM",
        "Priority": 20,
        "Run Now": "True",
        "Item Name": "Größe",
        "Item LUID": "aa-1",
        "Site Id": 2,
    }
    total = dict.fromkeys(row, "Total") | {"Job Id": "Grand Total"}
    history = read_history(records(row, total, delimiter="\t", encoding="utf-16"))
    [job] = history.jobs
    assert (history.source, causes(history)) == ("TS Background Tasks", {"a total": 1})
    assert (job.title, job.kind, job.priority, job.run_now) == ("Größe", Kind.FLOW, 20, True)
    assert (job.submitted_at, job.duration_s) == (at("2027-03-13T17:00"), 60)


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_job_performance_gives_utc_times_and_the_time_spent_running(delimiter):
    bridged = performance(**{"Job Type": "IncrementExtractsViaBridge", "Job Result": "Failed"})
    job, other = read_history(records(performance(), bridged, delimiter=delimiter)).jobs
    assert (job.site, job.submitted_at, job.duration_s) == ("default", FIVE, 1200)
    assert (other.incremental, other.succeeded) == (True, False)


def test_a_local_time_column_is_used_only_when_named_with_its_zone():
    row = performance()
    del row["Created At"]
    with pytest.raises(HistoryError, match=r'--column "submitted_at=Created At \(local\)"'):
        read_history(records(row))
    with pytest.raises(HistoryError, match="--timezone"):
        read_history(records(row), ReadOptions({"submitted_at": "Created At (local)"}))


def test_slotwises_own_runs_are_read_from_json_and_only_work_is_a_job():
    runs = [
        run(trigger="manual"),
        run(status="failed"),
        run(kind="chain", environment=None),
        *(run(status=it, started_at=None) for it in ("coalesced", "skipped", "cancelled")),
        run(status="running", ended_at=None),
        run(status="lost"),
    ]
    history = read_history(json.dumps(runs, indent=2).encode("utf-16"))  # as PowerShell saves it
    asked, failed = history.jobs
    assert (asked.title, asked.duration_s, asked.run_now) == ("orders", 120, True)
    assert (failed.succeeded, failed.run_now) == (False, False)
    assert list(causes(history).values()) == [1] * 6


@pytest.mark.parametrize("trigger", Trigger)
def test_every_trigger_is_read(trigger):
    [job] = read_history(json.dumps([run(trigger=trigger)]).encode()).jobs
    assert job.run_now == (trigger is Trigger.MANUAL)


def test_a_wait_for_data_is_no_wait_for_a_slot():
    runs = [run(data_wait_s=it) for it in (0.0, 1.5, 1e6, "soon")]
    history = read_history(json.dumps(runs).encode())
    plain, waited, too_long = history.jobs
    assert waited.submitted_at == plain.submitted_at + 1.5
    assert too_long.submitted_at == too_long.started_at
    assert causes(history) == {"data_wait_s is not a number of seconds": 1}


def test_the_pauses_between_a_runs_attempts_are_not_running_time():
    [job] = read_history(json.dumps([run(duration_s=1.125)]).encode()).jobs
    assert job.duration_s == 1.125


def test_an_export_of_runs_loses_the_apostrophes_that_guarded_it():
    [job] = read_history(records(run(site="'-x", name="'-x/=orders"))).jobs
    assert (job.site, job.title) == ("-x", "=orders")


def test_runs_of_several_environments_are_filtered_or_noted():
    data = records(run(), run(environment="prod"))
    assert causes(read_history(data, ReadOptions(environment="prod"))) == {
        "of another environment": 1
    }
    assert "2 environments" in read_history(data).notes[0]


def test_ids_and_codes_may_have_been_given_decimals():
    plain = background_job(priority=20, finish_code=1)
    given = background_job(priority="2.00E+01", finish_code="1.0", site_id="3.0", task_id="11,00")
    assert read_history(records(given)).jobs == read_history(records(plain)).jobs
