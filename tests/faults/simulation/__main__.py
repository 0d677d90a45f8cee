"""Runs many seeds and counts the faults, or replays one."""

import argparse
import gc
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.faults.simulation.databases import Databases
from tests.faults.simulation.faults import CHANCES
from tests.faults.simulation.world import simulate
from tests.support.postgres import Postgres


def main():
    parser = argparse.ArgumentParser("python -m tests.faults.simulation", description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--seeds", type=_seed_range, metavar="A:B", help="from A to B, excluding B")
    which.add_argument("--seed", type=int)
    parser.add_argument("--trace", action="store_true", help="print all that happens")
    parser.add_argument("--postgres", action="store_true", help="use a throwaway PostgreSQL")
    options = parser.parse_args()
    seeds = options.seeds or [options.seed]
    if options.postgres:
        with Postgres() as server:
            return _run(server.new_database(), seeds, options.trace)
    with tempfile.TemporaryDirectory() as folder:
        return _run(f"sqlite:///{Path(folder, 'slotwise.db')}", seeds, options.trace)


def _seed_range(text):
    first, last = map(int, text.split(":"))
    if first >= last:
        raise ValueError(text)
    return range(first, last)


def _run(url, seeds, trace):
    counts, done, failed, began_s = Counter(), 0, 0, time.process_time()
    with closing(Databases(url)) as databases:
        gc.freeze()  # or each collection would go through every module
        gc.set_threshold(20_000)
        try:
            for seed in seeds:
                outcome = simulate(seed, databases)
                counts += outcome.counts
                done += 1
                if trace:
                    print(*outcome.trace, sep="\n")
                if outcome.broken:
                    failed += 1
                    print(f"Seed {seed} breaks a promise: {outcome.broken}", flush=True)
        except KeyboardInterrupt:
            print("Interrupted.")
    _print_counts("Faults", {fault: counts.pop(fault, 0) for fault in CHANCES})
    _print_counts("Requests", {k[9:]: counts.pop(k) for k in sorted(counts) if "request: " in k})
    _print_counts("Seen", dict(sorted(counts.items())))
    print(f"\n{done:,} seeds, {failed:,} failed.")
    print(f"{time.process_time() - began_s:.0f} s of processor time.", file=sys.stderr)
    return 1 if failed or done < len(seeds) else 0


def _print_counts(heading, counts):
    print(f"\n{heading}")
    for name, count in counts.items():
        print(f"{count:12,}  {name}")


if __name__ == "__main__":
    sys.exit(main())
