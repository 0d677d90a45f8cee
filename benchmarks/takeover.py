"""How soon work goes on after each kind of fault, with default settings.

Run from the project's root: python -m benchmarks.takeover

Two real nodes share a real PostgreSQL. "Leads" is when the lease names the standby. A command is
then triggered through that node, and "Starts" is when it began, by its own record.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from slotwise.store.cluster.lease import RENEW_EVERY_S
from tests.support.cluster import Cluster, NodeProcess
from tests.support.postgres import Postgres
from tests.support.server import command_task, site_file

# For each fault: how to cause it, how to undo it, and the seconds that a takeover may take.
FAULTS = {
    "clean stop": (lambda node: node.process.terminate(), NodeProcess.relaunch, 1),
    "kill -9": (lambda node: node.process.kill(), NodeProcess.relaunch, 5),
    "freeze": (NodeProcess.freeze, NodeProcess.thaw, 20),
    "partition": (lambda node: node.link.block(), lambda node: node.link.restore(), 20),
}


def measure(cluster, record, cause, restore):
    for node in cluster.nodes.values():
        node.wait_until_ready()
    time.sleep(random.uniform(0, RENEW_EVERY_S))  # to any point between two renewals
    leader = cluster.wait_for_leader_other_than(None)
    struck_at = time.time()
    cause(leader)
    successor = cluster.wait_for_leader_other_than(leader)
    led_at = time.time()
    [run] = successor.post("/triggers", names=["bench/note"])
    assert successor.result(run)["succeeded"]
    restore(leader)
    return led_at - struck_at, float(record.read_text()) - struck_at


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5, help="how often to repeat each fault")
    rounds = parser.parse_args().rounds
    with (
        Postgres(fsync=True) as postgres,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Cluster(postgres, Path(folder))) as cluster,
    ):
        report(cluster, Path(folder) / "record", rounds)


def report(cluster, record, rounds):
    first, _ = (cluster.add(name).launch() for name in "ab")
    note = command_task(f"date +%s.%N > {record}")
    first.wait_until_ready().apply(site_file("bench", {"note": note}))
    print("| Fault | Promised | Leads: median | Leads: worst | Starts: worst | Load |")
    print("|---|---|---|---|---|---|")
    for name, (cause, restore, promised_s) in FAULTS.items():
        times = [measure(cluster, record, cause, restore) for _ in range(rounds)]
        leads_s, starts_s = zip(*times, strict=True)
        figures = (statistics.median(leads_s), max(leads_s), max(starts_s))
        cells = " | ".join(f"{each:.2f} s" for each in figures)
        print(f"| {name} | {promised_s} s | {cells} | {os.getloadavg()[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
