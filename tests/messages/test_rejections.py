"""What the courier makes of each way in which a mail server says no, or says nothing."""

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from tests.messages.office import ADMIN, MANAGER, OWNER
from tests.support.smtp import EVERYONE, HANG_UP, OVER_QUOTA, SENDER_REJECTED
from tests.support.waiting import eventually

ZOE = "zoe@example.com"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("slotwise.messages.smtp.session.CONFIRMS_WITHIN_S", 0.3)


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        ("replies", SENDER_REJECTED),
        ("replies", "550 5.1.0 <slotwise@example.com>: Sender address rejected: User unknown"),
        ("replies", "550 Sender verify failed"),
        ("replies", "554 5.7.1 <owner@example.com>: Relay access denied"),
        ("replies", "554 5.7.1 <owner@example.com>: Recipient address rejected: Access denied"),
        ("replies", "554 5.7.1 <unknown[10.0.0.7]>: Client host rejected: Access denied"),
        ("replies", "550 Administrative prohibition"),
        ("replies", "550 5.7.1 Your account has been disabled for sending"),
        ("replies", "553 5.1.0 MAIL FROM domain does not resolve"),
        ("replies", "550 5.4.1 Relay access denied"),
        ("data_replies", "552 5.2.2 Your outgoing quota is exceeded"),
        ("data_replies", OVER_QUOTA),
        ("data_replies", "554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceeded"),
        ("data_replies", "550 5.4.5 Daily user sending quota exceeded."),
        ("data_replies", "550 5.1.90 You've reached your daily limit for message recipients"),
        ("data_replies", "554 Message rejected: Email address is not verified."),
    ],
)
def test_mail_that_is_refused_for_everyone_is_kept_and_sent_in_order(
    small_office, smtp, step, reply
):
    getattr(smtp, step)[EVERYONE] = reply
    small_office.tell(then_s=12)
    small_office.tell(Cause.RECOVERED, then_s=3 * MINUTE)
    for _ in range(3):
        small_office.now += 7 * DAY
        small_office.wait(0)
    getattr(smtp, step).clear()
    small_office.wait(6 * MINUTE)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/orders recovered"]
    assert smtp.to(MANAGER) == []


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        ("replies", "550 5.1.1 <sender@example.com>: Recipient address rejected: User unknown"),
        ("replies", "550 5.4.1 Recipient address rejected: Access denied"),
        ("replies", "550 Requested action not taken: mailbox unavailable"),
        ("replies", "550 Unrouteable address"),
        ("replies", "552 5.2.2 Over quota"),
        ("data_replies", "552 5.3.4 Message too big"),
        ("data_replies", "554 5.6.0 Invalid message content"),
    ],
)
def test_a_refusal_that_blames_the_recipient_or_the_mail_passes_it_on(
    small_office, smtp, step, reply
):
    getattr(smtp, step)[OWNER] = reply
    small_office.tell()
    assert smtp.subjects(MANAGER) == ["finance/orders failed"]


def test_an_unclear_refusal_is_passed_on_after_an_hour_in_which_other_mail_went(small_office, smtp):
    smtp.data_replies[OWNER] = "554 5.7.1 Rejected by policy"
    small_office.tell(then_s=55 * MINUTE)
    assert smtp.to(MANAGER) == []
    small_office.wait(20 * MINUTE)
    assert smtp.subjects(MANAGER) == ["finance/orders failed"]


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        ("replies", "421 4.7.0 Try again later"),
        ("replies", HANG_UP),
        ("replies", SENDER_REJECTED),
        ("replies", "530 5.7.0 Authentication required"),
        ("data_replies", "421 4.3.0 Closing"),
    ],
)
def test_what_befalls_some_recipients_holds_up_no_other(small_office, smtp, step, reply):
    unlucky = [f"owner{n}@example.com" for n in range(7)]
    getattr(smtp, step).update(dict.fromkeys(unlucky, reply))
    small_office.add([small_office.notice(owner=owner) for owner in (*unlucky, ZOE)])
    small_office.wait(5)
    assert [mail.recipients for mail in smtp.mails] == [[ZOE]]
    small_office.wait(MINUTE)
    small_office.tell(name="finance/board", owner=ZOE, then_s=5)
    assert len(smtp.to(ZOE)) == 2
    getattr(smtp, step).clear()
    small_office.wait(5 * MINUTE)
    assert [len(smtp.to(owner)) for owner in unlucky] == [1] * 7


