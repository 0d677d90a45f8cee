import json

import pytest

from slotwise.config.errors import ConfigError
from slotwise.config.file.export import export
from slotwise.config.file.reader import read_file
from slotwise.config.keys import Key
from slotwise.config.merging.plan import plan
from slotwise.config.planning import plan_edit
from slotwise.config.sites import sites_concerned, without_site

TABLEAU = {
    "type": "tableau",
    "url": "https://tableau.example.com",
    "token": {"name": "slotwise", "secret_env": "TOKEN"},
    "slots": 4,
}
LOAD = {"tasks": {"load": {"environment": "etl", "command": "true"}}}
REFRESH = {"tasks": {"orders": {"environment": "prod", "datasource": "Orders"}}}


def file(sites, **mappings):
    environments = {"prod": TABLEAU | {"sites": mappings}, "etl": {"type": "local", "slots": 1}}
    return read_file(json.dumps({"environments": environments, "sites": sites}).encode())


def stored(*sites, **mappings):
    return file({site: {} for site in sites}, **mappings).documents


def planned(current, new, prune=False):
    return [it.key.name for it in plan(current, new, prune=prune) if it.key.section == "site"]


@pytest.mark.parametrize(
    "name", ["Zürich Ost", "zurich ost", "zürichost", "zürich  ost", "ZURICHOST"]
)
def test_a_new_site_may_not_differ_only_by_case_spacing_or_accents(name):
    with pytest.raises(ConfigError, match='differs from the site "zürich ost"'):
        plan_edit(stored("zürich ost"), {Key("site", name): {}})


@pytest.mark.parametrize(("old", "new"), [("eu-1", "eu1"), ("かき", "がき"), ("कल", "कुल")])
def test_other_differences_make_another_site(old, new):
    assert len(plan_edit(stored(old), {Key("site", new): {}})) == 1


def test_a_file_may_not_bring_both_spellings():
    with pytest.raises(ConfigError, match='differs from the site "Finance"') as error:
        planned({}, read_file(b"sites:\n  finance: {}\n  Finance: {}\n"))
    assert [(it.line, it.field) for it in error.value.problems] == [(2, "sites.finance")]


def test_a_file_that_prunes_may_change_a_sites_spelling():
    assert planned(stored("Finance"), file({"finance": {}}), prune=True) == ["Finance", "finance"]


def test_stored_twins_apply_their_export_and_take_edits():
    twins = stored("finance", "Finance")
    assert planned(twins, read_file(export(twins).encode()), prune=True) == []
    notify = {"notify": ["a@example.com"]}
    assert planned(twins, file({"finance": LOAD, "Finance": notify, "hr": {}})) == ["Finance", "hr"]


@pytest.mark.parametrize(("url", "name"), [("FinanceEU", "financeeu"), ("", "default")])
@pytest.mark.parametrize("body", [{}, REFRESH])
def test_a_new_site_may_not_reach_a_mapped_sites_tableau_site_by_accident(url, name, body):
    mapping = {"finance": {"content_url": url}}
    current = stored("finance", **mapping)
    with pytest.raises(ConfigError, match='same Tableau site as the site "finance"'):
        planned(current, file({name: body}, **mapping))
    on_purpose = {name: {"content_url": url}}
    assert planned(current, file({name: body}, **mapping, **on_purpose)) == [name]
    assert planned(current, file({name: LOAD}, **mapping)) == [name]  # its work runs elsewhere


def test_taking_a_site_out_of_an_environment_concerns_that_site_alone():
    limits = {"default": {"daily_hours": 4}}
    after = TABLEAU | {"limits": limits, "sites": {"hr": {"content_url": "People"}}}
    before = after | {
        "limits": limits | {"sites": {"fin": {"daily_hours": 9}}},
        "sites": after["sites"] | {"fin": {"content_url": "Money"}},
    }
    assert without_site(before, "fin") == after
    assert sites_concerned(Key("environment", "prod"), before, after) == {"fin"}
