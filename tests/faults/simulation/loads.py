"""Checks the promises about loads, by its own record of the commit that took in each report."""

import json
from collections import defaultdict

from slotwise.config.keys import Key
from slotwise.store.cluster.requests import ReportLoads
from tests.faults.simulation.loop import BrokenPromise

FOLLOWED = "every acknowledged load is followed by a refresh"
WHOLE = "nothing starts on a failed or half-finished load"
EVIDENCE = "a firing is skipped as unchanged only if nothing is new"
AUTOMATIC = {"schedule", "catch_up", "load"}


class LoadChecker:
    """An input is a table's name or a task's. All times are the numbers of commits."""

    def __init__(self, world):
        self._counts = world.faults.counts
        self._documents, self._before = {}, {}
        self._loaded_at = defaultdict(int)  # by input
        self._in_trouble = set()  # inputs
        self._last_reports = {}  # by table
        self._served_at = defaultdict(int)  # by task: when its last success started
        self._given_up_at = defaultdict(int)
        self._attempts = {}  # by run: the id of its last attempt, and when that started
        self._orphans = set()

    def committed(self, commit, documents, requests, changed, runs):
        """Follow a pass in its own order: results, firings, requests, and then starts."""
        self._before, self._documents = self._documents, documents
        ended = [run for run in changed if run.ended_at is not None]
        for run in ended:
            if run.reason == "unchanged" and not any(it.did_work for it in ended):
                self._check_skip(run)
        for run in ended:
            self._note_end(commit, run)
        for request in requests:
            for load in request.report.loads if isinstance(request, ReportLoads) else ():
                self._note_report(commit, load)
        for key in self._before.keys() - documents.keys():
            self._forget(key.name, runs)
        for run in changed:
            attempt = json.loads(run.particulars).get("attempt", {}).get("id")
            if run.status == "starting" and attempt != self._attempts.get(run.id, [None])[0]:
                self._attempts[run.id] = attempt, commit
                self._check_start(run, runs)

    def lacks_data(self, name):
        return self._runs_on_loads(name) and not self._newest_unserved(name, self._documents)

    def check_all_are_served(self):
        for key, body in self._documents.items():
            if self._runs_on_loads(key.name) and "schedule" not in body:
                newest = self._newest_unserved(key.name, self._documents)
                if newest > self._given_up_at[key.name]:
                    raise BrokenPromise(FOLLOWED, f"{key.name} lacks the load of commit {newest}")

    def _runs_on_loads(self, name):
        return "when" in _body(self._documents, name)

    def _newest_unserved(self, name, documents):
        """When the last of the loads came that meet its condition, or else 0."""
        body = _body(documents, name)
        times = [self._loaded_at[it] for it in inputs_of(documents, name)]
        needed = min(times) if body["when"] == "all_loaded" else max(times)
        return max(times) if needed > self._served_at[name] else 0

    def _note_report(self, commit, load):
        report = load.version, load.outcome
        if load.version is None or report != self._last_reports.get(load.table):
            self._last_reports[load.table] = report
            self._counts[f"loads reported: {load.outcome}"] += 1
            self._note_load(commit, load.table, is_whole=load.outcome == "loaded")

    def _note_load(self, commit, name, is_whole):
        if is_whole:
            self._loaded_at[name] = commit
            self._in_trouble.discard(name)
        else:
            self._in_trouble.add(name)

    def _note_end(self, commit, run):
        if run.id in self._orphans or not _body(self._before, run.name):
            return
        has_attempt = "attempt" in json.loads(run.particulars)
        started_at = self._attempts.get(run.id, (0, commit))[1] if has_attempt else commit
        if run.did_work:
            self._served_at[run.name] = started_at
        elif _is_given_up(run):
            self._given_up_at[run.name] = max(started_at, self._given_up_at[run.name])
        if run.did_work or (has_attempt and run.status in ("failed", "lost")):
            bodies = (_body(it, run.name) for it in (self._before, self._documents))
            written = set.intersection(*(set(it.get("writes", ())) for it in bodies))
            for name in (run.name, *written):
                self._note_load(commit, name, is_whole=run.did_work)

    def _forget(self, name, runs):
        self._orphans |= {run.id for run in runs.values() if run.name == name}
        self._in_trouble.discard(name)
        self._loaded_at[name] = self._served_at[name] = self._given_up_at[name] = 0

    def _check_skip(self, run):
        self._counts["firings skipped as unchanged"] += 1
        if "when" in _body(self._before, run.name) and self._newest_unserved(
            run.name, self._before
        ):
            raise BrokenPromise(EVIDENCE, run)

    def _check_start(self, run, runs):
        asked_by = set(json.loads(run.particulars)["asked_by"])
        if not (self._runs_on_loads(run.name) and asked_by <= AUTOMATIC):
            return
        self._counts["starts that waited for data"] += 1
        inputs = set(inputs_of(self._documents, run.name))
        at_work = (it for it in runs.values() if it.status in ("starting", "running"))
        written = {
            table for it in at_work for table in _body(self._documents, it.name).get("writes", ())
        }
        if bad := inputs & (self._in_trouble | written):
            raise BrokenPromise(WHOLE, f"{run} started on {sorted(bad)}")


def _is_given_up(run):
    """Whether the manual says that only a later load brings another run."""
    if run.status == "coalesced":
        return False
    is_told = run.status == "lost" or run.reason == "user"
    return is_told or (run.status == "failed" and run.kind in ("command", "chain"))


def _body(documents, name):
    return documents.get(Key("task", name)) or documents.get(Key("chain", name), {})


def inputs_of(documents, name):
    body, site = _body(documents, name), name.partition("/")[0]
    after = (it if "/" in it else f"{site}/{it}" for it in body.get("after", ()))
    return [*(it for it in body.get("reads", ()) if "/" in it), *after]
