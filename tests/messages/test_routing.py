import pytest

from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.notices import Cause
from tests.messages.rig import ADMIN, MANAGER, OWNER

UNKNOWN = "550 5.1.1 No such user"


@pytest.mark.parametrize(
    ("notice", "recipient"),
    [
        ({}, OWNER),
        ({"owner": None}, MANAGER),
        ({"owner": "jsmith"}, MANAGER),
        ({"owner": None, "name": "sales/orders"}, ADMIN),
        ({"cause": Cause.HOURS_LOW}, MANAGER),
        ({"cause": Cause.HOURS_USED, "site": "sales"}, ADMIN),
        ({"cause": Cause.ENVIRONMENT_DOWN}, ADMIN),
    ],
)
def test_a_notice_goes_to_the_first_level_with_an_address(sqlite_rig, smtp, notice, recipient):
    sqlite_rig.add_notice(**notice)
    assert [mail.recipients for mail in smtp.mails] == [[recipient]]


def test_a_refused_owners_notices_go_each_to_its_own_site_and_no_further(rig, smtp):
    smtp.replies[OWNER] = UNKNOWN
    rig.add([rig.notice(name="finance/orders"), rig.notice(name="sales/leads")])
    rig.wait(60)
    assert smtp.subjects(MANAGER) == ["finance/orders failed"]
    assert smtp.subjects(ADMIN) == ["sales/leads failed"]
    assert "sales" not in smtp.to(MANAGER)[0].text
    assert f"could not be delivered to {OWNER}" in smtp.to(MANAGER)[0].text
    assert rig.rows() == 0


def test_two_refused_site_addresses_make_one_mail_to_the_admins(rig, smtp):
    rig.set_up(notify=["a@example.com", "b@example.com"])
    smtp.replies = {"a@example.com": UNKNOWN, "b@example.com": UNKNOWN}
    rig.add_notice(owner=None, then_s=DAY)
    assert smtp.subjects(ADMIN) == ["finance/orders failed"]


def test_what_every_address_refuses_is_logged(sqlite_rig, smtp, caplog):
    smtp.replies = dict.fromkeys([OWNER, MANAGER, ADMIN], UNKNOWN)
    sqlite_rig.add_notice()
    assert "Nobody can be told of this: finance/orders failed" in caplog.text
    assert sqlite_rig.rows() == 0


def test_without_mail_messages_are_logged_and_flood_nobody_later(sqlite_rig, smtp, caplog):
    sqlite_rig.set_up(mail=None)
    sqlite_rig.add_notice()
    sqlite_rig.set_up(mail=None, admins=[])
    sqlite_rig.wait(90 * DAY)
    assert caplog.text.count("No mail is set up") == 1
    assert caplog.text.count("It exited with 3.") == 1
    sqlite_rig.set_up()
    sqlite_rig.wait(HOUR)
    assert smtp.mails == []


def test_without_mail_an_owners_notice_reaches_the_sites_channel(sqlite_rig, webhook):
    sqlite_rig.set_up(mail=None, channels=webhook.channels, notify=["ops"])
    sqlite_rig.add_notice()
    [post] = webhook.posts
    assert post["title"] == "Slotwise: Failed"
    assert "finance/orders" in post["message"]


def test_an_owner_named_like_a_channel_does_not_post_there(sqlite_rig, smtp, webhook):
    sqlite_rig.set_up(channels=webhook.channels)
    sqlite_rig.add_notice(owner="ops")
    assert (webhook.posts, len(smtp.to(MANAGER))) == ([], 1)
