"""Refreshing on loads against the best daily hour, on real load times and variants of them.

Run it with `python benchmarks/loads.py FOLDER`. docs/replay.md says what the folder holds. It exits
with 1 if a target is missed, apart from the two misses that docs/replay.md reports.
"""

import argparse
import csv
import runpy
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

MOST_DELAY, MOST_HOURS = 0.12, 0.80  # as shares of the best daily hour's
SEEDS = (1, 2)
LATEST_S = 1800
REPORTED_MISSES = {("first half", "hours"), ("second half", "hours")}


class Load(NamedTuple):
    loaded_at: datetime
    source: str
    table: str


class Result(NamedTuple):
    daily: dict[str, float]  # the reference's scores
    every_load: dict[str, float]
    replayed: dict[str, float]

    def share(self, figure: str) -> float:
        return self.replayed[figure] / self.daily[figure]

    def describe(self, figure: str) -> str:
        ours, daily = self.replayed[figure], self.daily[figure]
        return f"{ours} ÷ {daily} = {ours / daily:.3f} ({self.every_load[figure] / daily:.3f})"

    def misses(self) -> list[str]:
        is_missed = {
            "delay": self.share("mean_delay_min") > MOST_DELAY,
            "hours": self.share("hours") > MOST_HOURS,
            "unserved": self.replayed["unserved_loads"] > 0,
        }
        return [target for target, is_so in is_missed.items() if is_so]


def variants(path: Path) -> dict[str, list[Load]]:
    with path.open(newline="") as file:
        loads = sorted(
            Load(datetime.fromisoformat(row["loaded_at"]), row["source"], row["table"])
            for row in csv.DictReader(file)
        )
    first_day = loads[0].loaded_at.replace(hour=0, minute=0, second=0)
    middle = first_day + timedelta(days=((loads[-1].loaded_at - first_day).days + 1) // 2)
    return {
        "as recorded": loads,
        **{f"shifted, seed {seed}": shifted(loads, Random(seed)) for seed in SEEDS},
        "first half": [it for it in loads if it.loaded_at < middle],
        "second half": [it for it in loads if it.loaded_at >= middle],
    }


def shifted(loads: list[Load], chance: Random) -> list[Load]:
    """Each source moves by up to a day, and each of its batches comes a little late."""
    by_source = {it: chance.randrange(86400) for it in sorted({it.source for it in loads})}
    by_batch: dict[tuple[str, datetime], int] = defaultdict(partial(chance.randrange, LATEST_S))
    return sorted(
        Load(at + timedelta(seconds=by_source[source] + by_batch[source, at]), source, table)
        for at, source, table in loads
    )


def measure(reference_path: Path, loads: list[Load]) -> Result:
    """Run the real command, and have the reference score its runs."""
    reference = runpy.run_path(str(reference_path))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with (folder / "loads.csv").open("w", newline="") as file:
            csv.writer(file).writerows([Load._fields, *loads])
        extracts = reference["estate"](folder / "loads.csv")
        reference["write"](extracts, folder)
        command = "replay history.csv --config slotwise.yaml --loads loads.csv --runs runs.csv"
        ended = subprocess.run(
            [sys.executable, "-m", "slotwise", *command.split()],
            cwd=folder,
            capture_output=True,
            text=True,
            check=False,
        )
        if ended.returncode:
            raise RuntimeError(ended.stderr)
        starts = reference["read_starts"](folder / "runs.csv")
    plans = reference["best_daily"](extracts), {it.name: it.loads for it in extracts}
    baselines = [reference["simulate"](extracts, asks) for asks in plans]
    return Result(*(reference["score"](extracts, it) for it in (*baselines, starts)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="loads.csv and reference.py")
    folder = parser.parse_args().folder
    times = variants(folder / "loads.csv")
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(measure, folder / "reference.py"), times.values()))
    print(f"Targets: delay at most {MOST_DELAY} of daily, hours {MOST_HOURS}, no load unserved.")
    print("In brackets is the reference's own refresh on every load, with no settle or max_age.")
    misses = set()
    for name, it in zip(times, results, strict=True):
        delay, hours = it.describe("mean_delay_min"), it.describe("hours")
        unserved = it.replayed["unserved_loads"]
        verdict = f"MISSED: {', '.join(it.misses())}" if it.misses() else "met"
        print(f"{name:16} delay {delay}  hours {hours}  unserved {unserved}  {verdict}")
        misses |= {(name, target) for target in it.misses()}
    return int(bool(misses - REPORTED_MISSES))


if __name__ == "__main__":
    sys.exit(main())
