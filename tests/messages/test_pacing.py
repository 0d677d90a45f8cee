import re

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from slotwise.store.tables.outbox import digests, mentions
from tests.messages.rig import ADMIN, OWNER, URL


def runs_counted(subjects):
    counts = (re.search(r"(\d+) (runs|times)", subject) for subject in subjects)
    return sum(int(count[1]) if count else 1 for count in counts)


def test_300_runs_cancelled_together_are_one_mail_for_each_owner(rig, smtp):
    owners = [f"owner{n}@example.com" for n in range(3)]
    rig.add(
        [rig.notice(Cause.DAILY_LIMIT, f"finance/t{n}", owner=owners[n % 3]) for n in range(300)]
    )
    rig.wait(DAY)
    assert len(smtp.mails) == 3
    for owner in owners:
        assert smtp.subjects(owner) == ["100 runs were cancelled at the daily limit"]
    text = smtp.to(owners[0])[0].text
    assert re.findall(r"finance/t(\d+)", text) == [str(n) for n in range(0, 60, 3)]
    assert "And 80 more." in text
    assert f"{URL}/runs?site=finance&status=cancelled" in text


def test_1000_missed_notices_over_several_commits_and_batches_are_one_mail(rig, smtp, monkeypatch):
    monkeypatch.setattr("slotwise.messages.batching.NOTICES_PER_BATCH", 50)
    for commit in range(10):
        rig.add([rig.notice(Cause.MISSED, f"finance/t{commit}-{n}") for n in range(100)])
        rig.wait(3)
    rig.wait(DAY)
    assert smtp.subjects(OWNER) == ["1,000 tasks missed their schedules"]
    assert rig.rows() == 0


def test_notices_that_never_pause_are_sent_after_a_minute(sqlite_rig, smtp):
    for n in range(16):
        assert smtp.mails == [] or n == 15
        sqlite_rig.add_notice(name=f"finance/t{n}", then_s=4)
    assert smtp.subjects(OWNER) == ["15 runs failed"]


def test_a_day_of_cancellations_is_a_few_digests_with_none_lost(sqlite_rig, smtp):
    for n in range(120):
        sqlite_rig.add_notice(Cause.DAILY_LIMIT, f"finance/t{n}", then_s=6 * MINUTE)
        sqlite_rig.restart()
    sqlite_rig.wait(4 * HOUR)
    assert len(smtp.mails) == 6  # at once, after 15 minutes, an hour, then every four
    assert runs_counted(smtp.subjects(OWNER)) == 120


def test_another_tasks_first_failure_does_not_wait_for_the_digest(rig, smtp):
    for _ in range(10):
        rig.add_notice(then_s=10 * MINUTE)
    before = len(smtp.mails)
    rig.add_notice(name="finance/board", then_s=5)
    [mail] = smtp.mails[before:]
    assert mail.text.index("finance/board") < mail.text.index("finance/orders")


def test_a_trickle_of_first_failures_is_gathered_too_but_never_for_long(sqlite_rig, smtp):
    for n in range(60):
        sqlite_rig.add_notice(name=f"finance/t{n}", then_s=MINUTE)
    sqlite_rig.wait(10 * MINUTE)
    assert len(smtp.mails) <= 12
    assert runs_counted(smtp.subjects(OWNER)) == 60


def test_a_cause_that_has_been_quiet_is_reported_at_once_again(sqlite_rig, smtp):
    for _ in range(10):
        sqlite_rig.add_notice(then_s=10 * MINUTE)
    sqlite_rig.wait(18 * HOUR)
    before = len(smtp.mails)
    sqlite_rig.add_notice(then_s=5)
    sqlite_rig.add_notice(then_s=15 * MINUTE)
    assert len(smtp.mails) == before + 2


def test_a_recovery_takes_its_waiting_failures_out_ahead_of_it(rig, smtp):
    for cause in (Cause.FAILED, Cause.FAILED, Cause.FAILED, Cause.RECOVERED):
        rig.add_notice(cause)
    rig.wait(DAY)
    assert smtp.subjects(OWNER) == [
        "finance/orders failed",
        "finance/orders failed 2 times",
        "finance/orders recovered",
    ]


def test_good_news_that_is_out_of_date_says_so(rig, smtp):
    down, up = Cause.ENVIRONMENT_DOWN, Cause.ENVIRONMENT_UP
    for cause in (down, up, down, up, down):
        rig.add_notice(cause, None)
    rig.wait(DAY)
    assert smtp.subjects(ADMIN) == [
        "Environment prod is down",
        "Environment prod is back",
        "Environment prod is down",
        "Environment prod was back, but not for long",
    ]


@pytest.mark.parametrize(
    ("bad", "good", "subject"),
    [
        (Cause.FAILED, Cause.RECOVERED, "finance/it is backlog recovered"),
        (Cause.ROUTE_STUCK, Cause.ROUTE_BACK, "Messages reached finance/it is backlog again"),
    ],
)
def test_out_of_date_good_news_keeps_the_name_as_it_is(sqlite_rig, smtp, bad, good, subject):
    for cause in (good, bad):
        sqlite_rig.add_notice(cause, "finance/it is backlog", owner=ADMIN, then_s=1)
    sqlite_rig.wait(MINUTE)
    assert f"{subject}, but not for long" in smtp.subjects(ADMIN)


def test_the_fifth_failure_and_its_suspension_are_one_mail(rig, smtp):
    for _ in range(4):
        rig.add_notice()
    suspension = rig.notice(Cause.SUSPENDED, run_id=5, detail="It failed 5 times in a row.")
    rig.add([rig.notice(run_id=5, detail="The disk is full."), suspension])
    rig.wait(DAY)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/orders is suspended"]
    for words in ("The disk is full.", "5 times in a row", "slotwise resume finance/orders"):
        assert words in smtp.mails[1].text
    assert rig.rows() == 0


@pytest.mark.parametrize(
    ("cause", "name"),
    [
        (Cause.NODE_DOWN, "finance/orders"),
        (Cause.LATE_START, "finance/orders"),
        (Cause.CLOCK_JUMPED, None),
    ],
)
def test_what_an_admin_must_act_on_is_sent_in_seconds_each_time(sqlite_rig, smtp, cause, name):
    for sent in range(1, 7):
        sqlite_rig.add_notice(cause, name, then_s=6)
        assert len(smtp.to(ADMIN)) == sent


def test_a_clock_that_keeps_jumping_floods_nobody(sqlite_rig, smtp):
    for _ in range(60):
        sqlite_rig.add_notice(Cause.CLOCK_JUMPED, None, then_s=20)
    assert len(smtp.mails) <= 14


def test_a_clock_that_was_a_year_ahead_holds_back_no_message(rig, smtp):
    rig.now += 365 * DAY
    rig.add_notice()
    rig.add_notice(name="finance/board", then_s=1)
    rig.now -= 365 * DAY
    rig.wait(10)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/board failed"]
    rig.add_notice(name="finance/sales", then_s=10)
    rig.wait(2 * DAY)
    rig.add_notice(then_s=10)
    assert smtp.subjects(OWNER)[2:] == ["finance/sales failed", "finance/orders failed"]


def test_what_was_reported_long_ago_is_forgotten(rig):
    rig.add_notice(then_s=3 * DAY)
    rig.add_notice(Cause.ENVIRONMENT_DOWN, None)
    assert (rig.rows(digests), rig.rows(mentions)) == (1, 1)
