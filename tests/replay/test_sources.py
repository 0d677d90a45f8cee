"""Replays under the limits and closures of sources. The clock starts at midnight."""

import random
from dataclasses import replace

import pytest

from slotwise.config.sources import SourceSpec
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.setup import Kind, Limits, Policy, SiteLimits
from slotwise.core.model.status import Reason, Status
from slotwise.replay.replayer import simulate
from slotwise.replay.report.study import peak_concurrency
from tests.replay.test_replayer import environment, job
from tests.support.rig import Rig, at, extract, tableau

ERP = {"sources": ("erp",)}


def source(name="erp", **keys):
    return SourceSpec.model_validate(keys).resolved(name, "UTC", {})


def closed(daily, lasts, name="erp"):
    return source(name, closed={"daily": daily, "for": lasts})


def starts(jobs, *sources, slots=4, **settings):
    outcomes = simulate(jobs, environment(slots, Policy.FIFO, **settings), sources=sources)
    return [it.started_at for it in outcomes]


def test_a_limit_holds_across_sites_and_lets_other_work_by():
    jobs = [job(f"{site}/t", 0, 60, **ERP) for site in "abc"] + [job("a/other", 0, 60)]
    assert starts(jobs, source(concurrent=1)) == [0, 60, 120, 0]


def test_a_site_at_its_limit_holds_back_no_other_site_that_waits_for_the_source():
    jobs = [job(name, 0, 60, **ERP) for name in ("c/t", "a/t", "a/u", "b/t")]
    jobs.append(job("a/long", 1, 600))
    one_each = Limits(SiteLimits({Kind.EXTRACT: 1}))
    assert starts(jobs, source(concurrent=1), limits=one_each) == [0, 601, 661, 60, 1]


def test_failures_do_not_take_a_source_down():
    good = [job(f"a/t{n}", 0, 1, **ERP) for n in range(6)]
    bad = [replace(it, submitted_at=100, succeeded=False) for it in good]
    assert starts(good + bad, source(concurrent=1))[6:] == list(range(100, 106))


def test_a_job_that_is_known_to_run_into_a_closure_waits_but_run_now_does_not():
    first = job("a/t", 0, HOUR, **ERP)
    late = replace(first, submitted_at=1.5 * HOUR)
    jobs = [first, late, replace(late, run_now=True)]
    assert starts(jobs, closed("02:00", "3h")) == [0, 5 * HOUR, 1.5 * HOUR]


def test_a_closure_stops_the_wait_of_a_queued_job_from_counting():
    jobs = [job("a/long", 0, 6 * HOUR), job("a/t", HOUR, 60, **ERP), job("a/other", HOUR, 60)]
    found = starts(jobs, closed("02:00", "3h"), slots=1, max_wait_s=3 * HOUR)
    assert found == [0, 6 * HOUR, None]


def test_a_job_whose_sources_are_never_open_together_ends():
    jobs = [job("a/t", DAY, 60, sources=("crm", "erp"))]
    sources = closed("00:00", "13h"), closed("12:00", "13h", "crm")
    [outcome] = simulate(jobs, environment(), sources=sources, expiry=False)
    assert (outcome.status, outcome.reason) == (Status.FAILED, Reason.SOURCE_CLOSED)


def test_closures_do_not_keep_a_replay_going_in_which_nothing_can_start():
    sources = [source(closed={"monthly": "02:00", "days": [1], "for": "1h"})]
    with pytest.raises(ValueError, match="never start"):
        simulate([job("a/t", 0, 1, **ERP)], environment(slots=0), sources=sources, expiry=False)


@pytest.mark.parametrize("seed", range(12))
def test_every_job_starts_and_no_rule_is_broken(seed):
    rng = random.Random(seed)
    limits = {name: rng.randint(1, 3) for name in "xyz"}
    sources = [source(name, concurrent=limit) for name, limit in limits.items()]
    sources[0] = replace(sources[0], closed=closed("02:00", "1h").closed)
    tasks = [
        job(
            f"{rng.choice('abc')}/t{n}",
            0,
            0,
            sources=tuple(sorted(rng.sample("xyz", rng.randint(0, 3)))),
            priority=rng.choice([None, None, 10, 70]),
        )
        for n in range(20)
    ]
    jobs = [
        replace(it, submitted_at=rng.randrange(0, 4 * 3600, 600), duration_s=rng.randint(1, 1500))
        for it in rng.choices(tasks, k=100)
    ]
    of_sites = Limits(SiteLimits({Kind.EXTRACT: 2}))
    prod = environment(rng.randint(2, 6), rng.choice(list(Policy)), limits=of_sites)
    ran = list(zip(jobs, simulate(jobs, prod, sources=sources, expiry=False), strict=True))

    def peak(counts):
        return peak_concurrency([(it.started_at, job.duration_s) for job, it in ran if counts(job)])

    assert {it.status for _, it in ran} == {Status.SUCCEEDED}
    assert all(peak(lambda job, name=name: name in job.sources) <= limits[name] for name in limits)
    assert all(peak(lambda job, site=site: job.site == site) <= 2 for site in "abc")
    assert 2 not in {it.started_at % DAY // HOUR for job, it in ran if "x" in job.sources}


def test_jobs_start_when_the_live_engine_starts_them(database):
    rig, rng = Rig(database), random.Random(1)
    keys = {"erp": {"concurrent": 2, "closed": {"daily": "01:00", "for": "30m"}}}
    keys["crm"] = {"concurrent": 1}
    reads = {f"{'ab'[n % 2]}/t{n}": sorted(rng.sample(list(keys), n % 3)) for n in range(24)}
    tasks = {name: extract(reads=its) for name, its in reads.items()}
    rig.apply(tasks, prod=tableau(3), sources=keys)
    jobs = []
    for name, its in reads.items():
        rig.wait(2 * MINUTE)
        rig.world.takes_s[name] = takes_s = rng.randint(300, 900) + rng.random()
        jobs.append(job(name, rig.now, takes_s, sources=tuple(its)))
        rig.trigger(name)
    rig.until("06:00")
    live = [run.started_at for run in rig.runs()]
    assert max(live) > at("01:30")
    replayed = starts(jobs, *(source(name, **its) for name, its in keys.items()), slots=3)
    assert replayed == pytest.approx(live, abs=0.01, rel=0)
