import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import BufferingHandler

from slotwise.background.message_sender import MessageSender
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from slotwise.messages import pacing
from tests.messages.office import ADMIN, MANAGER, OWNER
from tests.support.waiting import eventually


def warnings(caplog):
    ours = [record for record in caplog.records if record.name.startswith("slotwise")]
    return [record.getMessage() for record in ours if record.levelno >= logging.WARNING]


def test_a_mail_server_that_is_down_loses_nothing_and_is_logged_once(office, smtp, caplog):
    smtp.go_down()
    for _ in range(4):
        office.tell(then_s=HOUR)
    office.tell(Cause.RECOVERED)
    [warning] = warnings(caplog)
    assert "Connection refused" in warning
    smtp.come_back()
    office.wait(5 * MINUTE)
    assert smtp.subjects(OWNER) == [
        "finance/orders failed",
        "finance/orders failed 3 times",
        "finance/orders recovered",
    ]
    assert office.rows() == 0


def test_tries_at_a_failing_mail_server_grow_further_apart(small_office, smtp):
    smtp.replies[OWNER] = "421 Shutting down"
    small_office.set_up(admins=[])
    small_office.tell(then_s=HOUR)
    assert smtp.connections == 17  # after 5, 10, 20 ... seconds, then every five minutes


def test_a_mail_that_may_not_have_arrived_is_sent_again_with_the_same_id(small_office, smtp):
    smtp.hangs_up_after_data = True
    small_office.tell(then_s=5)
    smtp.hangs_up_after_data = False
    small_office.restart()
    small_office.wait(DAY)
    first, second = smtp.mails
    assert first["Message-ID"] == second["Message-ID"]
    assert first["Message-ID"].endswith("@example.com>")


def test_an_address_that_is_put_off_keeps_its_order_and_holds_up_no_other(small_office, smtp):
    smtp.replies[OWNER] = "452 Mailbox full"
    notice = small_office.notice
    small_office.add([notice(), notice(Cause.RECOVERED), notice(owner="zoe@example.com")])
    small_office.wait(MINUTE)
    assert [mail.recipients for mail in smtp.mails] == [["zoe@example.com"]]
    smtp.replies.clear()
    small_office.wait(5 * MINUTE)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/orders recovered"]


def test_an_address_that_is_put_off_for_a_week_is_passed_over(small_office, smtp):
    smtp.replies[OWNER] = "452 Mailbox full"
    small_office.tell()
    small_office.now += 7 * DAY
    small_office.wait(MINUTE)
    assert smtp.subjects(MANAGER) == ["finance/orders failed"]


def test_mended_settings_are_tried_at_once(small_office, smtp, mail_servers):
    smtp.go_down()
    small_office.tell(then_s=HOUR)
    other = mail_servers()
    small_office.set_up(mail=other.settings())
    small_office.wait(0)
    assert len(other.mails) == 1


def test_a_channel_that_is_down_loses_nothing_and_its_url_is_never_logged(
    small_office, smtp, webhook, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    server_log = BufferingHandler(10**6)  # caplog also hears loggers that pass nothing on
    monkeypatch.setattr(logging.root, "handlers", [*logging.root.handlers, server_log])
    small_office.set_up(channels=webhook.channels, admins=[ADMIN, "ops"])
    webhook.status = 503
    small_office.tell(Cause.ENVIRONMENT_DOWN, None, then_s=MINUTE)
    assert len(smtp.to(ADMIN)) == 1
    webhook.status = 200
    small_office.wait(5 * MINUTE)
    assert len(webhook.posts) == 1
    [warning] = warnings(caplog)
    assert "The channel ops answered with HTTP 503" in warning
    assert "s3cr3t" not in " ".join(map(server_log.format, server_log.buffer))


def test_mail_goes_out_while_a_channel_hangs(small_office, smtp, webhook):
    small_office.set_up(channels=webhook.channels, admins=[ADMIN, "ops"])
    webhook.answering.clear()
    with ThreadPoolExecutor(1) as pool:
        telling = pool.submit(small_office.tell, Cause.ENVIRONMENT_DOWN, None)
        eventually(lambda: smtp.mails)
        assert webhook.posts == []
        webhook.answering.set()
        telling.result()


def test_a_node_that_does_not_lead_leaves_the_outbox_alone(small_office, smtp):
    small_office.sender = MessageSender(small_office.database, lambda: False)
    small_office.tell(then_s=HOUR)
    assert (smtp.mails, small_office.rows()) == ([], 1)


def test_a_leader_that_steps_down_sends_no_more(small_office, smtp):
    small_office.sender = MessageSender(small_office.database, lambda: not smtp.mails)
    small_office.add([small_office.notice(), small_office.notice(owner=None)])
    small_office.wait(HOUR)
    assert len(smtp.mails) == 1
    small_office.restart()
    small_office.wait(0)
    assert len(smtp.mails) == 2


def test_two_couriers_at_a_handover_make_one_message_of_each_notice(office, smtp):
    owners = [f"owner{n}@example.com" for n in range(10)]
    office.add([office.notice(name=f"finance/t{n}", owner=owners[n % 10]) for n in range(1500)])
    together = threading.Barrier(2)

    def work(sender):
        for now in (office.now, office.now + MINUTE):
            together.wait(30)
            sender.step(now)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, [office.sender, MessageSender(office.database, lambda: True)]))
    for owner in owners:
        assert len({mail["Message-ID"] for mail in smtp.to(owner)}) == 1
        assert set(smtp.subjects(owner)) == {"150 runs failed"}


def test_on_its_own_thread_it_is_woken_by_the_commit(office, smtp, monkeypatch):
    monkeypatch.setattr(pacing, "QUIET_S", 0.05)
    monkeypatch.setattr("slotwise.background.message_sender.LOOK_EVERY_S", HOUR)
    office.sender.start()
    try:
        for sent, name in enumerate(["finance/orders", "finance/board"], 1):
            office.add([office.notice(name=name)])
            eventually(lambda sent=sent: len(smtp.mails) == sent and office.rows() == 0)
    finally:
        office.sender.stop()
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/board failed"]
