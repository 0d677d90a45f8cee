"""What the message sender does when a mail server rejects a mail or does not answer."""

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from tests.messages.rig import ADMIN, MANAGER, OWNER
from tests.support.smtp import EVERYONE, HANG_UP, OVER_QUOTA, SENDER_REJECTED
from tests.support.waiting import eventually

ZOE = "zoe@example.com"


@pytest.fixture
def short_confirmation_wait(monkeypatch):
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
def test_mail_that_is_refused_for_everyone_is_kept_and_sent_in_order(sqlite_rig, smtp, step, reply):
    getattr(smtp, step)[EVERYONE] = reply
    sqlite_rig.add_notice(then_s=12)
    sqlite_rig.add_notice(Cause.RECOVERED, then_s=3 * MINUTE)
    for _ in range(3):
        sqlite_rig.now += 7 * DAY
        sqlite_rig.wait(0)
    getattr(smtp, step).clear()
    sqlite_rig.wait(6 * MINUTE)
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
    sqlite_rig, smtp, step, reply
):
    getattr(smtp, step)[OWNER] = reply
    sqlite_rig.add_notice()
    assert smtp.subjects(MANAGER) == ["finance/orders failed"]


def test_an_unclear_refusal_is_passed_on_after_an_hour_in_which_other_mail_went(sqlite_rig, smtp):
    smtp.data_replies[OWNER] = "554 5.7.1 Rejected by policy"
    sqlite_rig.add_notice(then_s=55 * MINUTE)
    assert smtp.to(MANAGER) == []
    sqlite_rig.wait(20 * MINUTE)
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
def test_a_failure_for_some_recipients_holds_up_no_other(sqlite_rig, smtp, step, reply):
    unlucky = [f"owner{n}@example.com" for n in range(7)]
    getattr(smtp, step).update(dict.fromkeys(unlucky, reply))
    sqlite_rig.add([sqlite_rig.notice(owner=owner) for owner in (*unlucky, ZOE)])
    sqlite_rig.wait(5)
    assert [mail.recipients for mail in smtp.mails] == [[ZOE]]
    sqlite_rig.wait(MINUTE)
    sqlite_rig.add_notice(name="finance/board", owner=ZOE, then_s=5)
    assert len(smtp.to(ZOE)) == 2
    getattr(smtp, step).clear()
    sqlite_rig.wait(5 * MINUTE)
    assert [len(smtp.to(owner)) for owner in unlucky] == [1] * 7


def test_kept_mail_follows_at_once_when_the_server_takes_another(sqlite_rig, smtp):
    smtp.data_replies[EVERYONE] = OVER_QUOTA
    sqlite_rig.add_notice(then_s=3 * MINUTE)
    smtp.data_replies.clear()
    sqlite_rig.add_notice(owner=ZOE, then_s=5)
    assert [mail.recipients for mail in smtp.mails] == [[ZOE], [OWNER], [ADMIN]]


def test_a_server_that_refuses_everyone_is_not_hammered(sqlite_rig, smtp):
    smtp.replies[EVERYONE] = "421 4.7.0 Too busy"
    sqlite_rig.add([sqlite_rig.notice(owner=f"owner{n}@example.com") for n in range(12)])
    sqlite_rig.wait(5 + MINUTE)
    assert smtp.connections == 12 + 12
    smtp.replies.clear()
    sqlite_rig.wait(MINUTE)
    assert len(smtp.mails) == 12


def test_a_mail_that_is_confirmed_late_is_sent_once_and_the_rest_go_on(
    sqlite_rig, smtp, short_confirmation_wait
):
    smtp.slow_for.add(OWNER)
    sqlite_rig.add([sqlite_rig.notice(), sqlite_rig.notice(owner=ZOE)])
    sqlite_rig.wait(MINUTE)
    assert [mail.recipients for mail in smtp.mails] == [[OWNER], [ZOE]]
    smtp.slow_for.clear()
    eventually(lambda: sqlite_rig.wait(0) or sqlite_rig.rows() == 0)
    sqlite_rig.wait(DAY)
    assert len(smtp.mails) == 2


def test_a_mail_that_is_never_confirmed_is_sent_again_after_ten_minutes(
    sqlite_rig, smtp, short_confirmation_wait, monkeypatch
):
    monkeypatch.setattr("slotwise.messages.delivery.POLL_CONFIRMATIONS_S", 30)
    smtp.slow_for.add(OWNER)
    sqlite_rig.add_notice(then_s=11 * MINUTE)
    assert len(smtp.mails) == 1
    sqlite_rig.wait(MINUTE)
    assert len(smtp.mails) == 2
    smtp.slow_for.clear()
    eventually(lambda: sqlite_rig.wait(0) or sqlite_rig.rows() == 0)


def test_few_connections_are_held_open_for_late_confirmations(
    sqlite_rig, smtp, short_confirmation_wait, monkeypatch
):
    monkeypatch.setattr("slotwise.messages.delivery.MAX_AWAITED", 2)
    owners = [f"owner{n}@example.com" for n in range(3)]
    smtp.slow_for.update(owners)
    sqlite_rig.add([sqlite_rig.notice(owner=owner) for owner in owners])
    sqlite_rig.wait(10)
    assert smtp.connections == 2
    smtp.slow_for.clear()
    eventually(lambda: sqlite_rig.wait(0) or sqlite_rig.rows() == 0)
    assert len(smtp.mails) == 3


def test_a_mail_that_may_have_arrived_is_repeated_seldom_and_holds_up_no_later_one(
    sqlite_rig, smtp
):
    smtp.hangs_up_after_data = True
    sqlite_rig.set_up(admins=[])
    sqlite_rig.add_notice(then_s=HOUR)
    assert len(smtp.mails) == 4  # at once, and after 1, 4 and 16 minutes
    smtp.hangs_up_after_data = False
    sqlite_rig.add_notice(name="finance/board", then_s=5)
    assert smtp.subjects(OWNER)[4:] == ["finance/board failed"]


def test_a_line_that_begins_with_a_dot_arrives_whole(sqlite_rig, smtp):
    sqlite_rig.add_notice(name=".hidden/orders")
    assert "\n.hidden/orders (run" in smtp.mails[0].text


def test_a_try_that_failed_while_the_clock_was_ahead_is_made_again_soon(sqlite_rig, smtp):
    smtp.replies[ADMIN] = "451 Not now"
    sqlite_rig.add_notice(Cause.BACKUP_FAILED, None, then_s=6)
    sqlite_rig.now += 365 * DAY
    sqlite_rig.wait(4)
    sqlite_rig.now -= 365 * DAY
    smtp.replies.clear()
    sqlite_rig.wait(MINUTE)
    assert "The scheduled backup failed" in smtp.subjects(ADMIN)
