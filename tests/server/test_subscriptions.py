import json
import signal

import pytest

from slotwise.config import work
from slotwise.standin import Fault, StandIn
from tests.support.server import in_process
from tests.support.subscriptions import (
    READERS,
    SubscriptionSite,
    exports_in,
    own_exports,
    received_exports,
    subscription,
)
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def newsroom(tmp_path):
    with StandIn() as tableau:
        yield SubscriptionSite(tableau, tmp_path)


def setup(newsroom, smtp, **options):
    tasks = {
        "orders": {"environment": "prod", "datasource": "Finance/Orders"},
        "board": {"environment": "prod", **subscription(), **options},
    }
    site = {"tasks": tasks, "chains": {"morning": {"steps": ["orders", "board"]}}}
    notifications = {"mail": smtp.settings()}
    environments = {"prod": newsroom.environment()}
    return json.dumps(
        {"environments": environments, "notifications": notifications, "sites": {"finance": site}}
    )


def run(server, name):
    [started] = server.post("/runs", names=[name])
    server.result(started)
    return server.get(f"/runs/{started['id']}")


def test_a_chain_mails_each_reader_the_data_that_it_has_just_refreshed(
    newsroom, smtp, tmp_path, database_url, monkeypatch
):
    newsroom.tableau.view_catalog.minute_s = 2.0
    monkeypatch.setattr(work, "VIEW_CACHE_S", work.VIEW_CACHE_S / 30)
    with in_process(tmp_path / "home", database_url) as server:
        server.apply(setup(newsroom, smtp))
        assert run(server, "finance/board")["status"] == "succeeded"  # which fills the cache
        assert run(server, "finance/morning")["status"] == "succeeded"
        eventually(lambda: len(smtp.mails) == 6)
    for name in READERS:
        shown = [exports_in(mail)[0] for mail in smtp.to(f"{name}@example.com")]
        assert [(it.user, it.refreshes) for it in shown] == [(name, 0), (name, 1)]


def test_a_retry_mails_only_whoever_got_nothing(newsroom, smtp, tmp_path):
    newsroom.view.denied.add(newsroom.users["bob"])
    with in_process(tmp_path / "home") as server:
        server.apply(setup(newsroom, smtp, retries=1, retry_delay="0s"))
        failed = run(server, "finance/board")
        assert (failed["status"], len(failed["attempts"])) == ("failed", 2)
        assert "bob: not sent" in json.dumps(server.get(f"/runs/{failed['id']}/logs"))
        newsroom.view.denied.clear()
        again = server.post(f"/runs/{failed['id']}/retry")
        server.result(again)
        assert server.get(f"/runs/{again['id']}")["status"] == "succeeded"
        eventually(lambda: smtp.to("bob@example.com"))
    assert received_exports(smtp) == own_exports(*READERS)


def test_a_timeout_ends_a_run_whose_image_never_comes(newsroom, smtp, tmp_path):
    newsroom.tableau.inject(Fault("view_image", delay_s=60))
    with in_process(tmp_path / "home") as server:
        server.apply(setup(newsroom, smtp, timeout="1s"))
        ended = run(server, "finance/board")
    assert (ended["status"], ended["reason"]) == ("failed", "timeout")


def test_after_a_kill_it_goes_on_with_the_remaining_recipients(newsroom, smtp, new_server):
    tableau, server = newsroom.tableau, new_server().start()
    smtp.go_down()  # so that the kill interrupts no mail, which is a case for the sender's tests
    tableau.inject(Fault("view_image"))
    tableau.inject(Fault("view_image", delay_s=60))
    server.apply(setup(newsroom, smtp))
    [started] = server.post("/runs", names=["finance/board"])
    eventually(lambda: tableau.counts["view_image"] == 2)
    eventually(lambda: server.get(f"/runs/{started['id']}")["status"] == "running")
    server.stop(signal.SIGKILL)
    smtp.come_back()
    server.start().result(started)
    assert server.get(f"/runs/{started['id']}")["status"] == "succeeded"
    eventually(lambda: smtp.to("cy@example.com") and smtp.to("bob@example.com"))
    assert received_exports(smtp) == own_exports(*READERS)
