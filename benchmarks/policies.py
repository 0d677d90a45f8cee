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
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, TypeVar

from slotwise.core.clock import DAY, HOUR
from slotwise.core.setup import Environment, Policy
from slotwise.replay.jobs import Job
from slotwise.replay.simulation import simulate

T = TypeVar("T")
STARVED_S = 12 * HOUR
TABLEAUS = (Policy.LAST_RUN, Policy.MEDIAN_BANDS)


@dataclass(frozen=True)
class Log:
    name: str
    slots: int
    jobs: list[Job]
    rows: list[Any]  # the same jobs, as the reference reads them
    reference_mean_s: dict[str, float]  # by policy


@dataclass(frozen=True)
class Verdict:
    measure: str
    value: float
    at_most: float


def timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    began = time.process_time()
    return function(*arguments), time.process_time() - began


def read_logs(folder: Path, reference: dict[str, Any]) -> list[Log]:
    with (folder / "baselines.csv").open(newline="") as file:
        baselines = list(csv.DictReader(file))
    logs = []
    for name, slots in {row["trace"]: int(row["slots"]) for row in baselines}.items():
        rows = reference["load"](folder / f"{name}.csv")
        jobs = [Job(row.site, row.task, row.task, row.submitted, row.duration) for row in rows]
        means_s = {row["policy"]: float(row["mean_s"]) for row in baselines if row["trace"] == name}
        logs.append(Log(name, slots, jobs, rows, means_s))
    return logs


def waits_s(jobs: Sequence[Job], slots: int, policy: Policy) -> list[float]:
    outcomes = simulate(jobs, Environment("replay", "tableau", slots, policy), expiry=False)
    return [each.started_at - job.submitted_at for job, each in zip(jobs, outcomes, strict=True)]


def starved(waits: Sequence[float]) -> int:
    return sum(wait_s > STARVED_S for wait_s in waits)


def quality(logs: list[Log], reference: dict[str, Any]) -> list[Verdict]:
    print("log            slots   mean wait, s: fifo  last-run  m-bands  adaptive", end="")
    print("   adaptive ÷ m-bands: mean  longest   over 12 h: m-bands  adaptive")
    unequal = bands_starved = adaptive_starved = 0
    strays, means, longests, of_fifo = [], [], [], []
    for log in logs:
        waits = {policy: waits_s(log.jobs, log.slots, policy) for policy in Policy}
        fifo, last_run, bands, adaptive = waits.values()
        expected = reference["simulate"](log.rows, log.slots, reference["POLICIES"]["fifo"])
        unequal += sum(ours != theirs for ours, theirs in zip(fifo, expected, strict=True))
        strays += [abs(fmean(waits[each]) / log.reference_mean_s[each] - 1) for each in TABLEAUS]
        means.append(fmean(adaptive) / fmean(bands))
        longests.append(max(adaptive) / max(bands))
        of_fifo.append((fmean(adaptive) / fmean(fifo), max(adaptive) / max(fifo)))
        bands_starved += starved(bands)
        adaptive_starved += starved(adaptive)
        print(
            f"{log.name:14} {log.slots:5} {fmean(fifo):20.0f} {fmean(last_run):9.0f}"
            f" {fmean(bands):8.0f} {fmean(adaptive):9.0f} {means[-1]:26.3f} {longests[-1]:8.3f}"
            f" {starved(bands):20} {starved(adaptive):9}"
        )
    mean, longest = map(geometric_mean, zip(*of_fifo, strict=True))
    print(f"adaptive ÷ fifo: mean {mean:.3f}, longest {longest:.3f}")
    return [
        Verdict("fifo: jobs whose wait differs from the reference's", unequal, 0),
        Verdict("last-run, median-bands: worst gap to the reference's mean", max(strays), 0.03),
        Verdict("adaptive ÷ median-bands: mean wait", geometric_mean(means), 0.95),
        Verdict("adaptive ÷ median-bands: longest wait", geometric_mean(longests), 0.65),
        Verdict("adaptive ÷ median-bands: jobs over 12 h", adaptive_starved / bands_starved, 0.05),
    ]


def neighbours(logs: list[Log]) -> None:
    """A rank that is good at only one number of slots would be an accident."""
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


def ten_times(jobs: list[Job]) -> list[Job]:
    """The history ten times over, end to end, with new tasks each time."""
    span_s = jobs[-1].submitted_at - jobs[0].submitted_at + DAY
    return [
        replace(job, task=f"{job.task}-{lap}", submitted_at=job.submitted_at + lap * span_s)
        for lap in range(10)
        for job in jobs
    ]


def speed(logs: list[Log], reference: dict[str, Any]) -> list[Verdict]:
    print("log            CPU s of the reference's fifo   replay ÷ that:", *Policy)
    ratios: dict[Policy, list[float]] = {policy: [] for policy in Policy}
    for log in logs:
        # The reference has no adaptive, so every policy is held to its quickest.
        _, theirs_s = timed(
            reference["simulate"], log.rows, log.slots, reference["POLICIES"]["fifo"]
        )
        for policy in Policy:
            ratios[policy].append(timed(waits_s, log.jobs, log.slots, policy)[1] / theirs_s)
        print(
            f"{log.name:14} {theirs_s:29.2f} {'':12}", *(f"{r[-1]:8.2f}" for r in ratios.values())
        )
    verdicts = [
        Verdict(f"{policy} ÷ the reference's fifo: CPU time", geometric_mean(each), 5)
        for policy, each in ratios.items()
    ]
    log = max(logs, key=lambda log: len(log.jobs))
    longer = ten_times(log.jobs)
    for policy in Policy:
        once_s = timed(waits_s, log.jobs, log.slots, policy)[1]
        ratio = timed(waits_s, longer, log.slots, policy)[1] / once_s
        verdicts.append(Verdict(f"{policy}: CPU time for ten times {log.name}", ratio, 15))
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the logs, baselines.csv and reference.py")
    parser.add_argument("--quick", action="store_true", help="only exactness and waits; no timing")
    arguments = parser.parse_args()
    reference = runpy.run_path(str(arguments.folder / "reference.py"))
    logs = read_logs(arguments.folder, reference)
    verdicts = quality(logs, reference)
    if not arguments.quick:
        neighbours(logs)
        verdicts += speed(logs, reference)
    for each in verdicts:
        word = "met" if each.value <= each.at_most else "MISSED"
        print(f"{each.measure:60} {each.value:7.3f}  at most {each.at_most:<4}  {word}")
    return int(any(each.value > each.at_most for each in verdicts))


if __name__ == "__main__":
    sys.exit(main())
