"""Milliseconds for each page, and starts per second, with 5,000 old runs and with 5 million."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import median

from benchmarks.contenders.contender import trivial_jobs
from benchmarks.contenders.ours import Slotwise
from benchmarks.contenders.peer import Peers
from benchmarks.harness import SITES, Harness, Verdict, print_row, timed_s, wait_until
from benchmarks.measures.starts import starts_per_s

TASKS = Slotwise.jobs_per_round
SIZES = (5000, 5_000_000)
WEEK_S = 7 * 24 * 3600
OLD_RUNS_APART_S = 17.28  # 5,000 a day
FAILS_ONE_IN = 97
VIEWS = 9
PAGES = (
    *("/", "/?site=site7", "/forecast", "/banners", "/limits", "/limits?site=site7"),
    *("/runs", "/runs?site=site7", "/runs?name=site7/task7", "/runs?name=*/task7*"),
    *("/runs?status=failed", "/runs?status=lost", "/runs?site=site7&status=failed"),
    *("/runs?kind=command", "/runs?kind=flow", "/runs?environment=local"),
    *("/runs?before=2500", "/runs/2500"),
    *("/tasks", "/tasks?site=site7", "/tasks/site7/task7", "/tasks/site7/task7/edit"),
    *("/chains", "/schedules", "/account", "/admin/environments", "/admin/settings"),
    *("/admin/users", "/admin/clients", "/admin/audit", "/admin/backups", "/admin/handover"),
)


def measure(harness: Harness, _peers: Peers) -> Iterator[Verdict]:
    with Slotwise(harness) as young, Slotwise(harness) as old:
        nodes = young, old
        for node, size in zip(nodes, SIZES, strict=True):
            _make_history(node, size)
            node.start()
            node.sign_in()
        harness.checkpoint()
        print_row("", *SIZES, "ratio")
        ratios = {}
        for path in PAGES:
            views = [[timed_s(partial(it.page, path)) for it in nodes] for _ in range(VIEWS)]
            few_s, many_s = map(median, zip(*views, strict=True))
            ratios[path] = many_s / few_s
            print_row(path, 1000 * few_s, 1000 * many_s, ratios[path])
        rates = [[starts_per_s(node) for node in nodes] for _ in range(2)]
        few, many = map(median, zip(*rates, strict=True))
        print_row("starts per second", few, many, few / many)
    yield Verdict("5 million old runs ÷ 5,000: time for a start", few / many, at_most=1.5)
    worst = max(ratios, key=ratios.get)
    yield Verdict(f"5 million old runs ÷ 5,000: worst page, {worst}", ratios[worst], at_most=1.5)


def _make_history(node: Slotwise, total: int) -> None:
    """Fill the history with copies of one real run. The latest 5,000 span the last week."""
    sql = node.sql
    node.drain(trivial_jobs(1))
    wait_until(node.succeeded)
    node.define(trivial_jobs(TASKS))
    node.stop()
    indexes = sql(
        "SELECT indexname, indexdef FROM pg_indexes"
        " WHERE tablename = 'runs' AND indexname <> 'runs_key'"
    )
    for name, _ in indexes:  # building them afterwards is several times quicker
        sql(f"DROP INDEX {name}")
    sql(f"""
        WITH real AS (DELETE FROM runs RETURNING *)
        INSERT INTO runs (id, site, name, kind, environment, trigger, status, reason, detail,
                          due_at, firings, queued_at, started_at, ended_at, particulars)
        SELECT n, own_site, own_site || '/task' || n % {TASKS}, kind, environment,
               'schedule', CASE WHEN failed THEN 'failed' ELSE 'succeeded' END,
               CASE WHEN failed THEN 'error' END, '', at, 1, at, at + 1, at + 15, particulars
        FROM real, generate_series(1, {total}) AS n, LATERAL (
            SELECT 'site' || n % {len(SITES)} AS own_site, n % {FAILS_ONE_IN} = 0 AS failed,
                   {time.time() - 60}::float8
                   - least({total} - n, {SIZES[0]}) * {WEEK_S / SIZES[0]}::float8
                   - greatest({total} - n - {SIZES[0]}, 0) * {OLD_RUNS_APART_S}::float8 AS at
        ) AS made
    """)
    sql(f"UPDATE lease SET last_run_id = {total}")
    for _, definition in indexes:
        sql(f"SET maintenance_work_mem = '1GB'; {definition}")
    sql("VACUUM ANALYZE")
