"""Measures how well the forecast guesses a table's next load, on a file of real load times.

    python benchmarks/load_guesses.py loads.csv 2021-10-04

The file is as `slotwise loads --csv` writes it. Every hour from the date on, each rule is given the
loads so far, and is asked whether each table will be loaded within a day, and when.
"""

import csv
import sys
from bisect import bisect_right
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean, median

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.loads import LoadStatus
from slotwise.replay.usual_loads import HISTORY_S, MAX_LOADS, expected_loads, find_habit


def by_habit(heard, now):
    habit = find_habit(heard, now, UTC)
    return min(expected_loads(habit, LoadStatus(heard_at=heard[-1]), now, now + DAY), default=None)


def same_time_as_last_time(heard, now):
    return now + DAY - (now - heard[-1]) % DAY


def read(path):
    tables = defaultdict(list)
    with Path(path).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            at = datetime.fromisoformat(row["loaded_at"]).timestamp()
            tables[row["source"], row["table"]].append(at)
    return [sorted(times) for times in tables.values()]


def cases(tables, since):
    """Yields a history, the time, and the next load if it came within a day."""
    for now in range(int(since), int(max(map(max, tables)) - DAY), int(HOUR)):
        for times in tables:
            first, end = bisect_right(times, now - HISTORY_S), bisect_right(times, now)
            if heard := times[first:end][-MAX_LOADS:]:
                yield heard, now, next((it for it in times[end:] if it <= now + DAY), None)


def main(path, day):
    asked = list(cases(read(path), datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()))
    came = [at for _, _, at in asked]
    guesses = {
        rule.__name__: [rule(heard, now) for heard, now, _ in asked]
        for rule in (by_habit, same_time_as_last_time)
    }
    shared = [all(each) for each in zip(came, *guesses.values(), strict=True)]
    print(
        f"{len(asked):,} questions. The errors are of the {sum(shared):,} loads that both expect."
    )
    for name, guessed in guesses.items():
        pairs = list(zip(guessed, came, strict=True))
        errors = [abs(a - b) / MINUTE for (a, b), it in zip(pairs, shared, strict=True) if it]
        right = sum(bool(a and b) for a, b in pairs)
        print(
            f"{name}: {right / sum(map(bool, guessed)):.0%} of the expected loads came, "
            f"and {right / sum(map(bool, came)):.0%} of those that came were expected. "
            f"Error: median {median(errors):.0f} min, mean {fmean(errors):.0f} min."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
