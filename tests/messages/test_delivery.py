"""Messages are kept, tried again and passed on while a route fails."""

import logging
from concurrent.futures import ThreadPoolExecutor
from logging.handlers import BufferingHandler

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from tests.messages.rig import ADMIN, MANAGER, OWNER
from tests.support.waiting import eventually


def warnings(caplog):
    ours = [record for record in caplog.records if record.name.startswith("slotwise")]
    return [record.getMessage() for record in ours if record.levelno >= logging.WARNING]


def test_a_mail_server_that_is_down_loses_nothing_and_is_logged_once(rig, smtp, caplog):
    smtp.go_down()
    for _ in range(4):
        rig.add_notice(then_s=HOUR)
    rig.add_notice(Cause.RECOVERED)
    [warning] = warnings(caplog)
    assert "Connection refused" in warning
    smtp.come_back()
    rig.wait(5 * MINUTE)
    assert smtp.subjects(OWNER) == [
        "finance/orders failed",
        "finance/orders failed 3 times",
        "finance/orders recovered",
    ]
    assert rig.rows() == 0


def test_tries_at_a_failing_mail_server_grow_further_apart(sqlite_rig, smtp):
    smtp.replies[OWNER] = "421 Shutting down"
    sqlite_rig.set_up(admins=[])
    sqlite_rig.add_notice(then_s=HOUR)
    assert smtp.connections == 17  # after 5, 10, 20 ... seconds, then every five minutes


def test_a_mail_that_may_not_have_arrived_is_sent_again_with_the_same_id(sqlite_rig, smtp):
    smtp.hangs_up_after_data = True
    sqlite_rig.add_notice(then_s=5)
    smtp.hangs_up_after_data = False
    sqlite_rig.restart()
    sqlite_rig.wait(DAY)
    first, second = smtp.mails
    assert first["Message-ID"] == second["Message-ID"]
    assert first["Message-ID"].endswith("@example.com>")


def test_an_address_that_is_put_off_keeps_its_order_and_holds_up_no_other(sqlite_rig, smtp):
    smtp.replies[OWNER] = "452 Mailbox full"
    notice = sqlite_rig.notice
    sqlite_rig.add([notice(), notice(Cause.RECOVERED), notice(owner="zoe@example.com")])
    sqlite_rig.wait(MINUTE)
    assert [mail.recipients for mail in smtp.mails] == [["zoe@example.com"]]
    smtp.replies.clear()
    sqlite_rig.wait(5 * MINUTE)
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/orders recovered"]


def test_an_address_that_is_put_off_for_a_week_is_passed_over(sqlite_rig, smtp):
    smtp.replies[OWNER] = "452 Mailbox full"
    sqlite_rig.add_notice()
    sqlite_rig.now += 7 * DAY
    sqlite_rig.wait(MINUTE)
    assert smtp.subjects(MANAGER) == ["finance/orders failed"]


def test_changed_settings_are_tried_at_once(sqlite_rig, smtp, mail_servers):
    smtp.go_down()
    sqlite_rig.add_notice(then_s=HOUR)
    other = mail_servers()
    sqlite_rig.set_up(mail=other.settings())
    sqlite_rig.wait(0)
    assert len(other.mails) == 1


def test_a_channel_that_is_down_loses_nothing_and_its_url_is_never_logged(
    sqlite_rig, smtp, webhook, caplog, monkeypatch
):
    caplog.set_level(logging.DEBUG)
    server_log = BufferingHandler(10**6)  # caplog also hears loggers that pass nothing on
    monkeypatch.setattr(logging.root, "handlers", [*logging.root.handlers, server_log])
    sqlite_rig.set_up(channels=webhook.channels, admins=[ADMIN, "ops"])
    webhook.status = 503
    sqlite_rig.add_notice(Cause.ENVIRONMENT_DOWN, None, then_s=MINUTE)
    assert len(smtp.to(ADMIN)) == 1
    webhook.status = 200
    sqlite_rig.wait(5 * MINUTE)
    assert len(webhook.posts) == 1
    [warning] = warnings(caplog)
    assert "The channel ops answered with HTTP 503" in warning
    assert "s3cr3t" not in " ".join(map(server_log.format, server_log.buffer))


def test_mail_goes_out_while_a_channel_hangs(sqlite_rig, smtp, webhook):
    sqlite_rig.set_up(channels=webhook.channels, admins=[ADMIN, "ops"])
    webhook.answering.clear()
    with ThreadPoolExecutor(1) as executor:
        adding = executor.submit(sqlite_rig.add_notice, Cause.ENVIRONMENT_DOWN, None)
        eventually(lambda: smtp.mails)
        assert webhook.posts == []
        webhook.answering.set()
        adding.result()
