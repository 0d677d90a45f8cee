import json

import pytest

from slotwise.messages import backoff, pacing
from tests.server.test_operations import scrape
from tests.support.server import LOCAL, command_task, in_process
from tests.support.smtp import EVERYONE
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_standby_shows_that_mail_is_stuck_until_it_flows(tmp_path, postgres, smtp, monkeypatch):
    monkeypatch.setattr(pacing, "QUIET_S", 0.05)
    monkeypatch.setattr(backoff, "FIRST_RETRY_S", 0.1)
    monkeypatch.setattr(backoff, "LONGEST_RETRY_S", 0.1)
    monkeypatch.setattr(backoff, "STUCK_AFTER_S", 0.1)
    smtp.replies[EVERYONE] = "553 5.7.1 Sender address rejected: <b>not yours</b>"
    site = {"tasks": {"load": command_task("false", owner="dana@example.com")}}
    setup = {
        "environments": LOCAL,
        "notifications": {"mail": smtp.settings()},
        "sites": {"fin": site},
    }
    url = postgres.new_database()
    with (
        in_process(tmp_path / "a", url, "a") as leader,
        in_process(tmp_path / "b", url, "b") as standby,
    ):
        leader.apply(json.dumps(setup))
        assert scrape(standby)["route_stuck mail"] == 0
        leader.post("/runs", names=["fin/load"])
        eventually(lambda: scrape(standby)["route_stuck mail"])
        admin, viewer = standby.as_user("root", admin=True), standby.as_user("vic", fin="viewer")
        for_admin, for_viewer = admin.get("/runs").text, viewer.get("/runs").text
        for page in (for_admin, for_viewer):
            assert "Messages to the mail server are stuck" in page
        assert "&lt;b&gt;not yours" in for_admin
        assert "not yours" not in for_viewer
        smtp.replies.clear()
        eventually(lambda: "are stuck" not in admin.get("/banners").text)
    assert smtp.subjects("dana@example.com") == ["fin/load failed"]
