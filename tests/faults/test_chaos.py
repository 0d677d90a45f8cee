"""The short form of `python -m tests.faults.chaos`, and proof that its checks can fail."""

from types import SimpleNamespace

import pytest

from tests.faults.chaos import rounds
from tests.faults.chaos.workload import COMMANDS, EVERY_S, REFRESHES, SITES, Job, breaches
from tests.support.postgres import Postgres

pytestmark = pytest.mark.slow


@pytest.fixture
def own_postgres(postgres):
    """A PostgreSQL that the test may restart, unlike the one that other tests share."""
    with Postgres() as server:
        yield server


def test_three_nodes_under_load_keep_their_promises_through_faults(own_postgres, tmp_path):
    faults = [rounds.freeze, rounds.kill, rounds.cut, rounds.restart]
    outcome = rounds.run_rounds(own_postgres, tmp_path, faults, term_s=4)
    assert outcome.breaches == []
    assert outcome.terms >= len(faults)
    assert {job.environment for job in outcome.jobs} == {"etl", "prod"}


def firings(*counts):
    return [
        run(f"{site}/{name}", "coalesced", firings=1, due_at=count * EVERY_S)
        for site in SITES
        for name in (*COMMANDS, *REFRESHES, "both")
        for count in counts
    ]


def run(name, status="succeeded", kind="command", firings=0, due_at=None):
    return SimpleNamespace(**locals(), id=1, reason=None, detail="")


@pytest.mark.parametrize(
    ("runs", "jobs", "breach"),
    [
        (firings(1, 3), [], "fin/a fired at 2 and next at 6"),
        (firings(1, 1), [], "fin/a fired at 2 and next at 2"),
        ([*firings(1), run("fin/a")], ["fin/a", "fin/a"], "fin/a ran 2 times for 1 runs"),
        (firings(1), ["fin/a", "fin/b", "fin/c"], "fin on etl ran 3 at once, over its limit of 2"),
        (firings(1), ["fin/load"], "fin: 0 chains had 1 first and 0 last steps"),
        ([*firings(1), run("fin/a", "lost")], [], "run 1 of fin/a is lost: "),
    ],
)
def test_the_checks_see_each_kind_of_breach(runs, jobs, breach):
    assert breaches(firings(1, 2), []) == []
    assert breach in breaches(runs, [Job("etl", name, 0, 1) for name in jobs])
