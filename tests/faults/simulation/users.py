"""A random estate, and the people who keep changing it."""

import json
from contextlib import suppress

from sqlalchemy import delete

from slotwise.config.errors import ConfigError
from slotwise.config.keys import SETTINGS, Key
from slotwise.config.planning import plan_edit
from slotwise.core.model.loads import Load, Outcome, Report
from slotwise.core.model.state import Scope
from slotwise.core.model.status import Trigger
from slotwise.store.cluster import inbox
from slotwise.store.cluster.requests import (
    Cancel,
    Edit,
    ReportLoads,
    Retry,
    SetPaused,
    SetSwitch,
    Start,
)
from slotwise.store.tables import coordination
from tests.faults.simulation.executors import REQUEST_TIMEOUT_S
from tests.faults.simulation.loads import inputs_of
from tests.faults.simulation.mail import ADMIN

REMOTES = ("prod", "test")
ENVIRONMENTS = (*REMOTES, "shell")
SITES = ("a", "b")
TASKS = ("a/t0", "a/t1", "a/t2", "b/t0", "b/t1")
CHAINS = ("a/chain", "b/chain")
SCHEDULES = ("often", "seldom")
SOURCES = ("erp", "crm")
TABLES = ("crm/orders", "crm/items", "erp/entries")
OUTCOMES = (*["loaded"] * 6, "failed", "under_way")
WRITER, WRITTEN = TASKS[0], "crm/built"


