import csv
import sys

import pytest

from slotwise.cli.commands import replay
from tests.support.histories import PLAIN_COLUMNS, rush_hours, table

SETUP = """
timezone: Europe/Berlin
environments:
  etl: {type: local, slots: 1}
  prod:
    type: tableau
    url: https://tableau.example.com
    token: {name: slotwise, secret_env: NOT_SET_ANYWHERE}
    slots: 4
    limits:
      default: {concurrent: {extract: 1}}
      sites:
        legal: {daily_hours: 1}
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs.csv").write_bytes(rush_hours())
    (tmp_path / "setup.yaml").write_text(SETUP)


def rows_of(path):
    return list(csv.reader(path.read_text("utf-8").splitlines()))


def test_all_four_policies_are_compared_with_their_cancelled_jobs(slotwise):
    ended = slotwise("replay", "jobs.csv", "--slots", 1)
    lines = [" ".join(line.split()) for line in ended.out.splitlines()]
    assert (ended.code, ended.err) == (0, "")
    assert lines[2:4] == [
        "Policy Mean wait p95 Longest Over 12h Cancelled",
        "fifo 45m 45s 1h 2m 1h 2m 0 0",
    ]
    assert [line.split()[0] for line in lines[4:7]] == ["last-run", "median-bands", "adaptive"]


def test_json_is_one_array_and_the_notes_go_to_standard_error(slotwise, tmp_path):
    (tmp_path / "jobs.csv").write_bytes(rush_hours() + b"s,t,\x1b[2Jsoon,1\n")
    ended = slotwise("replay", "jobs.csv", "--slots", 1, "--policy", "FIFO", "--json")
    [row] = ended.json
    expected = {"policy": "fifo", "slots": 1, "jobs": 12, "mean_wait_s": 2745, "rows_left_out": 1}
    assert row.items() >= expected.items()
    assert "line 14" in ended.err
    assert "\x1b" not in ended.err


def test_runs_are_written_in_the_order_of_the_input_and_formulas_stay_text(slotwise, tmp_path):
    rows = [["s", "=late()", "2027-03-01T05:01Z", 60], ["@s", "Größe", "2027-03-01T05:00Z", 50000]]
    (tmp_path / "jobs.csv").write_bytes(table(PLAIN_COLUMNS, *rows))
    slotwise("replay", "jobs.csv", "--slots", 1, "--runs", "out.csv")
    five = "2027-03-01T05:00:00Z"
    assert rows_of(tmp_path / "out.csv") == [
        ["site", "task", "submitted_at", "started_at", "ended_at", "status", "reason"],
        [
            "s",
            "'=late()",
            "2027-03-01T05:01:00Z",
            "",
            "2027-03-01T17:01:00Z",
            "cancelled",
            "expired",
        ],
        ["'@s", "Größe", five, five, "2027-03-01T18:53:20Z", "succeeded", ""],
    ]
    kept = slotwise("replay", "jobs.csv", "--slots", 1, "--no-expiry", "--json").json
    assert {(row["cancelled"], row["over_12h"]) for row in kept} == {(0, 1)}


def test_a_set_up_file_gives_the_slots_the_limits_and_the_reports_zone(slotwise, tmp_path):
    options = ["--config", "setup.yaml", "--environment", "prod", "--html", "out.html", "--json"]
    ended = slotwise("replay", "jobs.csv", *options)
    assert (ended.json[0]["slots"], ended.json[0]["longest_wait_s"]) == (4, 120)
    assert "no job in the history: legal" in ended.err
    assert "Hour of arrival (Europe/Berlin)" in (tmp_path / "out.html").read_text("utf-8")


def test_the_options_settle_what_the_file_leaves_open(slotwise, tmp_path):
    rows = [["site", "Name", "Wann", "duration_s"], ["s", "t", "01/02/2027 06:00", "1.200"]]
    (tmp_path / "jobs.csv").write_bytes(table(*rows, delimiter=";"))
    options = "--column task=Name --column submitted_at=Wann --dates dmy --decimal comma"
    options += " --timezone europe/berlin --slots 1 --runs out.csv"
    slotwise("replay", "jobs.csv", *options.split())
    assert rows_of(tmp_path / "out.csv")[1][3:5] == ["2027-02-01T05:00:00Z", "2027-02-01T05:20:00Z"]


def test_progress_shows_on_a_terminal_and_is_wiped(slotwise, monkeypatch):
    monkeypatch.setattr(replay, "_PROGRESS_AFTER_S", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = slotwise("replay", "jobs.csv", "--slots", 1).err
    assert "Replaying adaptive (slots: 1): 100%" in shown
    assert shown.endswith(" \r")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("jobs.csv", "either --slots N, or --config"),
        ("jobs.csv --slots 1 --config setup.yaml", "either --slots N, or --config"),
        ("jobs.csv --config setup.yaml", "Use one of: etl, prod"),
        ("jobs.csv --config setup.yaml --environment prd", 'Did you mean "prod"'),
        ("jobs.csv --config jobs.csv", "jobs.csv: line 1"),
        ("gone.csv --slots 1", "gone.csv cannot be read"),
        ("setup.yaml --slots 1", "No header row"),
        ("jobs.csv --slots 1 --timezone Berlin", 'Did you mean "Europe/Berlin"'),
        ("jobs.csv --slots 1 --column task", "FIELD=HEADER"),
        ("jobs.csv --slots 1 --column tsk=Name", 'Did you mean "task"'),
        ("jobs.csv --slots 1 --policy fifo --policy adaptive --runs o.csv", "one policy"),
        ("jobs.csv --slots 1 --runs ./jobs.csv", "would overwrite"),
        ("jobs.csv --slots 1 --html link.csv", "would overwrite"),
        ("jobs.csv --slots 1 --runs out --html out", "would overwrite"),
        ("jobs.csv --config setup.yaml --environment etl --html setup.yaml", "would overwrite"),
        ("jobs.csv --slots 1 --html nowhere/out.html", "no folder nowhere"),
    ],
)
def test_a_mistake_is_refused_with_a_hint_and_harms_no_file(slotwise, tmp_path, arguments, message):
    (tmp_path / "link.csv").hardlink_to(tmp_path / "jobs.csv")
    ended = slotwise("replay", *arguments.split())
    assert (ended.code, ended.out) == (2, "")
    assert message in ended.err
    assert (tmp_path / "jobs.csv").read_bytes() == rush_hours()
    assert (tmp_path / "setup.yaml").read_text() == SETUP


def test_a_row_that_is_left_out_keeps_its_place_among_the_runs(slotwise, tmp_path):
    five = "2027-03-01T05:00Z"
    rows = [["s", "=a", five, ""], ["s", "b", five, 1], ["s", "c", "soon", 1], ["s", "d", five, 1]]
    (tmp_path / "jobs.csv").write_bytes(table(PLAIN_COLUMNS, *rows, ["s", "e", five, ""]))
    slotwise("replay", "jobs.csv", "--slots", 1, "--runs", "out.csv")
    written = rows_of(tmp_path / "out.csv")[1:]
    assert [row[1] for row in written] == ["'=a", "b", "c", "d", "e"]
    assert written[2][2:] == ["", "", "", "skipped", "left out: submitted_at is not a time"]
    assert written[3][3] == "2027-03-01T05:00:01Z"


@pytest.mark.parametrize("exported", ["legal", "Legal", "LawEU", "Law EU"])
def test_a_sites_limits_bind_under_the_names_that_tableau_gives_it(slotwise, tmp_path, exported):
    mapped = SETUP.replace("    slots: 4", "    slots: 4\n    sites: {legal: {content_url: LawEU}}")
    (tmp_path / "setup.yaml").write_text(mapped)
    (tmp_path / "jobs.csv").write_bytes(rush_hours(site=exported))
    with (tmp_path / "jobs.csv").open("a") as file:
        file.write(f"{exported},late,2027-03-01T09:00Z,60\n")
    ended = slotwise(
        "replay", "jobs.csv", "--config", "setup.yaml", "--environment", "prod", "--json"
    )
    assert ended.json[0]["daily_limit"] == 1


def test_own_runs_queued_together_keep_their_order_though_listed_newest_first(slotwise, tmp_path):
    header = ["id", "site", "name", "kind", "status", "queued_at", "started_at", "ended_at"]
    minutes = [f"2027-03-01T05:0{minute}:00Z" for minute in range(4)]
    rows = [
        [n + 1, "s", f"s/t{n}", "command", "succeeded", minutes[0], *minutes[n : n + 2]]
        for n in (2, 0, 1)
    ]
    (tmp_path / "jobs.csv").write_bytes(table(header, *rows))
    slotwise("replay", "jobs.csv", "--slots", 1, "--policy", "fifo", "--runs", "out.csv")
    assert [row[3] for row in rows_of(tmp_path / "out.csv")[1:]] == [row[6] for row in rows]


def test_an_encoding_that_is_not_unicode_is_reported_and_can_be_named(slotwise, tmp_path):
    row = ["Łódź", "Sprzedaż", "2027-03-01T05:00:00Z", "60"]
    (tmp_path / "jobs.csv").write_bytes(table(PLAIN_COLUMNS, row, encoding="cp1250"))
    command = ("replay", "jobs.csv", "--slots", 1, "--runs", "runs.csv", "--html", "report.html")
    for output in (slotwise(*command).out, (tmp_path / "report.html").read_text("utf-8")):
        assert all(part in output for part in ("Windows-1252", "£ódŸ", "--encoding"))

    assert "Łódź" in slotwise(*command, "--encoding", "windows-1250").out
    assert rows_of(tmp_path / "runs.csv")[1][:2] == row[:2]
    for unknown in ("ansi", "hex"):
        assert "there is no encoding" in slotwise(*command, "--encoding", unknown).err
