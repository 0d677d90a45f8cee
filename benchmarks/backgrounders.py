"""How busy Slotwise keeps Tableau's backgrounders while work waits, and what that costs in calls.

Each case is a real server with default settings and a stand-in of its own. They run side by side,
in real time. Exits 1 if one site's eight backgrounders are under 95% busy.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from slotwise.standin import Plan, StandIn, Switches

TARGET = 0.95
SHORTEST_S, LONGEST_S = 5, 60


class Case(NamedTuple):
    sites: int
    slots: int


CASES = (Case(sites=1, slots=8), Case(sites=20, slots=8), Case(sites=1, slots=32))


class Measured(NamedTuple):
    busy: float
    ended: int
    calls: Counter[str]


def measure(case: Case, seconds: float, latency_s: float) -> Measured:
    """Measure for `seconds` from the first start, with more work queued than can start by then."""
    with (
        StandIn(case.slots, Switches(latency_s=latency_s)) as tableau,
        tempfile.TemporaryDirectory() as folder,
    ):
        task_count = case.slots * (int(seconds / SHORTEST_S) + 2)
        file = Path(folder, "slotwise.yaml")
        file.write_text(json.dumps(_setup(tableau, case, task_count)))
        own = {name: value for name, value in os.environ.items() if "SLOTWISE" not in name}
        variables = {**own, "SLOTWISE_HOME": f"{folder}/home", "SECRET": tableau.token.secret}
        with _server(variables):
            _run_until_accepted(variables, "apply", str(file))
            _run_until_accepted(variables, "trigger", "*")
            began_at = _first_start(tableau)
            time.sleep(max(began_at + seconds - time.time(), 0))
            jobs, requests = tableau.jobs(), tableau.requests()
    until = began_at + seconds
    ends = [min(job.ended_at or until, until) for job in jobs]
    busy_s = sum(max(end - (job.started_at or end), 0) for job, end in zip(jobs, ends, strict=True))
    return Measured(
        busy_s / (case.slots * seconds),
        sum(end < until for end in ends),
        Counter(request.name for request in requests if began_at <= request.at < until),
    )


def _setup(tableau: StandIn, case: Case, task_count: int) -> dict[str, object]:
    draw = random.Random(1)
    sites: dict[str, dict[str, object]] = {f"site{number}": {} for number in range(case.sites)}
    for number in range(task_count):
        site, path = draw.choice(list(sites)), f"Data/Extract {number}"
        tableau.add_site(site).add_datasource(path, Plan(draw.uniform(SHORTEST_S, LONGEST_S)))
        sites[site][f"task{number}"] = {"environment": "prod", "datasource": path}
    token = {"name": tableau.token.name, "secret_env": "SECRET"}
    prod = {"type": "tableau", "url": tableau.url, "token": token, "slots": case.slots}
    return {
        "environments": {"prod": prod},
        "sites": {site: {"tasks": tasks} for site, tasks in sites.items()},
    }


@contextmanager
def _server(variables: dict[str, str]) -> Iterator[None]:
    command = [sys.executable, "-m", "slotwise", "serve", "--port", "0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=variables, stdout=quiet, stderr=quiet) as server:
        try:
            yield
        finally:
            server.terminate()


def _run_until_accepted(variables: dict[str, str], *arguments: str) -> None:
    command = [sys.executable, "-m", "slotwise", *arguments]
    for _ in range(30):
        ended = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
        if ended.returncode == 0:
            return
        time.sleep(1)
    raise SystemExit(f"slotwise {arguments[0]} failed: {ended.stderr}")


def _first_start(tableau: StandIn) -> float:
    for _ in range(600):
        if jobs := tableau.jobs():
            return jobs[0].created_at
        time.sleep(0.1)
    raise SystemExit("Nothing was started within a minute.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--latency-ms", type=float, default=50, help="added to each request")
    options = parser.parse_args()
    with ThreadPoolExecutor(len(CASES)) as pool:
        one = partial(measure, seconds=options.seconds, latency_s=options.latency_ms / 1000)
        results = list(pool.map(one, CASES))
    print("sites  slots   busy  jobs ended  Query Job  Query Jobs/s  Switch Site/s")
    for case, (busy, ended, calls) in zip(CASES, results, strict=True):
        lists, switches = (calls[name] / options.seconds for name in ("list_jobs", "switch_site"))
        print(
            f"{case.sites:5}  {case.slots:5}  {busy:5.1%}  {ended:10}  {calls['query_job']:9}  "
            f"{lists:12.1f}  {switches:13.1f}"
        )
    if results[0].busy < TARGET:
        raise SystemExit(f"One site's backgrounders were under {TARGET:.0%} busy.")


if __name__ == "__main__":
    main()