class Users:
    def __init__(self, world):
        self._world, self._rng, self._faults = world, world.rng, world.faults
        self._database, self._auditor = world.databases.reliable, world.auditor
        self._requests = 0
        self._environment_choices = self._rng.choice(
            [ENVIRONMENTS, ("prod", "prod", "shell"), ("shell",)]
        )

    def set_up(self):
        mail = {"host": "mail.invalid", "from": "slotwise@example.com"}
        edits = {SETTINGS: {"timezone": "UTC", "notifications": {"admins": [ADMIN], "mail": mail}}}
        edits |= {Key("site", name): {} for name in SITES}
        edits |= {Key("environment", name): self._environment(name) for name in ENVIRONMENTS}
        edits |= {Key("source", name): self._source() for name in SOURCES}
        edits |= {Key("schedule", name): self._schedule(name) for name in SCHEDULES}
        edits |= {Key("task", name): self._task(name) for name in TASKS}
        edits |= {Key("chain", name): self._chain(name) for name in CHAINS}
        self._edit("set-up", edits)

    def interfere(self):
        """Maybe post or withdraw a request during a node's commit or call, the worst moment."""
        if self._world.loop.thread.role not in ("engine", "call"):
            return
        waiting = self._auditor.unanswered_requests
        if waiting and self._faults.strikes("request withdrawn"):
            self._withdraw(self._rng.choice(waiting))
        if self._faults.strikes("request at a commit or call"):
            self.post_random_request()

    def post_random_request(self):
        rng, auditor = self._rng, self._auditor
        if not auditor.documents:
            return
        name, active = rng.choice(TASKS + CHAINS), auditor.run_ids("starting")
        match rng.randrange(16):
            case 0 | 1 | 2:
                trigger = rng.choice([Trigger.API, Trigger.MANUAL])
                self._post("start", Start(tuple({name: 0, rng.choice(TASKS): 0}), trigger))
            case 3 | 4 | 5 if live := active or auditor.run_ids("queued", "held", "running"):
                release = rng.random() < 0.3
                self._post("release" if release else "cancel", Cancel(rng.choice(live), release))
            case 6 if ended := auditor.run_ids("failed", "cancelled", "lost", "skipped"):
                self._post("retry", Retry((rng.choice(ended),)))
            case 7:
                pauses = [(Scope.NAME, name), (Scope.SITE, name[0]), (Scope.ENVIRONMENT, "prod")]
                scope, paused = rng.choice([*pauses, (Scope.SOURCE, "crm")])
                self._post("pause", SetPaused(scope, (paused,), True))
            case 8:
                self._resume()
            case 9 if rng.random() < 0.5:
                self._post("switch off", SetSwitch(True))
            case _:
                with suppress(ConfigError):  # as the services would refuse it
                    self._edit(*self._any_edit())

    def report_random_load(self):
        rng = self._rng
        if self._auditor.documents:
            outcome = Outcome(rng.choice(OUTCOMES))
            version = rng.choice([None, None, "1", "2"])
            tables = rng.sample(TABLES, rng.choice([1, 1, 2]))
            self._report(*(Load(it, outcome, version=version) for it in tables))

    def mend_inputs(self):
        """Load what has failed again, and skip the back-offs. Returns whether there was any."""
        if self._auditor.unanswered_requests:
            return True
        posted_before, rows = self._requests, self._world.databases.rows
        needed = {it for name in TASKS for it in inputs_of(self._auditor.documents, name)}
        broken = set()
        for table, state in sorted(rows("SELECT key, CAST(state AS TEXT) FROM table_states")):
            if {"failed_since", "under_way_since"} & json.loads(state)["status"].keys():
                broken.add(WRITER) if table == WRITTEN else self._report(Load(table))
        idle = {*TASKS, *CHAINS} - {
            it.name for it in self._auditor.runs.values() if not it.ended_at
        }
        for name, state in sorted(rows("SELECT name, CAST(state AS TEXT) FROM task_states")):
            loads = json.loads(state).get("loads", {})
            if name in needed and "failed_since" in loads.get("output", {}):
                broken.add(name)
            if name in idle and loads.get("tries"):
                self._post("resume", SetPaused(Scope.NAME, (name,), False))
        self._mend_tasks(broken)
        return posted_before != self._requests

    def _mend_tasks(self, names):
        auditor = self._auditor
        at_work = {auditor.runs[it].name for it in auditor.run_ids("starting", "running")}
        for name in sorted(names - at_work):
            if Key("task", name) in auditor.documents:
                self._post("start", Start((name,), Trigger.API))
            else:
                self._report(Load(WRITTEN))

    def _report(self, *loads):
        self._post("report of loads", ReportLoads(Report(loads)))

    def wind_down(self):
        """Ask to disable schedules and lift every hold. Returns whether that is already done."""
        if self._world.databases.has_rows("inbox"):
            return False
        posted_before, documents = self._requests, self._auditor.documents
        if not documents:
            self.set_up()
        self._resume()
        self._edit(
            "winding down",
            {
                key: body | {"enabled": key.section == "environment"}
                for key, body in documents.items()
                if key.section in ("environment", "schedule")
                and body.get("enabled", True) != (key.section == "environment")
            },
        )
        if posted_before == self._requests and self._world.runs_on_loads:  # or loads wait a day
            limited = {k: it for k, it in documents.items() if "limits" in it}
            self._edit("winding down", {k: it | {"limits": None} for k, it in limited.items()})
        return posted_before == self._requests

    def release_reported_runs(self):
        """Release the runs that a message says are on a dead host, or their slots stay taken."""
        if not self._auditor.unanswered_requests:
            for run_id in self._auditor.runs_reported_on_dead_nodes():
                self._post("release", Cancel(run_id, release=True))

    def _resume(self):
        rows = self._world.databases.rows
        for scope, name in sorted(rows("SELECT scope, name FROM pauses")):
            self._post("resume", SetPaused(Scope(scope), (name,), False))
        if rows("SELECT switched_off FROM installation")[0][0]:
            self._post("switch on", SetSwitch(False))

    def _any_edit(self):
        rng, documents = self._rng, self._auditor.documents
        task, chain = rng.choice(self._auditor.live_task_names() or TASKS), rng.choice(CHAINS)
        environment, schedule = rng.choice(ENVIRONMENTS), rng.choice(SCHEDULES)
        match rng.randrange(10):
            case 0:
                task = rng.choice(TASKS)
                return "edit of a task", {Key("task", task): self._task(task)}
            case 1 | 2:
                return "move of a task", {Key("task", task): self._task(task, environment)}
            case 3:
                gone = [Key("task", task), Key("chain", f"{task[0]}/chain")]
                return "deletion of a task", dict.fromkeys(gone)
            case 4:
                body = rng.choice([None, self._chain(chain)])
                return "edit or deletion of a chain", {Key("chain", chain): body}
            case 5:
                return "edit of a schedule", {Key("schedule", schedule): self._schedule(schedule)}
            case 6:
                other = rng.choice([name for name in ENVIRONMENTS if name != environment])
                its = [k for k, body in documents.items() if body.get("environment") == environment]
                moves = {key: self._task(key.name, other) for key in its}
                return "deletion of an environment", {Key("environment", environment): None} | moves
            case 7:
                return "edit of a source", {Key("source", rng.choice(SOURCES)): self._source()}
        body = self._environment(environment) | {"enabled": rng.random() < 0.7}
        return "edit of an environment", {Key("environment", environment): body}

    def _environment(self, name):
        rng = self._rng
        slots = rng.randint(1, 3)
        kinds = ("extract", "flow") if name in REMOTES else ("command",)
        concurrent = {kind: rng.randint(1, min(slots, 2)) for kind in kinds if rng.random() < 0.7}
        body = {
            "type": "local",
            "slots": slots,
            "policy": rng.choice(["fifo", "adaptive"]),
            "limits": {"default": {"concurrent": concurrent, "daily_hours": rng.choice([1, 24])}},
            "max_wait": rng.choice(["1m", "12h", "12h"]),
            "lost_after": rng.choice(["1m", "6h", "6h"]),
        }
        if name in REMOTES:
            body |= {
                "type": "tableau",
                "url": "https://tableau.invalid",
                "token": {"name": name, "secret_env": name.upper()},
                "poll_every": "8s",
                "request_timeout": f"{REQUEST_TIMEOUT_S:.0f}s",
            }
        return body

    def _source(self):
        body = {"concurrent": self._rng.choice([1, 2, 2, 3, None])}
        if self._rng.random() < 0.15:
            body["closed"] = {"every": self._rng.choice(["2m", "5m"]), "for": "1m"}
        return body

    def _schedule(self, name):
        every_s = self._rng.choice([20, 30, 60] if name == "often" else [120, 600])
        catch_up = {"unless_next_within": self._rng.choice(["0s", "4h"])}
        return {"every": f"{every_s}s", "serial": self._rng.random() < 0.2, "catch_up": catch_up}

    def _task(self, name, environment=None):
        rng = self._rng
        environment = environment or rng.choice(self._environment_choices)
        kind_key = rng.choice(["datasource", "flow"]) if environment in REMOTES else "command"
        body = {"environment": environment, kind_key: rng.choice(["one", "two"]), **self._options()}
        if rng.random() < 0.4:
            body |= {"retries": 1, "retry_delay": "5s"}
        if rng.random() < 0.25:
            body["timeout"] = "10s"
        if self._world.leans_on_one_source:
            body |= {"reads": rng.choice(["erp", "erp", SOURCES]), "schedule": "often"}
        elif rng.random() < 0.4:
            body["reads"] = rng.choice([*SOURCES, SOURCES])
        if self._world.runs_on_loads:
            body |= {"writes": WRITTEN} if name == WRITER else {}
            body |= self._load_keys(TASKS[: TASKS.index(name)])
        return body

    def _load_keys(self, earlier_tasks):
        """Work comes only after earlier tasks, so that there is no cycle."""
        rng = self._rng
        if rng.random() < 0.25:
            return {}
        tables = [*TABLES, WRITTEN] if earlier_tasks else TABLES
        return {
            "when": rng.choice(["any_loaded", "any_loaded", "all_loaded"]),
            "reads": rng.sample(tables, rng.choice([1, 1, 2])),
            "after": rng.sample(earlier_tasks, min(len(earlier_tasks), rng.choice([0, 0, 1, 2]))),
            "settle": rng.choice(["0s", "2s", "10s"]),
            "at_most_every": rng.choice(["0s", "0s", "15s"]),
        }

    def _chain(self, name):
        own = [task[2:] for task in TASKS if task[0] == name[0]]
        steps = [self._rng.sample(own, self._rng.choice([1, 1, 2])) for _ in range(2)]
        on_loads = self._load_keys(()) if self._world.runs_on_loads else {}
        return {"steps": steps, **self._options(), **on_loads}

    def _options(self):
        options = {
            "schedule": self._rng.choice([None, None, *SCHEDULES]),
            "owner": self._rng.choice([None, "owner@example.com"]),
            "priority": self._rng.choice([None, None, 10, 70]),
        }
        return {key: value for key, value in options.items() if value}

    def _edit(self, what, edits):
        if changes := plan_edit(self._auditor.documents, edits):
            documents = [(*change.key, change.after) for change in changes]
            self._post(what, Edit(documents, self._auditor.setup_revision))

    def _post(self, what, request):
        self._requests += 1
        request_id = f"request-{self._requests:03}"
        self._faults.counts[f"request: {what}"] += 1
        self._world.loop.note(f"{request_id}: {request}")
        inbox.post(self._database, inbox.PostedRequest(request, actor=request_id), request_id)
        self._auditor.posted(request_id, request)
        self._world.notify([inbox.INBOX])

    def _withdraw(self, request_id):
        with self._database.write() as transaction:
            statement = delete(coordination.inbox).filter_by(id=request_id)
            if transaction.connection.execute(statement).rowcount:
                self._auditor.withdrawn(request_id)
