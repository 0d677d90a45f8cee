import re

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from slotwise.store.tables.outbox import digests, mentions
from tests.messages.office import ADMIN, OWNER, URL


def runs_counted(subjects):
    counts = (re.search(r"(\d+) (runs|times)", subject) for subject in subjects)
    return sum(int(count[1]) if count else 1 for count in counts)


def test_300_runs_cancelled_together_are_one_mail_for_each_owner(office, smtp):
    owners = [f"owner{n}@example.com" for n in range(3)]
    office.add(
        [office.notice(Cause.DAILY_LIMIT, f"finance/t{n}", owner=owners[n % 3]) for n in range(300)]
    )
    office.wait(DAY)
    assert len(smtp.mails) == 3
    for owner in owners:
        assert smtp.subjects(owner) == ["100 runs were cancelled at the daily limit"]
    text = smtp.to(owners[0])[0].text
    assert re.findall(r"finance/t(\d+)", text) == [str(n) for n in range(0, 60, 3)]
    assert "And 80 more." in text
    assert f"{URL}/runs?site=finance&status=cancelled" in text


def test_10000_missed_notices_over_several_commits_are_one_mail(office, smtp):
    for commit in range(10):
        office.add([office.notice(Cause.MISSED, f"finance/t{commit}-{n}") for n in range(1000)])
        office.wait(3)
    office.wait(DAY)
    assert smtp.subjects(OWNER) == ["10,000 tasks missed their schedules"]
    assert office.rows() == 0


def test_notices_that_never_pause_are_sent_after_a_minute(small_office, smtp):
    for n in range(16):
        assert smtp.mails == [] or n == 15
        small_office.tell(name=f"finance/t{n}", then_s=4)
    assert smtp.subjects(OWNER) == ["15 runs failed"]


def test_a_day_of_cancellations_is_a_few_digests_with_none_lost(small_office, smtp):
    for n in range(120):
        small_office.tell(Cause.DAILY_LIMIT, f"finance/t{n}", then_s=6 * MINUTE)
        small_office.restart()
    small_office.wait(4 * HOUR)
    assert len(smtp.mails) == 6  # at once, after 15 minutes, an hour, then every four
    assert runs_counted(smtp.subjects(OWNER)) == 120


def test_another_tasks_first_failure_does_not_wait_for_the_digest(office, smtp):
    for _ in range(10):
        office.tell(then_s=10 * MINUTE)
    before = len(smtp.mails)
    office.tell(name="finance/board", then_s=5)
    [mail] = smtp.mails[before:]
    assert mail.text.index("finance/board") < mail.text.index("finance/orders")


def test_a_trickle_of_first_failures_is_gathered_too_but_never_for_long(small_office, smtp):
    for n in range(60):
        small_office.tell(name=f"finance/t{n}", then_s=MINUTE)
    small_office.wait(10 * MINUTE)
    assert len(smtp.mails) <= 12
    assert runs_counted(smtp.subjects(OWNER)) == 60


def test_a_cause_that_has_been_quiet_is_told_at_once_again(small_office, smtp):
    for _ in range(10):
        small_office.tell(then_s=10 * MINUTE)
    small_office.wait(18 * HOUR)
    before = len(smtp.mails)
    small_office.tell(then_s=5)
    small_office.tell(then_s=15 * MINUTE)
    assert len(smtp.mails) == before + 2


def test_a_recovery_takes_its_waiting_failures_out_ahead_of_it(office, smtp):
    for cause in (Cause.FAILED, Cause.FAILED, Cause.FAILED, Cause.RECOVERED):
        office.tell(cause)
    office.wait(DAY)
    assert smtp.subjects(OWNER) == [
        "finance/orders failed",
        "finance/orders failed 2 times",
        "finance/orders recovered",
    ]


def test_good_news_that_is_out_of_date_says_so(office, smtp):
    down, up = Cause.ENVIRONMENT_DOWN, Cause.ENVIRONMENT_UP
    for cause in (down, up, down, up, down):
        office.tell(cause, None)
    office.wait(DAY)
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
def test_out_of_date_good_news_keeps_the_name_as_it_is(small_office, smtp, bad, good, subject):
    for cause in (good, bad):
        small_office.tell(cause, "finance/it is backlog", owner=ADMIN, then_s=1)
    small_office.wait(MINUTE)
    assert f"{subject}, but not for long" in smtp.subjects(ADMIN)


def test_the_fifth_failure_and_its_suspension_are_one_mail(office, smtp):
    for _ in range(4):
        office.tell()
    suspension = office.notice(Cause.SUSPENDED, run_id=5, detail="It failed 5 times in a row.")
    office.add([office.notice(run_id=5, detail="The disk is full."), suspension])
    office.wait(DAY)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/orders is suspended"]
    for words in ("The disk is full.", "5 times in a row", "slotwise resume finance/orders"):
        assert words in smtp.mails[1].text
    assert office.rows() == 0


@pytest.mark.parametrize(
    ("cause", "name"),
    [
        (Cause.NODE_DOWN, "finance/orders"),
        (Cause.LATE_START, "finance/orders"),
        (Cause.CLOCK_JUMPED, None),
    ],
)
def test_what_an_admin_must_act_on_is_sent_in_seconds_each_time(small_office, smtp, cause, name):
    for sent in range(1, 7):
        small_office.tell(cause, name, then_s=6)
        assert len(smtp.to(ADMIN)) == sent


def test_a_clock_that_keeps_jumping_floods_nobody(small_office, smtp):
    for _ in range(60):
        small_office.tell(Cause.CLOCK_JUMPED, None, then_s=20)
    assert len(smtp.mails) <= 14


def test_a_clock_that_was_a_year_ahead_holds_back_no_message(office, smtp):
    office.now += 365 * DAY
    office.tell()
    office.tell(name="finance/board", then_s=1)
    office.now -= 365 * DAY
    office.wait(10)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/board failed"]
    office.tell(name="finance/sales", then_s=10)
    office.wait(2 * DAY)
    office.tell(then_s=10)
    assert smtp.subjects(OWNER)[2:] == ["finance/sales failed", "finance/orders failed"]


def test_what_was_told_long_ago_is_forgotten(office):
    office.tell(then_s=3 * DAY)
    office.tell(Cause.ENVIRONMENT_DOWN, None)
    assert (office.rows(digests), office.rows(mentions)) == (1, 1)
