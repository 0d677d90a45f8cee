"""A route that stays stuck is reported on the other routes, in a banner and in the metrics."""

import pytest

from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.notices import Cause
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.operations.alerts import current_alerts
from slotwise.services.operations.metrics import gauges
from tests.messages.rig import ADMIN, OWNER
from tests.support.smtp import EVERYONE, OVER_QUOTA

ROOT = Caller("root", is_admin=True)
ANN = Caller("ann", roles={"sales": Role.MEMBER})


def banners(rig, caller):
    return {it.name: it.cause for it in current_alerts(Backend(rig.database), caller).stuck}


def metrics(rig):
    return {gauge.name: gauge.values for gauge in gauges(Backend(rig.database), ROOT, "")}


def titles(webhook):
    return [post["title"].removeprefix("Slotwise: ") for post in webhook.posts]


def test_stuck_mail_is_reported_in_chat_once_whoever_leads_and_so_is_its_end(rig, smtp, webhook):
    rig.set_up(channels=webhook.channels, admins=[ADMIN, "ops"])
    smtp.go_down()
    rig.add_notice(then_s=2 * MINUTE)
    assert webhook.posts == []
    rig.wait(MINUTE)
    assert "Connection refused" in webhook.posts[0]["message"]
    assert "…" not in webhook.posts[0]["message"]
    rig.restart()
    rig.wait(20 * MINUTE)
    assert titles(webhook) == ["Messages are stuck"]
    rig.restart()
    smtp.come_back()
    rig.wait(MINUTE)
    assert titles(webhook) == ["Messages are stuck", "Messages flow again"]
    assert smtp.subjects(ADMIN) == ["Messages reach the mail server again"]
    assert "Connection refused" in smtp.to(ADMIN)[0].text
    assert banners(rig, ROOT) == {}


def test_a_stuck_channel_is_reported_by_mail_and_shown_to_admins_alone(sqlite_rig, smtp, webhook):
    sqlite_rig.set_up(channels=webhook.channels, notify=["ops"])
    webhook.status = 404
    sqlite_rig.add_notice(owner=None, then_s=3 * MINUTE)
    assert smtp.subjects(ADMIN) == ["Messages to the channel ops are stuck"]
    assert "HTTP 404" in smtp.mails[0].text
    assert "s3cr3t" not in smtp.mails[0].text + str(banners(sqlite_rig, ROOT))
    assert list(banners(sqlite_rig, ROOT)) == ["the channel ops"]
    assert banners(sqlite_rig, ANN) == {}
    assert metrics(sqlite_rig)["route_stuck"] == {("mail",): 0, ("channel:ops",): 1}


@pytest.mark.parametrize("reply", [OVER_QUOTA, "451 Not now", "554 No"])
def test_everyone_sees_that_all_mail_is_stuck_and_only_admins_why(sqlite_rig, smtp, reply):
    smtp.data_replies[EVERYONE] = reply
    sqlite_rig.add_notice(then_s=6 * MINUTE)
    assert reply in banners(sqlite_rig, ROOT)["the mail server"]
    assert banners(sqlite_rig, ANN) == {"the mail server": None}
    found = metrics(sqlite_rig)
    assert found["route_stuck"] == {("mail",): 1}
    assert found["messages_waiting"][()] >= 1


def test_one_full_mailbox_is_not_called_an_outage(sqlite_rig, smtp):
    smtp.replies[OWNER] = "452 4.2.2 Mailbox full"
    sqlite_rig.add_notice(then_s=HOUR)
    assert smtp.subjects(ADMIN) == [f"Messages to {OWNER} are stuck"]
    assert banners(sqlite_rig, ANN) == {}
    found = metrics(sqlite_rig)
    assert (found["route_stuck"], found["addresses_stuck"]) == ({("mail",): 0}, {(): 1})


def test_a_route_whose_messages_were_passed_on_is_no_longer_stuck(sqlite_rig, smtp, webhook):
    sqlite_rig.set_up(channels=webhook.channels, admins=[ADMIN, "ops"])
    webhook.status = 404
    sqlite_rig.add_notice(Cause.BACKUP_FAILED, None, then_s=3 * MINUTE)
    sqlite_rig.set_up()
    sqlite_rig.wait(DAY)
    assert banners(sqlite_rig, ROOT) == {}
    assert sqlite_rig.rows() == 0


def test_a_refusal_of_one_address_that_blames_the_sender_is_reported_to_the_admins(
    sqlite_rig, smtp
):
    smtp.replies[OWNER] = "550 5.7.1 The sender may not post to this list"
    sqlite_rig.add_notice(then_s=15 * MINUTE)
    assert smtp.subjects(ADMIN)[0] == f"Messages to {OWNER} are stuck"
    assert metrics(sqlite_rig)["route_stuck"] == {("mail",): 0}
