"""Each test makes a real history, and those that get advice then follow it under the same load."""

import threading
from contextlib import closing
from statistics import fmean

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.jobs import JobState
from slotwise.core.model.refusals import Unavailable
from slotwise.core.model.setup import Kind
from slotwise.core.model.status import Reason
from slotwise.replay.advice import study, trial
from slotwise.services import advice_cache
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.capacity import advice
from tests.support.rig import Rig, extract, tableau
from tests.support.stored_connections import connect

ADMIN = Caller("root", is_admin=True)
MANAGER = Caller("max", roles={"fin": Role.MANAGER})
ANN = Caller("ann", roles={"fin": Role.MEMBER})


class Estate:
    """Sites whose tasks all fire at 01:00, and take ten minutes."""

    def __init__(self, database, backend):
        self.rig, self.backend = Rig(database), backend
        self.world = self.rig.world
        self.world.takes_s.default_factory = lambda: 10 * MINUTE
        self.tasks, self.chains = {}, {}

    def add(self, site, count, **keys):
        for number in range(count):
            self.tasks[f"{site}/t{number:02}"] = extract(**{"schedule": "night", **keys})

    def set(self, slots=8, fin=None, serial=False, sources=None, **keys):
        limits = {"default": "none", "sites": {"fin": fin or {}}}
        prod = tableau(slots, limits=limits, poll_every="10m", **keys)
        schedules = {"night": {"daily": "01:00", "serial": serial}, "noon": {"daily": "12:00"}}
        self.rig.apply(
            self.tasks, chains=self.chains, schedules=schedules, prod=prod, sources=sources or {}
        )

    def play(self, days=1, during=lambda: None):
        """Return the runs of these days. `during` is called just before each night's work."""
        known = len(self.rig.runs())
        for _ in range(days):
            midnight = self.rig.now
            self.rig.wait(HOUR - 15 * MINUTE)
            during()
            self.rig.until(midnight + DAY)
        return [run for run in self.rig.runs()[known:] if run.environment]

    def advice(self, caller=ADMIN, site=None):
        return advice.advise(self.backend, caller, site)


@pytest.fixture
def estate(database, monkeypatch):
    monkeypatch.setattr(advice_cache, "_FRESH_PER_WORK", 0)
    monkeypatch.setattr(advice, "_TIMEOUT_S", 600)
    with closing(Backend(database)) as backend:
        yield Estate(database, backend)


def at_once(count):
    return {"concurrent": {"extract": count}}


def changes(found):
    return [(it.setting, it.before, it.after) for it in found.changes]


def mean_wait_s(runs, site="fin"):
    return fmean(it.started_at - it.queued_at for it in runs if it.started_at and it.site == site)


def count(runs, reason):
    return sum(run.reason is reason for run in runs)


def assert_waits_as_said(found, before, after):
    said = found.mean_wait_before_s, found.mean_wait_after_s
    assert said == pytest.approx((mean_wait_s(before), mean_wait_s(after)), rel=0.1)


def test_a_limit_that_held_the_runs_is_raised(estate):
    estate.add("fin", 12)
    estate.set(fin=at_once(1))
    before = estate.play()
    [found] = estate.advice()
    assert (found.topic, found.site, found.runs) == ("always_waits", "fin", 11)
    assert found.finding == "11 of 12 extract runs of fin waited over 5m; the average wait was 55m."
    assert found.mend == (
        "Try letting fin run 2 extracts at once instead of 1. In a replay of the same runs, that "
        "cuts the average from about 55m to about 25m. "
        "Other runs wait about as long as before."
    )
    estate.set(fin=at_once(2))
    assert_waits_as_said(found, before, estate.play())


def test_a_limit_that_hardly_mattered_is_not_blamed_for_the_wait_for_slots(estate):
    estate.add("big", 24, priority=20)
    estate.add("fin", 12)
    estate.set(4, fin=at_once(3))
    before = estate.play()
    [found] = estate.advice(site="fin")
    assert changes(found) == [("slots", 4, 6)]
    estate.set(6, fin=at_once(3))
    after = estate.play()
    assert_waits_as_said(found, before, after)
    gained_s = 24 * (mean_wait_s(before, "big") - mean_wait_s(after, "big"))
    assert found.others_wait_s == pytest.approx(-gained_s, rel=0.1)


