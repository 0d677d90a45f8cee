"""Runs real nodes through many faults: python -m tests.faults.chaos --rounds 100"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

from slotwise.store.cluster.lease import TERM_S
from tests.faults.chaos.rounds import FAULT_CYCLE, run_rounds
from tests.support.postgres import Postgres


def main():
    parser = argparse.ArgumentParser(description="Three real nodes under load, through faults.")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="decides when each fault strikes")
    parser.add_argument("--lease", type=int, default=TERM_S, help="the lease's term, in seconds")
    options = parser.parse_args()
    folder, began_s = Path(tempfile.mkdtemp(prefix="slotwise-chaos-")), time.monotonic()

    def report(line):
        print(f"{time.monotonic() - began_s:4.0f} s  {line}", flush=True)

    report(f"the nodes' logs are in {folder}, which is kept after a breach")
    faults = list(islice(cycle(FAULT_CYCLE), options.rounds))
    with Postgres() as postgres:
        outcome = run_rounds(
            postgres, folder, faults, term_s=options.lease, seed=options.seed, report=report
        )
    report(f"faults: {dict(outcome.faults)}; terms: {outcome.terms}")
    report(f"firings: {sum(run.firings for run in outcome.runs)}; jobs: {len(outcome.jobs)}")
    report(f"runs: {dict(Counter(run.status for run in outcome.runs))}")
    report("\n".join([f"breaches: {len(outcome.breaches)}", *outcome.breaches]))
    if outcome.breaches:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
