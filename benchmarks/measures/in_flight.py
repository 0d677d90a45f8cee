"""Memory with 10,000 refreshes running on the stand-in Tableau, on 100 sites."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import SITES, Bench, Verdict, row, timed_s, wait_until
from benchmarks.contenders.ours import Slotwise, setup_file
from slotwise.standin import Plan, StandIn

RUNS = 10_000
WATCH_S = 15


def measure(bench: Bench) -> Iterator[Verdict]:
    with StandIn(backgrounders=RUNS) as tableau, Slotwise(bench) as node:
        node.variables["TABLEAU_SECRET"] = tableau.token.secret
        node.start()
        node.sign_in()
        node.apply(_estate(tableau))

        def start_all() -> None:
            node.trigger(["*"])
            wait_until(lambda: _running(node) == RUNS, most_s=600, every_s=1.0)

        row("seconds to start them all", timed_s(start_all))
        (server,) = node.processes()
        lists = tableau.counts["list_jobs"]
        server.cpu_percent()
        for _ in range(WATCH_S // 5):  # as an admin's open page does
            node.page("/")
            time.sleep(5)
        row("% of a core, with the first page open", server.cpu_percent())
        row("lists of jobs read meanwhile", tableau.counts["list_jobs"] - lists)
        if _running(node) != RUNS:
            raise RuntimeError("Some of the runs were lost sight of.")
        status = Path(f"/proc/{server.pid}/status").read_text()
        peak_mb = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
        row("MB resident: now, and at its peak", server.memory_info().rss / 1e6, peak_mb)
    yield Verdict("10,000 remote runs in flight: MB resident at the peak", peak_mb, at_most=300)


def _estate(tableau: StandIn) -> bytes:
    tasks = {}
    for number in range(RUNS):
        site, path = SITES[number % len(SITES)], f"Data/Extract {number}"
        tableau.add_site(site).add_datasource(path, Plan(held=True))
        tasks[f"{site}/task{number}"] = {"environment": "prod", "datasource": path}
    token = {"name": tableau.token.name, "secret_env": "TABLEAU_SECRET"}
    prod = {"type": "tableau", "url": tableau.url, "token": token, "slots": RUNS}
    return setup_file(tasks, environments={"prod": prod})


def _running(node: Slotwise) -> int:
    return node.value("SELECT count(*) FROM runs WHERE status = 'running' AND reason IS NULL")
