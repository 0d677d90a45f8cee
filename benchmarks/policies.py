"""The ordering policies on real job logs, against an independent simulator.

Run it with `python benchmarks/policies.py FOLDER [--quick]`. docs/order.md says what the folder
holds. It exits with 1 if a target is missed.
"""

import argparse
import csv
import runpy
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, TypeVar

from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.setup import Environment, Policy
from slotwise.replay.jobs import HistoryJob
from slotwise.replay.replayer import simulate

T = TypeVar("T")
STARVED_S = 12 * HOUR
BY_LAST_RUN = (Policy.LAST_RUN, Policy.MEDIAN_BANDS)


@dataclass(frozen=True)
class Log:
    name: str
    slots: int
    jobs: list[HistoryJob]
    rows: list[Any]  # the same jobs, as the reference reads them
    reference_mean_s: dict[str, float]  # by policy


@dataclass(frozen=True)
class Result:
    log: Log
    reference_waits_s: list[int]  # under fifo
    reference_cpu_s: float
    waits_s: dict[Policy, list[float]] = field(default_factory=dict)
    cpu_s: dict[Policy, float] = field(default_factory=dict)

    def slowness(self, policy: Policy) -> float:
        return self.cpu_s[policy] / self.reference_cpu_s


@dataclass(frozen=True)
class Verdict:
    measure: str
    value: float
    at_most: float


def timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def row(name: str, *cells: object) -> None:
    print(f"{name:13}", *(f"{c:13.3f}" if isinstance(c, float) else f"{c:>13}" for c in cells))


def read_logs(folder: Path, reference: dict[str, Any]) -> list[Log]:
    with (folder / "baselines.csv").open(newline="") as file:
        baselines = list(csv.DictReader(file))
    logs = []
    for name, slots in {row["trace"]: int(row["slots"]) for row in baselines}.items():
        rows = reference["load"](folder / f"{name}.csv")
        jobs = [
            HistoryJob(row.site, row.task, row.task, row.submitted, row.duration) for row in rows
        ]
        means_s = {row["policy"]: float(row["mean_s"]) for row in baselines if row["trace"] == name}
        logs.append(Log(name, slots, jobs, rows, means_s))
    return logs


def waits_s(jobs: Sequence[HistoryJob], slots: int, policy: Policy) -> list[float]:
    outcomes = simulate(jobs, Environment("replay", "tableau", slots, policy), expiry=False)
    return [each.started_at - job.submitted_at for job, each in zip(jobs, outcomes, strict=True)]


def starved(waits: Sequence[float]) -> int:
    return sum(wait_s > STARVED_S for wait_s in waits)


def measure(log: Log, reference: dict[str, Any]) -> Result:
    fifo = reference["POLICIES"]["fifo"]
    result = Result(log, *timed(reference["simulate"], log.rows, log.slots, fifo))
    for policy in Policy:
        result.waits_s[policy], result.cpu_s[policy] = timed(waits_s, log.jobs, log.slots, policy)
    return result


