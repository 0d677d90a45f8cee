"""Three jobs of ten minutes on erp, and one other, arrive at 05:00 for three slots."""

import csv
from contextlib import closing

import pytest
import yaml

from slotwise.core.model.clock import MINUTE
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.runs.csv_export import export_runs
from slotwise.store.runs.search import RunFilter
from tests.support.histories import PLAIN_COLUMNS, table
from tests.support.rig import Rig, extract, setup_file, tableau
from tests.support.stored_connections import connect

FIVE, TEN_PAST = "2027-03-01T05:00:00Z", "2027-03-01T05:10:00Z"
ERP = {"hosts": ["ora1.example.com"], "concurrent": 1}
READERS = {f"fin/{name}": extract(f"Books/{name.upper()}!", reads=["erp/gl"]) for name in "abc"}


@pytest.fixture
def replay(slotwise, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(history, *options, tasks=READERS, prod=None, **sources):
        setup = setup_file(tasks, prod=prod or tableau(3), sources=sources or {"erp": ERP})
        (tmp_path / "setup.yaml").write_text(yaml.dump(setup))
        (tmp_path / "jobs.csv").write_bytes(history)
        ended = slotwise("replay", "jobs.csv", "--config=setup.yaml", "--policy=fifo", *options)
        assert ended.code == 0, ended.err
        return ended

    return run


def plain(column="note", cells=("", "", "", "")):
    rows = (["fin", name, FIVE, 600, cell] for name, cell in zip("abcd", cells, strict=True))
    return table([*PLAIN_COLUMNS, column], *rows)


def rows_by_source(ended):
    return {it["source"]: it["rows"] for it in ended.json[0]["sources"]}


def test_the_cost_of_a_limit_is_in_the_terminal_the_runs_and_the_report(replay, tmp_path):
    history = plain() + b"fin,e,soon,1,\n"
    ended = replay(history, "--runs=out.csv", "--html=out.html", prod=tableau(3, max_wait="15m"))
    finding = (
        "With fifo and the rules for work on erp, the mean wait of that work rises from 0s to 5m. "
        "The mean wait of other work falls from 10m to 0s, and 1 more job is cancelled."
    )
    assert [" ".join(line.split()) for line in ended.out.splitlines()][-4:] == [
        "erp 3 without 3 0s 0s 0 10m 0",
        "erp 3 1 at a time 1 5m 10m 1 0s 0",
        "",
        finding,
    ]
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(it["sources"], it["started_at"], it["started_at_without_rules"]) for it in rows] == [
        ("erp", FIVE, FIVE),
        ("erp", TEN_PAST, FIVE),
        ("erp", "", FIVE),
        ("", FIVE, TEN_PAST),
        ("", "", ""),
    ]
    page = (tmp_path / "out.html").read_text()
    assert finding in page and "3 rows; 1 at a time" in page


def test_json_has_each_source_with_and_without_its_own_rules(replay):
    history = plain("sources", ("crm", "crm", "crm", ""))
    [row] = replay(history, "--json", erp=ERP, crm={"concurrent": 2}).json
    assert [
        (it["source"], it["without_rules"]["peak"], it["with_rules"]["own"]["mean_wait_s"])
        for it in row["sources"]
    ] == [("crm", 1, 600), ("erp", 2, 600)]


def test_tableaus_rows_are_matched_by_their_site_title_and_kind(replay):
    header = ["site_name", "title", "job_name", "created_at", "started_at", "completed_at"]
    rows = [
        ("Finance EU", "A!", "Refresh Extracts"),
        ("FinanceEU", "B!", "Increment Extracts"),
        ("Finance EU", "c", "Subscription Notifications"),
        ("hr", "C!", "Refresh Extracts"),
    ]
    history = table(header, *([*row, FIVE, FIVE, TEN_PAST] for row in rows))
    prod = tableau(3, sites={"fin": {"content_url": "FinanceEU"}})
    assert rows_by_source(replay(history, "--json", prod=prod)) == {"erp": 2}


def test_a_column_of_hosts_needs_no_tasks_and_what_is_unclear_is_said(replay):
    cells = ("oracle://ORA1.example.com:1521", "pg:5432; ora1.example.com", "me:secret@x", "")
    ended = replay(plain("Hosts", cells), "--json", tasks={})
    assert rows_by_source(ended) == {"erp": 2}
    assert 'are not hosts: "x".' in ended.err and "secret" not in ended.err
    assert "No host or source is known for 1 row" in ended.err


@pytest.mark.parametrize(
    ("history", "tasks", "says"),
    [
        (plain(), {}, "No task has it in `reads`. Its `hosts` need a history with a column"),
        (plain(), {"hr/a": extract(reads=["erp"])}, 'of a task that reads it: "hr/a".'),
        (plain("hosts", ["ora2.example.com"] * 4), {}, '"ora2.example.com"'),
        (plain("sources", ["epr"] * 4), {}, 'the set-up has none of them: "epr".'),
    ],
)
def test_a_source_that_matches_no_row_says_why(replay, history, tasks, says):
    out = replay(history, "--html=out.html", tasks=tasks).out
    assert "The source erp matched no row." in out and says in out
    assert "they change nothing here" in out


def test_the_zone_of_a_closure_is_not_guessed(slotwise, tmp_path):
    setup = setup_file({}, sources={"erp": {"closed": {"daily": "05:00", "for": "1h"}}})
    del setup["timezone"]
    (tmp_path / "setup.yaml").write_text(yaml.dump(setup))
    ended = slotwise("replay", "-", "--config", tmp_path / "setup.yaml")
    assert ended.code and "A closure of erp needs a time zone" in ended.err


def test_a_limit_that_was_not_yet_set_does_not_count_against_the_likeness(replay):
    rows = (["fin", name, FIVE, 600, FIVE] for name in "abc")
    out = replay(table([*PLAIN_COLUMNS, "started_at"], *rows)).out
    assert "fifo without the sources' rules, gives 0s, and has 100%" in out


def test_an_admins_export_of_runs_serves_a_source_that_is_not_yet_set(replay, database):
    rig, tasks = Rig(database), {f"fin/{name}": extract() for name in "abcd"}
    rig.apply(tasks)
    connect(rig, list(tasks)[:3])
    rig.trigger(*tasks)
    rig.wait(5 * MINUTE)
    with closing(Backend(database)) as backend:
        admins, managers = (
            "".join(export_runs(backend, caller, RunFilter()))
            for caller in (Caller("root", is_admin=True), Caller("m", roles={"fin": Role.MANAGER}))
        )
    assert rows_by_source(replay(admins.encode(), "--json", tasks={})) == {"erp": 3}
    assert "fin/a" in managers and "ora1" not in managers


def test_hosts_may_be_listed_as_a_database_exports_them(replay):
    cells = ("{ora1.example.com}", "pg|ora1.example.com", '"{pg,ora1.example.com,1521}"', "NULL")
    ended = replay(plain("Hosts", cells), "--json", tasks={})
    assert rows_by_source(ended) == {"erp": 3}
    assert "are not hosts" not in ended.err