def test_more_slots_are_advised_once_however_many_sites_wait_for_them(estate):
    for site in ("fin", "hr", "ops"):
        estate.add(site, 14)
    estate.set(2)
    estate.play()
    assert [changes(it) for it in estate.advice()] == [[("slots", 2, 3)]]


def test_a_limit_as_high_as_the_slots_is_raised_with_them(estate):
    estate.add("fin", 14)
    estate.set(2, fin=at_once(2))
    before = estate.play()
    [found] = estate.advice()
    assert changes(found) == [("slots", 2, 3), ("concurrent", 2, 3)]
    estate.set(3, fin=at_once(3))
    assert_waits_as_said(found, before, estate.play())


def test_a_limit_is_not_raised_if_others_would_only_wait_instead(estate):
    estate.add("fin", 12, priority=20)
    estate.add("hr", 12)
    estate.set(2, fin=at_once(1))
    estate.play()
    assert [("concurrent", 1, 2)] not in map(changes, estate.advice(site="fin"))


def test_only_an_admin_is_told_who_would_pay_and_a_member_only_of_their_own_runs(estate):
    estate.add("fin", 14, priority=20, owner="bob")
    estate.add("secret", 8)
    estate.set(4, fin=at_once(1))
    before = estate.play()
    [found], [theirs] = estate.advice(), estate.advice(MANAGER)
    assert "longer in all, those of secret the most." in found.mend
    assert theirs.mend.startswith("An admin could try letting fin run 2")
    assert "secret" not in theirs.model_dump_json() and theirs.others_wait_s is None
    assert estate.advice(ANN) == []
    assert estate.advice(Caller("bob", roles={"fin": Role.MEMBER})) == [theirs]
    estate.set(4, fin=at_once(2))
    paid_s = 8 * (mean_wait_s(estate.play(), "secret") - mean_wait_s(before, "secret"))
    assert found.others_wait_s == pytest.approx(paid_s, rel=0.1)


def test_advice_starts_from_the_limit_as_it_is_now(estate):
    estate.add("fin", 14)
    estate.set(16, fin=at_once(1))
    estate.play()
    estate.set(16, fin=at_once(2))
    assert [changes(it) for it in estate.advice()] == [[("concurrent", 2, 3)]]
    estate.set(16, fin=at_once(14))
    assert estate.advice() == []


def test_a_serial_schedule_is_named_and_not_the_limit(estate):
    estate.add("fin", 12)
    estate.set(fin=at_once(4), serial=True)
    before = estate.play()
    [found] = estate.advice()
    assert found.mend.startswith("Try letting the schedule night run its tasks side by side")
    estate.set(fin=at_once(4))
    assert_waits_as_said(found, before, estate.play())


def test_the_later_steps_of_a_chain_move_with_the_earlier_ones(estate):
    estate.add("fin", 16, schedule=None)
    names = [name.removeprefix("fin/") for name in estate.tasks]
    estate.chains["fin/all"] = {"schedule": "night", "steps": [names[:8], names[8:]]}
    estate.set(fin=at_once(1))
    before = estate.play()
    [found] = estate.advice()
    estate.set(fin=at_once(found.changes[0].after))
    assert_waits_as_said(found, before, estate.play())


def test_runs_that_wait_for_the_same_content_get_no_advice(estate):
    estate.add("fin", 12, content="Ledger")
    estate.set(2, fin=at_once(1))
    assert mean_wait_s(estate.play()) > 30 * MINUTE
    assert estate.advice() == []


@pytest.mark.parametrize("cause", ["pause", "outage"])
def test_a_wait_that_was_mostly_a_pause_or_an_outage_gets_no_advice(estate, cause):
    def hold(is_held):
        if cause == "pause":
            estate.rig.pause("site", "fin", is_held)
        else:
            estate.world.is_down = is_held

    def hold_the_night():
        hold(True)
        estate.rig.wait(3 * HOUR)
        hold(False)

    estate.add("fin", 14)
    estate.set(fin=at_once(2))
    assert mean_wait_s(estate.play(during=hold_the_night)) > 3 * HOUR
    assert estate.advice() == []