def check_waits(results: list[Result]) -> list[Verdict]:
    print("Mean wait in seconds; adaptive ÷ median-bands; jobs that waited over 12 h")
    row("", "slots", *Policy, "÷ mean", "÷ longest", "bands >12h", "adaptive >12h")
    unequal = bands_starved = adaptive_starved = 0
    gaps, means, longests, of_fifo = [], [], [], []
    for result in results:
        log, waits = result.log, result.waits_s
        fifo, _, bands, adaptive = waits.values()
        unequal += sum(a != b for a, b in zip(fifo, result.reference_waits_s, strict=True))
        gaps += [abs(fmean(waits[each]) / log.reference_mean_s[each] - 1) for each in BY_LAST_RUN]
        means.append(fmean(adaptive) / fmean(bands))
        longests.append(max(adaptive) / max(bands))
        of_fifo.append((fmean(adaptive) / fmean(fifo), max(adaptive) / max(fifo)))
        bands_starved += starved(bands)
        adaptive_starved += starved(adaptive)
        means_s = (round(fmean(each)) for each in waits.values())
        row(
            log.name, log.slots, *means_s, means[-1], longests[-1], *map(starved, (bands, adaptive))
        )
    mean, longest = map(geometric_mean, zip(*of_fifo, strict=True))
    print(f"adaptive ÷ fifo: mean {mean:.3f}, longest {longest:.3f}")
    return [
        Verdict("fifo: jobs whose wait differs from the reference's", unequal, 0),
        Verdict("last-run, median-bands: worst gap to the reference's mean", max(gaps), 0.03),
        Verdict("adaptive ÷ median-bands: mean wait", geometric_mean(means), 0.95),
        Verdict("adaptive ÷ median-bands: longest wait", geometric_mean(longests), 0.65),
        Verdict(
            "adaptive ÷ median-bands: jobs over 12 h",
            adaptive_starved / max(bands_starved, 1),
            0.05,
        ),
    ]


def compare_nearby_slots(logs: list[Log]) -> None:
    """Repeat the comparison with one slot fewer and one more, to show that it is no accident."""
    for name, change in (("fewer", -1), ("more", 1)):
        means, longests = [], []
        for log in logs:
            bands = waits_s(log.jobs, log.slots + change, Policy.MEDIAN_BANDS)
            adaptive = waits_s(log.jobs, log.slots + change, Policy.ADAPTIVE)
            means.append(fmean(adaptive) / fmean(bands))
            longests.append(max(adaptive) / max(bands))
        print(
            f"adaptive ÷ median-bands with one slot {name}: "
            f"mean {geometric_mean(means):.3f}, longest {geometric_mean(longests):.3f}"
        )


def ten_times(jobs: list[HistoryJob]) -> list[HistoryJob]:
    """Repeat the history ten times, end to end, with new tasks each time."""
    span_s = jobs[-1].submitted_at - jobs[0].submitted_at + DAY
    return [
        replace(job, task=f"{job.task}-{lap}", submitted_at=job.submitted_at + lap * span_s)
        for lap in range(10)
        for job in jobs
    ]


def check_speed(results: list[Result]) -> list[Verdict]:
    """Compare each policy's CPU time with the reference's fastest, `fifo`. It has no `adaptive`."""
    print("CPU time ÷ that of the reference's fifo")
    row("", *Policy)
    for result in results:
        row(result.log.name, *map(result.slowness, Policy))
    return [
        Verdict(
            f"{policy} ÷ the reference's fifo: CPU time",
            geometric_mean(result.slowness(policy) for result in results),
            5,
        )
        for policy in Policy
    ]


def check_growth(logs: list[Log]) -> list[Verdict]:
    log = max(logs, key=lambda log: len({job.task for job in log.jobs}))
    longer = ten_times(log.jobs)
    verdicts = []
    for policy in Policy:
        once_s = timed(waits_s, log.jobs, log.slots, policy)[1]
        ratio = timed(waits_s, longer, log.slots, policy)[1] / once_s
        verdicts.append(Verdict(f"{policy}: CPU time, ten times the rows of {log.name}", ratio, 15))
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the logs, baselines.csv and reference.py")
    parser.add_argument("--quick", action="store_true", help="only exactness and waits; no timing")
    arguments = parser.parse_args()
    reference = runpy.run_path(str(arguments.folder / "reference.py"))
    logs = read_logs(arguments.folder, reference)
    results = [measure(log, reference) for log in logs]
    verdicts = check_waits(results)
    if not arguments.quick:
        verdicts += check_speed(results) + check_growth(logs)
        compare_nearby_slots(logs)
    for each in verdicts:
        word = "met" if each.value <= each.at_most else "MISSED"
        print(f"{each.measure:60} {each.value:7.3f}  at most {each.at_most:<4}  {word}")
    return int(any(each.value > each.at_most for each in verdicts))


if __name__ == "__main__":
    sys.exit(main())
