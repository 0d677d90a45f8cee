"""Three real nodes under load, through one fault after another."""

import random
import signal
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from sqlalchemy import select

from slotwise.standin import StandIn
from slotwise.store.db.database import Database
from slotwise.store.tables import work
from tests.faults.chaos.workload import EVERY_S, Workload, breaches
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

TIMEOUT_S = 120


def kill(cluster, leader):
    leader.stop(signal.SIGKILL)
    cluster.wait_for_leader_other_than(leader)
    leader.relaunch()


def freeze(cluster, leader):
    leader.freeze()
    cluster.wait_for_leader_other_than(leader)
    leader.thaw()


def cut(cluster, leader):
    leader.link.cut()
    cluster.wait_for_leader_other_than(leader)
    leader.link.restore()


def partition(cluster, leader):
    leader.link.block()
    cluster.wait_for_leader_other_than(leader)
    leader.link.restore()


def restart(cluster, _leader):
    cluster.postgres.stop("immediate")  # as in a crash
    cluster.postgres.start()


FAULT_CYCLE = (kill, freeze, cut, restart, kill, partition, cut, kill, freeze, restart)


@dataclass
class Outcome:
    faults: Counter
    terms: int
    runs: list
    jobs: list
    breaches: list


def run_rounds(postgres, folder, faults, *, term_s, seed=0, report=lambda _line: None):
    """Apply each fault to the leader, at a random moment after work has resumed."""
    rng = random.Random(seed)
    # The stand-in has spare backgrounders, so only Slotwise enforces the limits.
    with (
        StandIn(backgrounders=20) as tableau,
        closing(Cluster(postgres, folder, term_s)) as cluster,
    ):
        workload = Workload(tableau, folder)
        for node in [cluster.add(name).launch() for name in "abc"]:
            node.wait_until_ready()
        cluster.nodes["a"].apply(workload.file())
        for number, fault in enumerate(faults, 1):
            _wait_for_progress(cluster, workload)
            time.sleep(rng.uniform(0, EVERY_S / 2))
            leader = eventually(cluster.leader, TIMEOUT_S)
            report(f"round {number}: {fault.__name__} while {leader.name} leads")
            fault(cluster, leader)
        _wait_for_progress(cluster, workload)
        runs = _drain(cluster, workload)
        jobs = workload.jobs()
        found = [*breaches(runs, jobs), *_logged_exceptions(cluster)]
        return Outcome(Counter(it.__name__ for it in faults), cluster.terms(), runs, jobs, found)


def _wait_for_progress(cluster, workload):
    since = time.time()
    eventually(lambda: any(job.began_at > since for job in workload.jobs()), TIMEOUT_S)
    eventually(lambda: sum(it.is_ready() for it in cluster.nodes.values()) >= 2, TIMEOUT_S)


def _drain(cluster, workload):
    for node in cluster.nodes.values():
        node.wait_until_ready()
    last = workload.file(firing=False)
    eventually(lambda: node.request("POST", "/setup", content=last).is_success, TIMEOUT_S)
    live = "SELECT count(*) FROM runs WHERE ended_at IS NULL"
    eventually(lambda: cluster.query(live) == [(0,)], TIMEOUT_S)
    with closing(Database(cluster.url)) as database, database.read() as connection:
        return connection.execute(select(work.runs)).all()


def _logged_exceptions(cluster):
    for node in cluster.nodes.values():
        for line in node.logged():
            if "exception" in line:
                yield f"{node.name} logged: {line['message']} {line['exception']}"
