from dataclasses import replace

from slotwise.core.model.setup import Environment, Policy
from slotwise.core.model.status import Reason
from slotwise.replay.history.reader import read_history
from slotwise.replay.jobs import HistoryJob
from slotwise.replay.report import findings
from slotwise.replay.report.study import Study
from slotwise.replay.report.waits import WaitStats
from tests.support.histories import rush_hours

JOBS = read_history(rush_hours()).jobs


def study(jobs=JOBS, policies=(Policy.LAST_RUN, Policy.FIFO), **settings):
    return Study(jobs, Environment("prod", "tableau", 1, **settings), policies)


def test_percentiles_are_nearest_rank_and_cancelled_jobs_are_counted_apart():
    waits = WaitStats.from_waits([*range(1, 20), 43201], [Reason.EXPIRED, Reason.DAILY_LIMIT])
    assert (waits.jobs, waits.started, waits.cancelled, waits.expired) == (22, 20, 2, 1)
    assert (waits.p95_wait_s, waits.longest_wait_s, waits.over_12h) == (19, 43201, 1)


def test_the_long_task_is_the_one_that_gets_slower():
    first, *others = study().comparisons()
    assert (first.title, first.added_s, first.is_slower) == ("long", 120, True)
    assert [comparison.is_faster for comparison in others] == [True] * 3


def test_the_headline_states_the_gain_and_what_it_is_worth_in_slots():
    found = study()
    assert (found.baseline.waits.mean_wait_s, found.candidate.waits.mean_wait_s) == (2745, 975)
    assert "64% less on average with last-run than in order of arrival." in findings.headline(found)
    assert findings.slots_finding(found, found.by_slots()).endswith("fifo needs 2.")


def test_the_headline_states_a_loss_too():
    swapped = [replace(job, duration_s=3660 - job.duration_s) for job in JOBS[4:8]]
    assert "% longer" in findings.headline(study([*JOBS[:4], *swapped]))


def test_a_gain_that_comes_with_cancelled_jobs_says_so():
    stream = [HistoryJob("s", "short", "short", 2000 + 100 * n, 100) for n in range(20)]
    jobs = [HistoryJob("s", "long", "long", at, 500) for at in (0, 2001)]
    found = study([*jobs, HistoryJob("s", "short", "short", 1000, 100), *stream], max_wait_s=1000)
    assert findings.headline(found).endswith(", but 1 more job is cancelled.")
    assert found.comparisons()[0].added_cancellations == 1
    assert not findings.slots_finding(found, found.by_slots())


def test_a_history_that_ran_in_order_of_arrival_is_reproduced_by_fifo():
    outcomes = zip(JOBS, study().baseline.outcomes, strict=True)
    jobs = [replace(job, started_at=it.started_at) for job, it in outcomes]
    fidelity = study(jobs, [Policy.ADAPTIVE]).fidelity
    assert (fidelity.policy, fidelity.close_share, fidelity.most_at_once) == (Policy.FIFO, 1, 1)
    assert fidelity.real == fidelity.replayed


def test_too_few_slots_show_as_poor_fidelity():
    fidelity = study([replace(job, started_at=job.submitted_at) for job in JOBS]).fidelity
    assert (fidelity.real.mean_wait_s, fidelity.most_at_once) == (0, 4)
    assert fidelity.close_share < 0.5
    assert "at most 4 jobs running at once" in findings.fidelity_finding(fidelity, 1)
    assert study().fidelity is None
