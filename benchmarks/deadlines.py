"""What `ready_by` buys and costs, on synthetic estates: python benchmarks/deadlines.py

Each estate is played through the live rules with and without its deadlines. Monday and Tuesday
only teach the estimates; Wednesday to Friday are measured.
"""

import argparse
from statistics import fmean

from slotwise.config.resolve import resolve
from slotwise.core.lifecycle.deadlines import next_deadline
from slotwise.core.model.clock import DAY, MINUTE
from slotwise.core.model.setup import Policy
from slotwise.replay.estate import FIRST_MONDAY, Estate, generate

DAYS = 5
MEASURED_FROM = FIRST_MONDAY + 2 * DAY


def measure(estate: Estate, policy: Policy, slots: int, deadlines: bool) -> tuple[int, int, float]:
    """Return the deadlines missed, all deadlines, and the mean wait of tasks' runs in minutes."""
    chains = resolve(estate.documents()).chains
    documents = estate.documents(deadlines=deadlines, policy=policy.value, slots=slots)
    missed, waits_s = [], []
    for run in estate.play(documents, DAYS):
        assert run.due_at is not None and run.ended_at is not None
        if run.due_at < MEASURED_FROM:
            continue
        if (chain := chains.get(run.name)) and chain.ready_by:
            deadline = next_deadline(chain.ready_by, run.due_at)
            missed.append(not run.did_work or run.ended_at > deadline)
        elif run.coalesced_into is None:
            waits_s.append((run.started_at or run.ended_at) - run.queued_at)
    return sum(missed), len(missed), fmean(waits_s) / MINUTE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--slots", type=int, nargs="+", default=[6, 8, 10])
    parser.add_argument("--policies", type=Policy, nargs="+", default=list(Policy))
    options = parser.parse_args()
    estates = [generate(seed) for seed in options.seeds]
    print(f"Synthetic estates, seeds {options.seeds}")
    print("slots  policy        ready_by  missed       mean wait  missed by seed")
    for slots in options.slots:
        for policy in options.policies:
            for deadlines in (False, True):
                results = [measure(estate, policy, slots, deadlines) for estate in estates]
                missed, total, waits = zip(*results, strict=True)
                print(
                    f"{slots:5}  {policy:12}  {'with' if deadlines else 'without':8}  "
                    f"{sum(missed):3} of {sum(total):3}  {fmean(waits):6.1f} min  {list(missed)}"
                )


if __name__ == "__main__":
    main()
