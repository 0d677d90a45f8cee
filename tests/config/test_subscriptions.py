import pytest
import yaml

from slotwise.config.errors import ConfigError
from slotwise.config.file.reader import read_file
from slotwise.config.merging.plan import plan
from slotwise.config.work import Subscription
from tests.support.rig import setup_file, tableau
from tests.support.subscriptions import subscription

SECRET = {"secret_env": "S"}
APP = {"connected_app": {"client_id": "c", "secret_id": "s", "user": "svc", **SECRET}}
PASSWORD = {"password": {"user": "svc", **SECRET}}
CLOUD = "https://eu.online.tableau.com"


def planned(environment, current=None, **keys):
    tasks = {"finance/board": {"environment": "prod", **subscription(**keys)}}
    file = setup_file({} if current else tasks, prod=tableau(**environment))
    changes = plan(current or {}, read_file(yaml.safe_dump(file).encode()), prune=False)
    return {change.key: change.after for change in changes}


@pytest.mark.parametrize(
    ("environment", "keys"),
    [
        ({"token": None, **APP}, {}),
        ({"token": None, **PASSWORD}, {}),
        ({"render_with": {"token": {"name": "second", **SECRET}}}, {}),
        ({"sites": {"finance": {"render_with": APP}}, "url": CLOUD}, {}),
        ({"render_with": PASSWORD, "url": CLOUD}, {"render_as": "service_account"}),
    ],
)
def test_credentials_that_can_render_are_accepted(environment, keys):
    assert "finance/board" in {key.name for key in planned(environment, **keys)}


@pytest.mark.parametrize(
    ("environment", "keys", "message"),
    [
        ({}, {}, "`render_with`"),
        ({}, {"render_as": "service_account"}, "`render_with`"),
        ({"sites": {"sales": {"render_with": APP}}}, {}, "`render_with`"),
        ({"render_with": PASSWORD, "url": CLOUD}, {}, "only a connected app"),
        ({"render_with": {"token": {"name": "slotwise", **SECRET}}}, {}, "would end the session"),
    ],
)
def test_credentials_that_cannot_render_are_refused_with_a_hint(environment, keys, message):
    with pytest.raises(ConfigError, match=message):
        planned(environment, **keys)


def test_credentials_cannot_be_taken_from_under_a_subscription():
    with pytest.raises(ConfigError, match="`render_with`"):
        planned({}, current=planned({"render_with": APP}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"to": []}, "between 1 and 1,000"),
        ({"to": ["ann, bob"]}, "several people"),
        ({"view": "Overview"}, "named with its workbook"),
        ({"workbook": "Board", "view": "Board/Overview"}, "exactly one"),
        ({"format": "png"}, "unknown format"),
        ({"filters": {"Region": []}}, "no value"),
        ({"filters": {"Path": ["C:\\", "D"]}}, "backslash"),
        ({"filters": {"Region": "x" * 2000}}, "at most 2,000"),
        ({"subject": "two\nlines"}, "line break"),
    ],
)
def test_an_unclear_subscription_is_refused(keys, message):
    with pytest.raises(ConfigError, match=message):
        planned({"render_with": APP}, **keys)


def test_a_comma_in_a_filter_is_text_and_a_recipient_counts_once():
    given = {"view": "A/B", "to": ["ann", "ann"], "filters": {"City": "Bonn, Köln"}}
    body = Subscription.model_validate(given).body()
    assert body == {"view": "A/B", "to": ["ann"], "filters": {"City": ["Bonn, Köln"]}}
