"""What Apprise sends to each kind of service. Its requests are caught before they leave."""

import html
import json
import re

import pytest
import requests

from slotwise.config.fields.secrets import SecretRef
from slotwise.messages import chat
from slotwise.messages.message import Message, MessageEntry, NextStep

LINK = "https://slot-wise.example.com/runs?site=north_east&status=failed"
COMMAND = "slotwise resume north_east/daily-load"
HOSTILE = (
    "` *bold* _it_ ~out~ <!channel> <users/all> <at>Ann</at> @everyone [x](https://example.com) "
    "www.example.com {{DATE(2027-01-01T00:00:00Z)}} C:\\"
)

# The URL, and how to get from the request to the text that the service reads.
SERVICES = {
    "teams": (
        "workflows://example.com:443/flow/signature",
        lambda sent: sent["attachments"][0]["content"]["body"][-1]["text"],
    ),
    "google chat": ("gchat://space/key/token", lambda sent: sent["text"]),
    "slack": ("slack://T1/B2/token", lambda sent: html.unescape(sent["attachments"][0]["text"])),
    "discord": (f"discord://{'1' * 24}/{'t' * 64}", lambda sent: sent["content"]),
    "telegram": ("tgram://123456789:token/123", lambda sent: html.unescape(sent["text"])),
    "mattermost": ("mmost://example.com/token", lambda sent: sent["text"]),
    "rocket.chat": ("rocket://hook/token@example.com", lambda sent: sent["text"]),
    "webex": (f"wxteams://{'t' * 80}", lambda sent: sent["markdown"]),
    "json": ("json://example.com/hook", lambda sent: sent["message"]),
}
EACH_SERVICE = pytest.mark.parametrize("service", SERVICES)


@pytest.fixture
def post(monkeypatch):
    """Gives the text of each request that posting a message makes."""
    sent = []

    def answer(_adapter, request, **_options):
        sent.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 200, b"ok"
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", answer)

    def post(service, detail="It exited with 3.", entries=1, link=LINK):
        url, text_of = SERVICES[service]
        monkeypatch.setenv("OPS_HOOK", url)
        listed = (MessageEntry("north_east/daily-load", "run 1", (detail,)),) * entries
        steps = (NextStep("Resume it", COMMAND),)
        message = Message(0.0, "", "Failed", "It failed (again).", listed, 0, steps, link)
        chat.post("ops", SecretRef(secret_env="OPS_HOOK"), message)
        return [text_of(request) for request in sent]

    return post


@EACH_SERVICE
def test_commands_and_links_arrive_as_they_are(post, service):
    [text] = post(service)
    assert "\\" not in text
    for whole in ("It failed (again).", f"`{COMMAND}`", LINK):
        assert whole in text


@EACH_SERVICE
def test_users_text_mentions_nobody_links_nowhere_and_stays_in_its_span(post, service):
    [text] = post(service, HOSTILE, link=None)
    for markup in ("<!channel", "<users", "<at", "@everyone", "](", "://", "www.", "\\`"):
        assert markup not in text
    assert "bold" in text
    assert not re.search("bold|Ann|example", re.sub("`[^`\n]*`", "", text))


@pytest.mark.parametrize("service", ["discord", "webex"])
def test_a_post_is_never_split_inside_a_span(post, service):
    texts = post(service, "a long error, " * 14, entries=5, link=f"{LINK}{'x' * 700}")
    assert len(texts) > 1
    assert {text.count("`") % 2 for text in texts} == {0}


def test_a_teams_card_needs_no_code_span_to_keep_users_text_plain(post):
    [text] = post("teams", HOSTILE)
    assert not re.search(r"[*~]|\b_|_\b|\{\{", text)
    assert text.endswith(f"`\n\n[Open in Slotwise]({LINK})")


def test_a_sites_name_in_a_link_is_not_taken_for_emphasis(post):
    [text] = post("google chat", link="https://example.com/runs?site=_a_b_+~c~")
    assert text.endswith("?site=%5Fa_b%5F+%7Ec%7E")
