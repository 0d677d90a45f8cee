import json

import pytest

from slotwise.config.environments.registry import environment_spec
from slotwise.config.errors import ConfigError
from slotwise.config.file.reader import read_file
from slotwise.config.merging.plan import plan

TOKEN = {"name": "slotwise", "secret_env": "A"}
PROD = {"type": "tableau", "url": "https://tableau.example.com", "slots": 8, "token": TOKEN}
CLOUD = "https://dub01.online.tableau.com"


def planned(current, **environments):
    file = read_file(json.dumps({"environments": environments}).encode())
    return {change.key: change.after for change in plan(current, file, prune=False)}


@pytest.mark.parametrize(
    ("keys", "poll_s", "starts"),
    [
        ({}, 1, None),
        ({"url": CLOUD}, 15, 60),
        ({"cloud": True, "starts_per_hour": 200, "poll_every": "1s"}, 1, 200),
        ({"url": CLOUD, "cloud": False}, 1, None),
    ],
)
def test_cloud_has_gentler_defaults(keys, poll_s, starts):
    spec = environment_spec(environment_spec(PROD | keys).body())
    assert (spec.pace().poll_every_s, spec.start_limit) == (poll_s, starts)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"token": None}, "`password` or `connected_app`"),
        ({"password": {"user": "svc", "secret_env": "B"}}, "Keep one way"),
        ({"token": None, "password": "hunter2"}, "never written into the set-up"),
        ({"sites": {"hr": {"token": TOKEN | {"secret_env": "B"}}}}, "with another secret"),
        ({"url": "http://localhost", "proxy": "http://proxy.example.com"}, "unencrypted"),
        ({"proxy": "http://me:hunter2@proxy.example.com"}, "holds a user name or a password"),
    ],
)
def test_invalid_credentials_are_refused(keys, message):
    with pytest.raises(ConfigError, match=message) as refused:
        planned({}, prod=PROD | keys)
    assert "hunter2" not in str(refused.value)


def test_two_environments_may_not_share_a_token():
    current = planned({}, prod=PROD)
    other = PROD | {"url": "https://TABLEAU.example.com:443/", "token": TOKEN | {"name": "other"}}
    assert planned(current, night=other)
    assert planned(current, test=PROD | {"url": "https://test.example.com"})
    with pytest.raises(ConfigError, match="each would end the other's session"):
        planned(current, night=other | {"sites": {"hr": {"token": TOKEN}}})
