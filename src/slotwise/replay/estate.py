"""Generates a synthetic BI estate from a seed. It is made up, and models no real server.

Its work runs on schedules, so it comes in peaks: on the hour, and most of all at 05:00.
"""

import csv
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from random import Random
from typing import Any

from slotwise.config.documents import canonical_body
from slotwise.config.keys import SETTINGS, Body, Documents, Key
from slotwise.config.resolve import resolve
from slotwise.core.board import Board
from slotwise.core.model.clock import DAY, MINUTE, Instant
from slotwise.core.model.runs import Run
from slotwise.core.model.setup import Policy
from slotwise.core.model.state import StoredState
from slotwise.core.model.status import ENDED
from slotwise.replay.simulator import Simulator

ENVIRONMENT = "prod"
SLOTS = 8
FIRST_MONDAY = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
_SPREAD = 0.15  # the standard deviation of the logarithm of a task's durations
_LONGEST_USUAL_S = 75 * MINUTE

_SCHEDULES: Mapping[str, Body] = {
    "hourly": {"every": "1h", "between": "06:00-19:00", "days": ["weekdays"]},
    "midnight": {"daily": "00:00"},
    "early": {"daily": "04:00"},
    "nightly": {"daily": "05:00"},
    "morning": {"daily": "06:00"},
    "noon": {"daily": "12:00", "days": ["weekdays"]},
    "sunday": {"weekly": "02:00", "days": ["sun"]},
}
_DAILY_SHARES = {"midnight": 12, "early": 12, "nightly": 52, "morning": 14, "noon": 10}
_SUBJECTS = {  # the largest site first
    "sales": "pipeline orders quotes bookings accounts territories renewals discounts partners",
    "finance": "ledger invoices payments budget expenses revenue cash accruals",
    "operations": "inventory shipments suppliers returns capacity defects",
    "marketing": "campaigns leads traffic events spend",
    "support": "tickets calls surveys backlog",
    "people": "headcount hiring payroll",
}
_FACETS = ("daily", "summary", "detail", "trend", "emea", "americas", "apac", "by-product")


@dataclass(frozen=True, slots=True)
class Estate:
    """A generated set-up, together with how long each of its tasks really takes."""

    seed: int
    bodies: Mapping[Key, Body]  # its schedules, sites, tasks and chains, as they would be typed
    usual_s: Mapping[str, float]  # each task's true median duration

    def documents(self, *, deadlines: bool = True, **environment: Any) -> Documents:
        """Returns the whole set-up. Keyword arguments set the environment's keys, such as `url`."""
        token = {"name": "slotwise", "secret_env": "TABLEAU_TOKEN"}
        usual = {"type": "tableau", "url": "https://tableau.example.com", "token": token}
        bodies = {
            SETTINGS: {"timezone": "UTC"},
            Key("environment", ENVIRONMENT): {**usual, "slots": SLOTS, **environment},
            **self.bodies,
        }
        return {
            key: canonical_body(
                key, {k: v for k, v in body.items() if deadlines or k != "ready_by"}
            )
            for key, body in bodies.items()
        }

    def takes_s(self, name: str, due_at: Instant) -> float:
        """Returns how long one firing's work takes, which does not depend on when it starts."""
        rng = Random(f"{self.seed}/{name}/{int(due_at)}")
        return float(max(round(self.usual_s[name] * rng.lognormvariate(0, _SPREAD)), 1))

    def play(self, documents: Documents, days: int) -> list[Run]:
        """Simulates `days` days from a Monday, and returns the runs due in them, all ended."""
        start, end = FIRST_MONDAY - 1, FIRST_MONDAY + days * DAY
        board = Board(resolve(documents), StoredState(), start)
        for name in (*board.setup.tasks, *board.setup.chains):
            board.change_task(name)  # its firings count from here
        simulator = Simulator(board, lambda run: self.takes_s(run.name, run.due_at or start))
        runs: dict[int, Run] = {}
        while (now := simulator.next_at()) < end + DAY:
            changes = simulator.step(now)
            assert changes is not None
            runs.update(changes.runs)
        return [run for run in runs.values() if run.status in ENDED and (run.due_at or 0) < end]


def generate(seed: int = 1) -> Estate:
    rng = Random(seed)
    bodies = {Key("schedule", name): body for name, body in _SCHEDULES.items()}
    usual_s = {}
    for site, subjects in _SUBJECTS.items():
        bodies[Key("site", site)] = {}
        for name, body, median_s in _generate_work(rng, site, subjects.split()):
            body["owner"] = f"{site}-bi@example.com"
            if median_s is None:
                bodies[Key("chain", f"{site}/{name}")] = body
                continue
            bodies[Key("task", f"{site}/{name}")] = {"environment": ENVIRONMENT, **body}
            usual_s[f"{site}/{name}"] = min(median_s, _LONGEST_USUAL_S)
    return Estate(seed, bodies, usual_s)


def history_csv(estate: Estate, days: int = 7) -> str:
    """Returns the history of a first-in, first-out server, in replay's plain columns."""
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    rows.writerow(
        ["site", "task", "kind", "incremental", "submitted_at", "started_at", "duration_s"]
    )
    for run in estate.play(estate.documents(policy=Policy.FIFO.value), days):
        if run.attempt and run.started_at and run.duration_s is not None:
            what = [*run.name.split("/"), run.kind, str(run.incremental).lower()]
            took_s = round(run.duration_s)
            rows.writerow([*what, _iso(run.queued_at), _iso(run.started_at), took_s])
    return text.getvalue()


def _generate_work(
    rng: Random, site: str, subjects: list[str]
) -> Iterator[tuple[str, Body, float | None]]:
    """Yields names and bodies, with the usual duration for a task and None for a chain."""

    def around(minutes: float, spread: float) -> float:
        return minutes * MINUTE * rng.lognormvariate(0, spread)

    def content(name: str) -> str:
        return f"{site.title()}/{name.replace('-', ' ').capitalize()}"

    names = [f"{subject}-{facet}" for subject, facet in product(subjects, _FACETS)]
    for name in rng.sample(names, len(subjects) ** 2 * 2 // 3 + 10):
        draw = rng.random()
        if draw < 0.18:
            source = {"datasource": content(name)}
            yield name, {**source, "mode": "incremental", "schedule": "hourly"}, around(1.5, 0.7)
            yield f"{name}-full", {**source, "schedule": "sunday"}, around(20, 0.7)
            continue
        [schedule] = rng.choices(list(_DAILY_SHARES), list(_DAILY_SHARES.values()))
        kind_key = "flow" if draw < 0.3 else "workbook" if draw < 0.6 else "datasource"
        yield name, {kind_key: content(name), "schedule": schedule}, around(6, 1.0)

    for subject in rng.sample(subjects, len(subjects) // 3):
        clean, board = f"{subject}-clean", f"{subject}-dashboard"
        sources = [f"{subject}-{part}" for part in ("facts", "history")[: rng.randint(1, 2)]]
        yield clean, {"flow": content(clean)}, around(15, 0.4)
        yield from ((name, {"datasource": content(name)}, around(18, 0.4)) for name in sources)
        yield board, {"workbook": content(board)}, around(5, 0.5)
        ready_by = rng.choice(("07:00", "07:30", "08:00"))
        chain = {"schedule": "nightly", "ready_by": ready_by, "steps": [clean, sources, board]}
        yield f"{subject}-morning", chain, None


def _iso(instant: Instant) -> str:
    return f"{datetime.fromtimestamp(instant, UTC):%Y-%m-%dT%H:%M:%SZ}"
