"""Memory with 10,000 refreshes running on 100 sites of stand-ins for Tableau."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.contenders.ours import Slotwise, setup_file
from benchmarks.contenders.peer import Peers
from benchmarks.harness import SITES, Harness, Verdict, print_row, timed_s, wait_until
from slotwise.standin import Plan, StandIn

RUNS = 10_000
SERVERS = 10  # a stand-in scans its running jobs for each request, so one would be too slow
WATCH_S = 15


def measure(harness: Harness, _peers: Peers) -> Iterator[Verdict]:
    with ExitStack() as stack:
        tableaus = [stack.enter_context(StandIn(RUNS // SERVERS)) for _ in range(SERVERS)]
        node = stack.enter_context(Slotwise(harness))
        environments, tasks = _estate(tableaus)
        node.variables |= {f"SECRET_{n}": it.token.secret for n, it in enumerate(tableaus)}
        node.start()
        node.sign_in()
        node.apply(setup_file(tasks, environments=environments))

        def start_all() -> None:
            node.trigger(list(tasks))
            wait_until(lambda: _running(node) == RUNS, timeout_s=600, every_s=1.0)

        print_row("seconds to start them all", timed_s(start_all))
        (server,) = node.processes()
        print_row("MB resident, before any page", server.memory_info().rss / 1e6)
        lists = _lists(tableaus)
        server.cpu_percent()
        for _ in range(WATCH_S // 5):  # as an admin's open page does
            node.page("/")
            node.page("/forecast")
            time.sleep(5)
        print_row("% of a core, with the first page open", server.cpu_percent())
        print_row("lists of jobs read meanwhile", _lists(tableaus) - lists)
        if _running(node) != RUNS:
            raise RuntimeError("Some of the runs are no longer confirmed as running.")
        status = Path(f"/proc/{server.pid}/status").read_text()
        peak_mb = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6
        print_row("MB resident: now, and at its peak", server.memory_info().rss / 1e6, peak_mb)
    yield Verdict("10,000 remote runs in flight: MB resident at the peak", peak_mb, at_most=300)


def _estate(tableaus: Sequence[StandIn]) -> tuple[dict[str, object], dict[str, object]]:
    environments, tasks = {}, {}
    for n, tableau in enumerate(tableaus):
        token = {"name": tableau.token.name, "secret_env": f"SECRET_{n}"}
        usual = {"type": "tableau", "slots": RUNS // SERVERS}
        environments[f"tableau{n}"] = {**usual, "url": tableau.url, "token": token}
    for number in range(RUNS):
        site, n, path = SITES[number % len(SITES)], number % SERVERS, f"Data/Extract {number}"
        source = tableaus[n].add_site(site).add_datasource(path, Plan(held=True))
        tasks[f"{site}/task{number}"] = {"environment": f"tableau{n}", "datasource": source.id}
    return environments, tasks


def _lists(tableaus: Sequence[StandIn]) -> int:
    return sum(tableau.counts["list_jobs"] for tableau in tableaus)


def _running(node: Slotwise) -> int:
    return node.value("SELECT count(*) FROM runs WHERE status = 'running' AND reason IS NULL")
