"""The message sender works only while its node leads, and is woken by commits."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from slotwise.background.message_sender import MessageSender
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.messages import batching, pacing
from tests.messages.rig import OWNER, SenderRig
from tests.support.waiting import eventually

ON_SQLITE = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def rig(database, smtp):
    return SenderRig(database, smtp)


@ON_SQLITE
def test_a_node_that_does_not_lead_leaves_the_outbox_alone(rig, smtp):
    rig.sender = MessageSender(rig.database, lambda: False)
    rig.add_notice(then_s=HOUR)
    assert (smtp.mails, rig.rows()) == ([], 1)


@ON_SQLITE
def test_a_leader_that_steps_down_sends_no_more(rig, smtp):
    rig.sender = MessageSender(rig.database, lambda: not smtp.mails)
    rig.add([rig.notice(), rig.notice(owner=None)])
    rig.wait(HOUR)
    assert len(smtp.mails) == 1
    rig.restart()
    rig.wait(0)
    assert len(smtp.mails) == 2


def test_two_senders_at_a_change_of_leader_make_one_message_of_each_notice(rig, smtp, monkeypatch):
    monkeypatch.setattr(batching, "NOTICES_PER_BATCH", 50)
    owners = [f"owner{n}@example.com" for n in range(10)]
    rig.add([rig.notice(name=f"finance/t{n}", owner=owners[n % 10]) for n in range(150)])
    together = threading.Barrier(2)

    def work(sender):
        for now in (rig.now, rig.now + MINUTE):
            together.wait(30)
            sender.step(now)

    with ThreadPoolExecutor(2) as executor:
        list(executor.map(work, [rig.sender, MessageSender(rig.database, lambda: True)]))
    for owner in owners:
        assert len({mail["Message-ID"] for mail in smtp.to(owner)}) == 1
        assert set(smtp.subjects(owner)) == {"15 runs failed"}


def test_on_its_own_thread_it_is_woken_by_the_commit(rig, smtp, monkeypatch):
    monkeypatch.setattr(pacing, "QUIET_S", 0.05)
    monkeypatch.setattr("slotwise.background.message_sender.POLL_EVERY_S", HOUR)
    rig.sender.start()
    try:
        for sent, name in enumerate(["finance/orders", "finance/board"], 1):
            rig.add([rig.notice(name=name)])
            eventually(lambda sent=sent: len(smtp.mails) == sent and rig.rows() == 0)
    finally:
        rig.sender.stop()
    assert smtp.subjects(OWNER) == ["finance/orders failed", "finance/board failed"]


def test_apprise_is_not_loaded_until_a_channel_is_used():
    check = "import sys, slotwise.background.message_sender; sys.exit('apprise' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
