"""Jobs that record their own starts and ends, and the checks made on those records."""

import json
import shlex
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

from slotwise.standin import Plan
from tests.support.tableau import environment_body

SITES = ("fin", "ops")
SLOTS = 3
SITE_LIMIT = 2
EVERY_S = 2
# More falls due at once than the limits admit. Each chain has two tasks of its own.
COMMANDS, REFRESHES = ("a", "b", "c"), ("x", "y", "z")
JOB_S = 0.3


class Job(NamedTuple):
    environment: str
    name: str
    began_at: float
    ended_at: float


class Workload:
    def __init__(self, tableau, folder):
        self._tableau = tableau
        self._folder = folder
        self._record = folder / "commands.record"
        for site in SITES:
            for name in (*REFRESHES, "publish"):
                tableau.add_site(site).add_datasource(f"Data/{name}", Plan(duration_s=JOB_S))

    def file(self, firing=True):
        def limits(kind):
            return {"slots": SLOTS, "limits": {"default": {"concurrent": {kind: SITE_LIMIT}}}}

        pace = {"poll_every": "200ms", "request_timeout": "3s"}
        prod = environment_body(self._tableau, self._folder, **pace) | limits("extract")
        return json.dumps(
            {
                "timezone": "UTC",
                "backups": False,
                "environments": {"etl": {"type": "local", **limits("command")}, "prod": prod},
                "schedules": {"often": {"every": f"{EVERY_S}s", "enabled": firing}},
                "sites": {site: self._site(site) for site in SITES},
            }
        )

    def jobs(self):
        """Return the jobs as the commands and the stand-in recorded them, not as Slotwise did."""
        lines = self._record.read_text().splitlines() if self._record.exists() else []
        commands = [Job("etl", n, float(b), float(e)) for n, b, e in map(str.split, lines)]
        refreshes = [
            Job("prod", f"{it.content.site.content_url}/{it.content.name}", it.created_at, end)
            for it in self._tableau.jobs()
            if (end := it.ended_at)
        ]
        return commands + refreshes

    def _site(self, site):
        def command(name):
            record = shlex.quote(str(self._record))
            note = f"echo {site}/{name} $began $(date +%s.%N) >> {record}"
            return {"environment": "etl", "command": f"began=$(date +%s.%N); sleep {JOB_S}; {note}"}

        def refresh(name):
            return {"environment": "prod", "datasource": f"Data/{name}"}

        often = {"schedule": "often"}
        tasks = {name: command(name) | often for name in COMMANDS}
        tasks |= {name: refresh(name) | often for name in REFRESHES}
        tasks |= {"load": command("load"), "publish": refresh("publish")}
        return {"tasks": tasks, "chains": {"both": {"steps": ["load", "publish"], **often}}}


def breaches(runs, jobs):
    """Describe each broken promise. `runs` are the stored rows, which must all have ended."""
    return [*_outcomes(runs, jobs), *_firings(runs), *_limits(jobs), *_chains(runs, jobs)]


def _outcomes(runs, jobs):
    for run in runs:
        if run.status not in ("succeeded", "coalesced") and run.reason != "missed":
            yield f"run {run.id} of {run.name} is {run.status}: {run.detail}"
    stored = Counter(it.name for it in runs if it.status == "succeeded" and it.kind != "chain")
    done = Counter(job.name for job in jobs)
    for name in sorted(stored | done):
        if stored[name] != done[name]:
            yield f"{name} ran {done[name]} times for {stored[name]} runs"


def _firings(runs):
    """Check that each firing has one record, and that all tasks have the same, with no gap."""
    due = defaultdict(list)
    for run in runs:
        due[run.name] += [run.due_at + n * EVERY_S for n in range(run.firings)]
    scheduled = [f"{site}/{name}" for site in SITES for name in (*COMMANDS, *REFRESHES, "both")]
    for name in scheduled:
        times = sorted(due[name])
        if not times or times != sorted(due[scheduled[0]]):
            yield f"{name} has other firings than {scheduled[0]}, or none"
        for before, after in pairwise(times):
            if after - before != EVERY_S:
                yield f"{name} fired at {before} and next at {after}"


def _limits(jobs):
    groups = defaultdict(list)
    for job in jobs:
        site = job.name.partition("/")[0]
        for group in ((job.environment, SLOTS), (f"{site} on {job.environment}", SITE_LIMIT)):
            groups[group].append(job)
        groups[job.name, 1].append(job)
    for (what, limit), members in groups.items():
        if (peak := most_at_once(members)) > limit:
            yield f"{what} ran {peak} at once, over its limit of {limit}"


def _chains(runs, jobs):
    for site in SITES:
        loads = sorted(job.ended_at for job in jobs if job.name == f"{site}/load")
        publishes = sorted(job.began_at for job in jobs if job.name == f"{site}/publish")
        chains = sum(run.name == f"{site}/both" and run.status == "succeeded" for run in runs)
        if not len(loads) == len(publishes) == chains:
            yield f"{site}: {chains} chains had {len(loads)} first and {len(publishes)} last steps"
        if any(loaded > published for loaded, published in zip(loads, publishes, strict=False)):
            yield f"{site}: a step began before the one before it had ended"


def most_at_once(jobs):
    edges = sorted([(job.began_at, 1) for job in jobs] + [(job.ended_at, -1) for job in jobs])
    return max(accumulate(change for _, change in edges), default=0)