def test_retry_delays_get_no_advice_but_retries_take_their_slots(estate):
    def fail_once():
        for name in estate.tasks:
            estate.world.outcomes[name] = [JobState.FAILED]

    estate.add("fin", 12, retries=1, retry_delay="20m")
    estate.set(16, fin=at_once(12))
    estate.play(during=fail_once)
    assert estate.advice() == []
    estate.set(16, fin=at_once(1))
    before = estate.play(2, fail_once)[12:]
    [found] = estate.advice()
    estate.set(16, fin=at_once(2))
    assert_waits_as_said(found, before, estate.play(during=fail_once))


def test_slots_that_external_jobs_held_are_not_taken_for_free_ones(estate):
    def others_take_three_slots():
        for number in range(3):
            estate.world.add(f"fin/theirs{number}", takes_s=3 * HOUR, kind=Kind.FLOW)

    estate.add("fin", 12)
    estate.set(4, fin=at_once(1))
    before = estate.play(during=others_take_three_slots)
    [found] = estate.advice()
    assert changes(found) == [("slots", 4, 5), ("concurrent", 1, 2)]
    estate.set(5, fin=at_once(2))
    assert_waits_as_said(found, before, estate.play(during=others_take_three_slots))


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ({"starts_per_hour": 2}, ("starts_per_hour", 2, 8), {"starts_per_hour": 8}),
        ({"fin": at_once(1)}, ("concurrent", 1, 2), {"fin": at_once(2)}),
        ({"slots": 1}, ("slots", 1, 2), {"slots": 2}),
    ],
)
def test_expired_runs_are_saved_by_loosening_what_held_them(estate, before, change, after):
    estate.add("fin", 14)
    estate.set(max_wait="85m", **before)
    expired = count(estate.play(), Reason.EXPIRED)
    [found] = estate.advice()
    assert (found.topic, found.runs, changes(found)) == ("expired", expired, [change])
    assert found.cancelled_before == expired
    estate.set(max_wait="85m", **after)
    assert "expired" not in [it.topic for it in estate.advice()]
    assert count(estate.play(), Reason.EXPIRED) == found.cancelled_after == 0


def test_runs_that_expired_behind_a_lock_need_a_longer_wait(estate):
    estate.add("fin", 8, content="Ledger")
    estate.set(max_wait="45m")
    assert count(estate.play(), Reason.EXPIRED) == 3
    [found] = estate.advice()
    assert found.mend.startswith("Try a longest wait of 1h 30m on prod instead of 45m.")
    estate.set(max_wait="90m")
    assert count(estate.play(), Reason.EXPIRED) == found.cancelled_after == 0


def test_a_site_is_given_the_hours_that_its_work_needs(estate):
    estate.add("fin", 3)
    estate.tasks["fin/late"] = extract(schedule="noon")
    estate.world.takes_s["fin/t00"] = 130 * MINUTE
    estate.set(fin={"daily_hours": 2})
    estate.play(2)
    assert estate.advice() == []  # too rare
    estate.play()
    [found] = estate.advice()
    assert found.finding == (
        "fin ran out of hours on 3 days of the last week, usually by 12:00 UTC, "
        "and 3 runs were cancelled."
    )
    assert found.mend == (
        "Try giving fin 3 daily hours instead of 2. In a replay of the same runs, that saves all "
        "of them. Other runs wait about as long as before. "
        "Or run less. The heaviest task is fin/t00, with 87% of the time."
    )
    estate.set(fin={"daily_hours": 3})
    assert estate.advice() == []
    assert count(estate.play(), Reason.DAILY_LIMIT) == 0


def test_with_too_many_runs_the_advice_says_how_far_back_it_looked(estate, monkeypatch):
    monkeypatch.setattr(advice_cache, "MAX_RUNS", 3)
    monkeypatch.setattr(advice_cache, "_RUNS_PER_READ", 3)
    estate.add("fin", 1)
    estate.tasks["fin/late"] = extract(schedule="noon")
    estate.world.takes_s["fin/t00"] = 130 * MINUTE
    estate.set(fin={"daily_hours": 2})
    estate.play(3)
    [found] = estate.advice()
    assert found.finding.startswith("fin ran out of hours on 2 days of the last 36h,")
    assert (found.cancelled_before, found.cancelled_after) == (2, 0)


def test_more_hours_are_not_advised_if_the_runs_would_expire_instead(estate):
    estate.add("fin", 5, content="Ledger")
    estate.world.takes_s["fin/t00"] = 3 * HOUR
    estate.set(fin={"daily_hours": 1}, max_wait="2h")
    assert count(estate.play(3), Reason.DAILY_LIMIT) == 12
    assert estate.advice() == []


