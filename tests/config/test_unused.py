"""The key `unused`, on an environment, a site, a task and a chain."""

import jsonschema
import pytest
import yaml

from slotwise.config.file.export import export
from slotwise.config.file.json_schema import json_schema
from slotwise.config.keys import Key
from slotwise.config.resolve import resolve
from slotwise.core.model.clock import DAY, NEVER, WEEK
from slotwise.core.model.setup import UnusedRule
from tests.config.files import applied, refused
from tests.config.merging.stored import Stored

FILE = """\
environments:
  prod:
    type: tableau
    url: https://tableau.example.com
    token: {name: slotwise, secret_env: TABLEAU_TOKEN}
    slots: 8
    unused: {after: 32d, every: 7d}
sites:
  fin:
    unused: {after: 60 days, every: Never}
    tasks:
      orders: {environment: prod, datasource: A/Orders, unused: false}
    chains:
      morning: {steps: [orders], unused: false}
"""
FIN, OWN, USUAL = Key("site", "fin"), UnusedRule(60 * DAY, NEVER), UnusedRule(32 * DAY, WEEK)


@pytest.fixture
def stored():
    stored = Stored()
    stored.apply(FILE)
    return stored


def site(keys):
    return f"sites: {{fin: {{{keys}}}}}"


def rule_of(documents):
    setup = resolve(documents)
    return setup.unused_rule(setup.tasks["fin/orders"])


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ("notify: []", OWN),
        ("unused: null", OWN),
        ("unused: false", None),
        ("unused: off", None),
        ("unused: true", USUAL),
        ("unused: {after: 7d, every: 36h}", UnusedRule(WEEK, 1.5 * DAY)),
    ],
)
def test_a_file_replaces_or_keeps_a_sites_rule_and_an_export_says_the_same(stored, keys, rule):
    stored.apply(site(keys))
    assert (rule_of(stored.current), stored.differences()) == (rule, [])
    text = export(stored.current)
    jsonschema.validate(yaml.safe_load(text), json_schema())
    assert applied(text) == stored.current
    setup = resolve(stored.current)
    assert not (
        setup.tasks["fin/orders"].may_be_slowed or setup.chains["fin/morning"].may_be_slowed
    )


def test_a_rule_that_was_turned_off_elsewhere_stays_off_or_is_a_conflict(stored):
    stored.change(FIN, unused=False)
    stored.apply(FILE)
    assert rule_of(stored.current) is None
    assert len(stored.conflicts(FILE.replace("60 days", "90d"))) == 1


def test_each_side_may_change_one_half_of_a_rule(stored):
    stored.change(FIN, unused={"after": "60d", "every": "7d"})
    stored.apply(FILE.replace("60 days", "90d"))
    assert rule_of(stored.current) == UnusedRule(90 * DAY, WEEK)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (site("unused: 32d"), "sites.fin.unused: expected both `after` and `every`, or false. `"),
        (site("unused: {after: 32d}"), "unused.every: this key is missing"),
        (site("unused: {after: 32, every: 7d}"), "unused.after: "),
        (site("unused: {after: 1d, every: 7d}"), "from 7d to 3650d"),
        (site("unused: {after: 32d, every: weekly}"), "such as 7d, or never"),
        (FILE.replace("{after: 32d, every: 7d}", "true"), "the rule needs `after` and `every`"),
        (FILE.replace("Orders, unused: false", "Orders, unused: {after: 9d}"), "on its site"),
        (FILE.replace("], unused: false", "], unused: never"), "`unused: false` keeps it running"),
        ("environments: {etl: {type: local, slots: 1, unused: false}}", "Only Tableau's extract"),
        ("unused: {after: 32d, every: 7d}", "on a Tableau environment or on a site"),
    ],
)
def test_a_likely_mistake_is_explained(text, message):
    assert message in refused(text)
