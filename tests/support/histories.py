"""Job histories for tests, written as files."""

import csv
import io
from datetime import datetime

PLAIN_COLUMNS = ["site", "task", "submitted_at", "duration_s"]


def at(iso_time):
    return datetime.fromisoformat(f"{iso_time}Z").timestamp()


def table(*rows, delimiter=",", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue().encode(encoding)


def records(*rows, **how):
    return table(list(rows[0]), *(row.values() for row in rows), **how)


def rush_hours(long="long", site="finance"):
    """Make a history of three days. On each, one long job and three short ones arrive at once."""
    tasks = [(site, long, 3600), *(("sales", f"short {n}", 60) for n in range(3))]
    rows = [
        (site, task, f"2027-03-0{day}T05:00:00Z", seconds)
        for day in (1, 2, 3)
        for site, task, seconds in tasks
    ]
    return table(PLAIN_COLUMNS, *rows)
