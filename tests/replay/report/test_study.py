from dataclasses import replace

from slotwise.core.runs import Reason
from slotwise.core.setup import Environment, Policy
from slotwise.replay.history.reading import read_history
from slotwise.replay.jobs import Job
from slotwise.replay.report import wording
from slotwise.replay.report.study import Study
from slotwise.replay.report.waits import Waits
from tests.support.histories import rush_hours

JOBS = read_history(rush_hours()).jobs


def study(jobs=JOBS, policies=(Policy.LAST_RUN, Policy.FIFO), **settings):
    return Study(jobs, Environment("prod", "tableau", 1, **settings), policies)


def test_percentiles_are_nearest_rank_and_cancelled_jobs_are_counted_apart():
    waits = Waits.of([*range(1, 20), 43201], [Reason.EXPIRED, Reason.DAILY_LIMIT])
    assert (waits.jobs, waits.started, waits.cancelled, waits.expired) == (22, 20, 2, 1)
    assert (waits.p95_wait_s, waits.longest_wait_s, waits.over_12h) == (19, 43201, 1)


def test_the_long_task_is_the_one_that_gets_slower():
    first, *others = study().shifts()
    assert (first.title, first.added_s, first.is_slower) == ("long", 120, True)
    assert [shift.is_faster for shift in others] == [True] * 3


def test_the_headline_states_the_gain_and_what_it_is_worth_in_slots():
    found = study()
    assert (found.baseline.waits.mean_wait_s, found.candidate.waits.mean_wait_s) == (2745, 975)
    assert "64% less on average with last-run than in order of arrival." in wording.headline(found)
    assert wording.slots_finding(found, found.by_slots()).endswith("fifo needs 2.")


def test_the_headline_states_a_loss_too():
    swapped = [replace(job, duration_s=3660 - job.duration_s) for job in JOBS[4:8]]
    assert "% longer" in wording.headline(study([*JOBS[:4], *swapped]))


def test_a_gain_that_comes_with_cancelled_jobs_says_so():
    stream = [Job("s", "short", "short", 2000 + 100 * n, 100) for n in range(20)]
    jobs = [Job("s", "long", "long", at, 500) for at in (0, 2001)]
    found = study([*jobs, Job("s", "short", "short", 1000, 100), *stream], max_wait_s=1000)
    assert wording.headline(found).endswith(", but 1 more job is cancelled.")
    assert found.shifts()[0].added_cancellations == 1
    assert not wording.slots_finding(found, found.by_slots())


def test_a_history_that_ran_in_order_of_arrival_is_reproduced_by_fifo():
    outcomes = zip(JOBS, study().baseline.outcomes, strict=True)
    jobs = [replace(job, started_at=it.started_at) for job, it in outcomes]
    likeness = study(jobs, [Policy.ADAPTIVE]).likeness
    assert (likeness.policy, likeness.close_share, likeness.most_at_once) == (Policy.FIFO, 1, 1)
    assert likeness.real == likeness.replayed


def test_too_few_slots_show_as_a_poor_likeness():
    likeness = study([replace(job, started_at=job.submitted_at) for job in JOBS]).likeness
    assert (likeness.real.mean_wait_s, likeness.most_at_once) == (0, 4)
    assert likeness.close_share < 0.5
    assert "at most 4 jobs running at once" in wording.likeness_finding(likeness, 1)
    assert study().likeness is None
