"""`slotwise replay --loads`. Unless a test says otherwise, `sales` ran at 05:00 on three days."""

import csv
import json
from pathlib import Path

import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from tests.support.histories import PLAIN_COLUMNS, table

PROD = {
    "type": "tableau",
    "url": "https://tableau.example.com",
    "token": {"name": "slotwise", "secret_env": "NOT_SET_ANYWHERE"},
    "slots": 2,
}
COMMAND = ("replay", "jobs.csv", "--config", "setup.yaml", "--environment", "prod")
ON_ORDERS = {"reads": ["dw/analytics.orders"], "when": "any_loaded"}


def iso(day_and_time):
    return f"2027-03-0{day_and_time.replace(' ', 'T')}:00Z"


def daily(task, time="05:00", duration_s=600):
    return [(task, f"{day} {time}", duration_s) for day in (1, 2, 3)]


@pytest.fixture
def replay(slotwise, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(tasks, loads, *options, rows=None, site=None, prod=None):
        setup = {
            "timezone": "UTC",
            "environments": {"prod": PROD | (prod or {})},
            "sources": {"dw": {}},
            "schedules": {"morning": {"daily": "05:00"}},
            "sites": {"bi": {"tasks": {}, **(site or {})}},
        }
        for name, keys in tasks.items():
            work = {"environment": "prod", "datasource": f"BI/{name}"}
            setup["sites"]["bi"]["tasks"][name] = work | keys
        Path("setup.yaml").write_text(json.dumps(setup))
        jobs = [("BI", task, iso(at), *rest) for task, at, *rest in rows or daily("sales")]
        Path("jobs.csv").write_bytes(table([*PLAIN_COLUMNS, "status"], *jobs))
        lines = [(iso(at), "dw", name) for at, name in loads]
        Path("loads.csv").write_bytes(table(["loaded_at", "source", "table"], *lines))
        ended = slotwise(*COMMAND, "--loads", "loads.csv", "--runs", "runs.csv", *options)
        assert ended.code == 0, ended.err
        return ended

    return run


def runs():
    with Path("runs.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def starts(task):
    times = (it["started_at"] for it in runs() if it["task"] == task)
    return [f"{it[9]} {it[11:16]}" for it in times if it]


def sides(ended):
    [row] = ended.json
    return row["loads"]["before"], row["loads"]["after"]


def test_the_gain_is_shown_in_json_in_the_terminal_and_on_the_page(replay):
    loads = [("1 06:00", "PROD.ANALYTICS.ORDERS"), ("2 23:00", "unread")]
    before, after = sides(replay({"sales": ON_ORDERS}, loads, "--json"))
    expected = {"loads": 1, "never_served": 0, "refreshes": 3, "nothing_new": 2, "hours": 0.5}
    assert before.items() >= (expected | {"mean_delay_s": 23 * HOUR + 10 * MINUTE}).items()
    assert (after["p95_delay_s"], after["refreshes"], after["nothing_new"]) == (11 * MINUTE, 1, 0)
    assert starts("sales") == ["1 06:01"]
    ended = replay({"sales": ON_ORDERS}, loads, "--html", "report.html")
    assert "Mean delay 23h 10m 11m −99%" in " ".join(ended.out.split())
    headline = "falls from 23h 10m to 11m, for 67% fewer slot hours."
    assert headline in ended.out
    assert f"{headline}</h1>" in Path("report.html").read_text()


def test_other_rows_share_the_slots_and_may_overlap(replay):
    rows = [*daily("sales"), *[("hog", "1 05:50", 3600)] * 2, ("late", "1 06:55", 60)]
    rows.append(("hog", "1 06:50", 3600))
    ended = replay({"sales": ON_ORDERS}, [("1 06:00", "orders")], "--json", rows=rows)
    assert starts("hog") == ["1 05:50", "1 05:50", "1 06:50"]
    assert (starts("sales"), starts("late")) == (["1 06:50"], ["1 07:00"])
    assert [it["others"]["longest_wait_s"] for it in sides(ended)] == [0, 5 * MINUTE]


def test_rows_and_tasks_share_a_sites_limit_however_the_history_spells_the_site(replay):
    prod = {"limits": {"default": {"concurrent": {"extract": 1}}}}
    rows = [*daily("sales"), ("hog", "1 05:50", 3600)]
    replay({"sales": ON_ORDERS}, [("1 06:00", "orders")], rows=rows, prod=prod)
    assert starts("sales") == ["1 06:50"]


def test_a_run_takes_as_long_as_the_latest_success_and_a_failure_serves_nothing(replay):
    rows = [
        ("sales", "1 05:00", 600),
        ("sales", "2 05:00", 1200),
        ("sales", "3 05:00", 5, "failed"),
    ]
    loads = [("1 06:00", "orders"), ("3 04:59", "orders")]
    before, after = sides(replay({"sales": ON_ORDERS}, loads, "--json", rows=rows))
    assert [it["ended_at"] for it in runs()] == [iso("1 06:11"), iso("3 05:20")]
    assert (before["never_served"], after["never_served"]) == (1, 0)


def test_with_a_schedule_a_firing_waits_for_data_even_after_the_last_row(replay):
    task = ON_ORDERS | {"schedule": "morning", "timeout": "1m"}
    loads = [("1 04:00", "orders"), ("3 07:00", "orders"), ("3 09:00", "orders")]
    ended = replay({"sales": task}, loads, prod={"watch_only": True})
    assert starts("sales") == ["1 05:01", "3 07:01", "4 05:00"]
    assert [it["reason"] for it in runs()] == ["", "unchanged", "", ""]
    assert "leave out 1 load from before the history's first row" in ended.out
    assert "leave out 2 loads from after the history's last row" in ended.out


def test_a_load_is_followed_from_its_table_through_a_data_source_to_a_workbook(replay):
    tasks = {"sales": {"reads": ["dw/orders"]}, "book": {"after": ["sales"]}}
    rows, loads = daily("sales") + daily("book", "04:00"), [("1 06:00", "orders"), ("2 23:00", "x")]
    ended = replay(tasks, loads, "--json", rows=rows, site={"when": "any_loaded"})
    before, after = sides(ended)
    assert (starts("sales"), starts("book")) == (["1 06:01"], ["1 06:12"])
    assert (before["p95_delay_s"], after["p95_delay_s"]) == (46 * HOUR + 10 * MINUTE, 22 * MINUTE)
    assert (before["loads"], before["nothing_new"], after["loads"]) == (2, 4, 2)


@pytest.mark.parametrize("link", [{"after": ["stage"]}, {"reads": ["dw/orders"]}])
def test_a_row_that_is_upstream_is_one_load_if_it_succeeds(replay, link):
    tasks = {"stage": {"writes": ["dw/orders"]}, "sales": link | {"when": "any_loaded"}}
    rows = [*daily("sales"), ("stage", "1 07:00", 1800), ("stage", "2 07:00", 60, "failed")]
    ended = replay(tasks, [("1 07:31", "orders")], "--json", rows=rows)
    assert (starts("stage"), starts("sales")) == (["1 07:00", "2 07:00"], ["1 07:31"])
    assert [it["loads"] for it in sides(ended)] == [1, 1]


def test_a_task_waits_for_a_row_upstream_that_is_running(replay):
    tasks = {"stage": {}, "sales": ON_ORDERS | {"after": ["stage"]}}
    replay(tasks, [("1 07:10", "orders")], rows=[*daily("sales"), ("stage", "1 07:00", 1800)])
    assert starts("sales") == ["1 07:30"]


def test_a_load_that_all_loaded_never_runs_on_is_counted(replay):
    task = {"reads": ["dw/orders", "dw/items"], "when": "all_loaded"}
    loads = [("1 06:00", "orders"), ("1 07:00", "items"), ("2 06:00", "orders")]
    before, after = sides(replay({"sales": task}, loads, "--json"))
    assert (starts("sales"), before["never_served"], after["never_served"]) == (["1 07:01"], 0, 1)


@pytest.mark.parametrize(("options", "expected"), [((), 1), (("--no-expiry",), 0)])
def test_a_run_on_loads_expires_unless_that_is_turned_off(replay, options, expected):
    rows = [*daily("sales"), *[("hog", "1 05:00", 14 * HOUR)] * 2]
    replay({"sales": ON_ORDERS}, [("1 06:00", "orders")], *options, rows=rows)
    assert [it["reason"] for it in runs()].count("expired") == expected
    assert starts("sales") == ["1 19:00"]


def test_what_cannot_be_replayed_is_named_and_saves_no_hours(replay):
    tasks = {
        "sales": {},
        "new": ON_ORDERS,
        "off": ON_ORDERS | {"enabled": False},
        "typo": {"reads": ["dw/<b>ordres"]},
        "book": {"after": ["new"]},
        **{name: ON_ORDERS | {"datasource": f"{name}/Twin"} for name in ("one", "two")},
    }
    rows = [row for name in ("sales", "off", "typo", "book", "Twin") for row in daily(name)]
    site = {"when": "any_loaded", "chains": {"all": {"steps": ["off"], **ON_ORDERS}}}
    loads = [("1 06:00", "orders")]
    ended = replay(tasks, loads, "--json", "--html", "report.html", rows=rows, site=site)
    assert ended.json[0]["loads"]["not_replayed"] == {
        "no_inputs": ["bi/sales"],
        "no_row": ["bi/new"],
        "shared_title": ["bi/one", "bi/two"],
        "disabled": ["bi/off"],
        "chain": ["bi/all"],
        "unknown_table": ["dw/<b>ordres"],
        "upstream_without_row": ["bi/new"],
        "no_loads": ["bi/book", "bi/typo"],
        "partly_known": ["bi/book"],
    }
    assert '"dw/<b>ordres" (nearest: "dw/orders")' in ended.err
    assert [it["hours"] for it in sides(ended)] == [0, 0]
    assert len(starts("sales")) == len(starts("Twin")) == 3
    assert "dw/&lt;b&gt;ordres" in Path("report.html").read_text()


def test_refreshes_are_not_counted_where_the_loads_say_nothing(replay):
    rows = [*daily("sales"), ("sales", "8 05:00", 600)]
    ended = replay({"sales": ON_ORDERS}, [("1 06:00", "orders")], "--json", rows=rows)
    assert sides(ended)[0]["refreshes"] == 2
    assert "are for 2027-03-01 05:00:00 UTC to 2027-03-02 06:00:00 UTC" in ended.err


def test_wrong_options_and_a_partial_set_up_are_refused_with_the_cause(replay, slotwise):
    assert "No task has `when`" in replay({"sales": {}}, []).out
    on_loads = (*COMMAND, "--loads", "loads.csv")
    assert "needs --config" in slotwise("replay", "jobs.csv", "--slots", 1, *on_loads[-2:]).err
    assert "would overwrite" in slotwise(*on_loads, "--runs", "loads.csv").err
    assert "jobs.csv: No header row" in slotwise(*COMMAND, "--loads", "jobs.csv").err
    Path("loads.csv").write_text("End time,source,table\n2027-03-01 06:00,DW,orders\n")
    assert 'not in the set-up: "DW"' in slotwise(*on_loads, "--column", "loaded_at=End time").out
    Path("setup.yaml").write_text(
        Path("setup.yaml").read_text().replace('"datas', '"schedule": "x", "datas')
    )
    assert "needs the whole set-up" in slotwise(*on_loads).err