def test_kept_mail_follows_at_once_when_the_server_takes_another(small_office, smtp):
    smtp.data_replies[EVERYONE] = OVER_QUOTA
    small_office.tell(then_s=3 * MINUTE)
    smtp.data_replies.clear()
    small_office.tell(owner=ZOE, then_s=5)
    assert [mail.recipients for mail in smtp.mails] == [[ZOE], [OWNER], [ADMIN]]


def test_a_server_that_refuses_everyone_is_not_hammered(small_office, smtp):
    smtp.replies[EVERYONE] = "421 4.7.0 Too busy"
    small_office.add([small_office.notice(owner=f"owner{n}@example.com") for n in range(12)])
    small_office.wait(5 + MINUTE)
    assert smtp.connections == 12 + 12
    smtp.replies.clear()
    small_office.wait(MINUTE)
    assert len(smtp.mails) == 12


def test_a_mail_that_is_confirmed_late_is_sent_once_and_the_rest_go_on(
    small_office, smtp, impatient
):
    smtp.slow_for.add(OWNER)
    small_office.add([small_office.notice(), small_office.notice(owner=ZOE)])
    small_office.wait(MINUTE)
    assert [mail.recipients for mail in smtp.mails] == [[OWNER], [ZOE]]
    smtp.slow_for.clear()
    eventually(lambda: small_office.wait(0) or small_office.rows() == 0)
    small_office.wait(DAY)
    assert len(smtp.mails) == 2


def test_a_mail_that_is_never_confirmed_is_sent_again_after_ten_minutes(
    small_office, smtp, impatient, monkeypatch
):
    monkeypatch.setattr("slotwise.messages.delivery.LOOK_FOR_CONFIRMATION_S", 30)
    smtp.slow_for.add(OWNER)
    small_office.tell(then_s=11 * MINUTE)
    assert len(smtp.mails) == 1
    small_office.wait(MINUTE)
    assert len(smtp.mails) == 2
    smtp.slow_for.clear()
    eventually(lambda: small_office.wait(0) or small_office.rows() == 0)


def test_few_connections_are_held_open_for_late_confirmations(
    small_office, smtp, impatient, monkeypatch
):
    monkeypatch.setattr("slotwise.messages.delivery.MAX_AWAITED", 2)
    owners = [f"owner{n}@example.com" for n in range(3)]
    smtp.slow_for.update(owners)
    small_office.add([small_office.notice(owner=owner) for owner in owners])
    small_office.wait(10)
    assert smtp.connections == 2
    smtp.slow_for.clear()
    eventually(lambda: small_office.wait(0) or small_office.rows() == 0)
    assert len(smtp.mails) == 3


def test_a_mail_that_may_have_arrived_is_repeated_seldom_and_holds_up_no_later_one(
    small_office, smtp
):
    smtp.hangs_up_after_data = True
    small_office.set_up(admins=[])
    small_office.tell(then_s=HOUR)
    assert len(smtp.mails) == 4  # at once, and after 1, 4 and 16 minutes
    smtp.hangs_up_after_data = False
    small_office.tell(name="finance/board", then_s=5)
    assert smtp.subjects(OWNER)[4:] == ["finance/board failed"]


def test_a_line_that_begins_with_a_dot_arrives_whole(small_office, smtp):
    small_office.tell(name=".hidden/orders")
    assert "\n.hidden/orders (run" in smtp.mails[0].text


def test_a_try_that_failed_while_the_clock_was_ahead_is_made_again_soon(small_office, smtp):
    smtp.replies[ADMIN] = "451 Not now"
    small_office.tell(Cause.BACKUP_FAILED, None, then_s=6)
    small_office.now += 365 * DAY
    small_office.wait(4)
    small_office.now -= 365 * DAY
    smtp.replies.clear()
    small_office.wait(MINUTE)
    assert "The scheduled backup failed" in smtp.subjects(ADMIN)
