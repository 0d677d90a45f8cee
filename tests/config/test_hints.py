"""Whoever follows a hint gets what they meant."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from slotwise.config.errors import ConfigError, suggestion
from slotwise.config.file.reader import read_file


def refused(text):
    with pytest.raises(ConfigError) as error:
        read_file(text.encode())
    return str(error.value)


def hinted(message):
    return re.findall(r'"([^"]+)"', message.partition("Did you mean")[2])


def task(keys):
    return f"sites: {{s: {{tasks: {{t: {{environment: e, {keys}}}}}}}}}"


@pytest.mark.parametrize(
    ("typed", "hours"),
    [
        ("GMT+2", 2),
        ("GMT-5", -5),
        ("utc + 10", 10),
        ("UTC−03:00", -3),
        ("+0100", 1),
        ("UTC+5:30", 5.5),
        ("UTC+0", 0),
    ],
)
def test_the_hint_for_an_offset_keeps_that_offset_all_year(typed, hours):
    [zone] = hinted(refused(f"timezone: {typed}"))
    for month in (1, 7):
        moment = datetime(2027, month, 1, tzinfo=UTC).astimezone(ZoneInfo(zone))
        assert moment.utcoffset() == timedelta(hours=hours)


@pytest.mark.parametrize(
    "typed",
    [
        *("Asia/Beijing", "Asia/Mumbai", "America/Seattle", "Europe/Cordoba", "America/London"),
        *("AEST", "EEST", "Etc/UTC+2", "Etc/GMT+13", "GMT+15", "GMT+2:10"),
    ],
)
def test_a_zone_is_not_hinted_for_looking_like_another(typed):
    message = refused(f"timezone: {typed}")
    assert not hinted(message)
    assert "IANA name" in message


@pytest.mark.parametrize(
    ("typed", "zone"),
    [
        ("America/NewYork", "America/New_York"),
        ("Euorpe/Paris", "Europe/Paris"),
        ("America/Salta", "America/Argentina/Salta"),
        ("Tokyo", "Asia/Tokyo"),
    ],
)
def test_a_mistyped_zone_is_hinted(typed, zone):
    assert hinted(refused(f"timezone: {typed}")) == [zone]


@pytest.mark.parametrize(
    "text",
    [
        "schedules: {s: {biweekly: '05:00', days: mon}}",
        "schedules: {s: {daily: '05:00', weekdays: mon}}",
        "schedules: {s: {daily: '05:00', days: month}}",
        "environments: {e: {type: tableau, no_proxy: localhost}}",
        "environments: {e: {type: tableau, allow_https: true}}",
        "environments: {e: {type: local, slots: 1, policy: lifo}}",
        "environments: {e: {type: local, slots: 1, min_wait: 1h}}",
        "notifications: {mail: {host: h, from: a@example.com, security: mtls}}",
        "sites: {s: {chains: {c: {steps: [{task: t, continue_on_failure: true}]}}}}",
        task("datasource: A/B, mode: non-incremental"),
        task("command: x, max_retries_per_day: 3"),
    ],
)
def test_a_word_that_means_something_else_gets_the_choices_and_no_hint(text):
    message = refused(text)
    assert not hinted(message)
    assert "Use " in message


@pytest.mark.parametrize(
    ("typed", "known", "is_hinted"),
    [
        ("preprod", "prod", False),
        ("prod-2", "prod-1", False),
        ("nightly-0300", "nightly-0500", False),
        ("finance-us", "finance-eu", False),
        ("orders-test", "orders", False),
        ("retryDelay", "retry_delay", True),
        ("nighlty-0500", "nightly-0500", True),
        ("Etat major", "État-major", True),
    ],
)
def test_a_name_is_hinted_only_for_a_typo(typed, known, is_hinted):
    assert hinted(suggestion(typed, [known])) == ([known] if is_hinted else [])
