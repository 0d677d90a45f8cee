"""Set-ups for the rig in which work runs on loads."""

from datetime import UTC, datetime

from tests.support.rig import extract

SCHEDULES = {"nightly": {"daily": "05:00"}, "hourly": {"every": "1h"}}


def on_loads(*tables, **keys):
    """A refresh that reads these tables of the source `dw`, and does not let them settle."""
    reads = [f"dw/{table}" for table in tables] or ["dw/unused"]
    return extract() | {"reads": reads, "when": "any_loaded", "settle": 0} | keys


def after(*names, **keys):
    """A command that runs after other work. Unlike a refresh, it has no inputs from Tableau."""
    return command(after=list(names), **{"when": "any_loaded", "settle": 0} | keys)


def command(**keys):
    return {"environment": "etl", "command": "true", **keys}


def set_up(rig, tasks, **sections):
    usual = {
        "sources": {"dw": {"hosts": "dw.example.com"}, "erp": {}},
        "environments": {"etl": {"type": "local", "slots": 8}},
        "schedules": SCHEDULES,
    }
    rig.apply(tasks, **usual | sections)


def starts(rig, name):
    times = (run.started_at for run in rig.runs(name) if run.started_at is not None)
    return [f"{datetime.fromtimestamp(it, UTC):%H:%M}" for it in times]