def test_a_replay_that_skips_quiet_spells_gives_what_a_full_one_does(estate, monkeypatch):
    estate.add("fin", 12)
    estate.add("hr", 3, schedule="noon")
    estate.tasks["fin/noon"] = extract(schedule="noon")
    estate.set(fin=at_once(1))
    estate.play(2)
    pairs = []

    def both(workload, setup, may_go_on, *earlier):
        outcome = trial.replay(workload, setup, may_go_on, *earlier)
        if earlier:
            reused = [at for at, it in outcome.spells.items() if it is earlier[0].spells.get(at)]
            full = trial.replay(workload, setup, may_go_on)
            pairs.append((len(reused), outcome.tallies == full.tallies))
        return outcome

    monkeypatch.setattr(study, "replay", both)
    assert estate.advice() and set(pairs) == {(2, True)}


def test_a_request_does_not_wait_for_slow_replays_and_each_is_made_once(estate, monkeypatch):
    estate.add("fin", 12)
    estate.set(fin=at_once(1))
    estate.play()
    may_replay, made = threading.Event(), []

    def slow(*arguments):
        may_replay.wait()
        made.append(arguments)
        return trial.replay(*arguments)

    monkeypatch.setattr(study, "replay", slow)
    with monkeypatch.context() as hurried:
        hurried.setattr(advice, "_TIMEOUT_S", 0)
        try:
            assert advice.report(estate.backend, ADMIN, None, 0) == ([], "", False)
            with pytest.raises(Unavailable):
                estate.advice()
        finally:
            may_replay.set()
    assert len(estate.advice()) == 1
    replays = len(made)
    assert estate.advice(MANAGER) and estate.advice(site="fin") and len(made) == replays


def on_erp(estate, slots, **keys):
    estate.set(slots, sources={"erp": {"hosts": ["ora1.example.com"], **keys}})


def test_slots_are_advised_only_as_far_as_a_source_lets_them_help(estate):
    estate.add("fin", 14)
    on_erp(estate, 2, concurrent=2)
    connect(estate.rig, estate.tasks)
    before = estate.play()
    assert estate.advice() == []
    on_erp(estate, 2, concurrent=3)
    [found] = estate.advice()
    assert changes(found) == [("slots", 2, 3)]
    on_erp(estate, 3, concurrent=3)
    assert_waits_as_said(found, before, estate.play())


def test_slots_are_not_advised_for_a_wait_that_a_new_closure_would_cause(estate):
    estate.add("fin", 14)
    on_erp(estate, 2)
    connect(estate.rig, estate.tasks)
    estate.play()
    assert estate.advice()
    on_erp(estate, 2, closed={"daily": "00:30", "for": "5h"})
    assert estate.advice() == []


def test_a_replayed_outage_of_a_source_has_the_runs_that_it_really_had(estate):
    def fail_for_a_while():
        for name in list(estate.tasks)[:5]:
            estate.world.outcomes[name] = [JobState.FAILED]

    estate.add("fin", 14)
    on_erp(estate, 1)
    connect(estate.rig, estate.tasks)
    runs = estate.play() + estate.play(during=fail_for_a_while) + estate.play()
    assert any(run.retry_of for run in runs)
    _, [remedy], _ = estate.backend.advice.latest(lambda _group: True, 600)
    assert remedy.before.started == sum(run.started_at is not None for run in runs)


@pytest.mark.parametrize("schedule", ["night", None])
def test_the_wait_for_data_is_no_part_of_the_wait_that_a_limit_causes(estate, schedule):
    estate.add("fin", 12, schedule=schedule, reads=["dw/orders"], when="any_loaded", settle=0)
    estate.set(fin=at_once(1), sources={"dw": {}})
    estate.rig.loaded("dw/orders", outcome="under_way")
    estate.rig.until("03:00")
    estate.rig.loaded("dw/orders")
    estate.rig.until("23:00")
    [found] = estate.advice()
    assert found.finding == "11 of 12 extract runs of fin waited over 5m; the average wait was 55m."
    assert (found.mean_wait_before_s, found.mean_wait_after_s) == pytest.approx(
        (55 * MINUTE, 25 * MINUTE), rel=0.02
    )
