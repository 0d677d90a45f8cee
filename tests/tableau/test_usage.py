import json
from contextlib import closing
from functools import partial

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.clock import DAY
from slotwise.standin import Fault
from slotwise.tableau import doctor, usage
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import BadReply, Rejected
from slotwise.tableau.lineage import Item
from slotwise.tableau.relay import RelayedSite
from slotwise.tableau.session import BackgroundSite
from tests.support.tableau import connected_app_keys, environment_body


@pytest.fixture
def sessions(tableau, finance, tmp_path):
    body = environment_body(tableau, tmp_path, watch_only=True)
    with closing(EnvironmentSessions(TableauEnvironment.model_validate(body))) as sessions:
        yield sessions


@pytest.fixture
def site(sessions):
    return BackgroundSite(sessions.session("finance"), "finance")


def items(*contents):
    return [Item(it.type, it.id) for it in contents]


@pytest.mark.parametrize("as_text", [True, False])
def test_a_count_is_the_same_however_its_views_are_read(tableau, finance, site, as_text):
    tableau.switches.usage_as_text = as_text
    book = finance.add_workbook("Book")
    for name, times, days_ago in (("A", 2, 20), ("B", 0, 0), ("C", 5, 200)):
        tableau.view(tableau.view_catalog.add_view(book, name), times, days_ago=days_ago)
    listed, looked_up = (usage.read_counts(site, items(book), it)[book.id] for it in (0, 1))
    assert (tableau.counts["list_site_views"], tableau.counts["list_views"]) == (1, 1)
    assert listed == looked_up
    assert sorted(listed.totals) == [0, 2, 5, 7]
    assert listed.recent == {14 * DAY: 0, 28 * DAY: 2, 89 * DAY: 2, 365 * DAY: 7}


def test_a_batch_that_is_too_large_is_halved_and_what_is_gone_has_no_count(tableau, finance, site):
    tableau.switches.usage_batch_limit = 30
    sources = [finance.add_datasource(str(number)) for number in range(150)]
    finance.remove(sources[0])
    counts = usage.read_counts(site, items(*sources))
    assert [it and it.totals for it in counts.values()] == [None] + [(0,)] * 149


def test_a_tableau_with_no_statistics_is_asked_only_three_times(tableau, finance, site):
    tableau.switches.usage_stats = False
    sources = [finance.add_datasource(str(number)) for number in range(250)]
    assert set(usage.read_counts(site, items(*sources)).values()) == {None}
    assert tableau.counts["usage_stats"] == 3


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 503},
        {"login_page": True},
        {"body": b"{}"},
        {"body": b"[]"},
        {"body": b'{"content_items": [{"content": {"luid": "a"}, "usage": {"hitsTotal": "x"}}]}'},
    ],
)
def test_a_reply_that_cannot_be_used_is_not_taken_for_no_use(tableau, orders, site, fault):
    tableau.inject(Fault("usage_stats", **fault))
    with pytest.raises(BadReply):
        usage.read_counts(site, items(orders))


def test_an_ended_session_is_not_taken_for_a_refusal(tableau, orders, site):
    assert usage.read_counts(site, items(orders))[orders.id]
    tableau.end_sessions()
    with pytest.raises(Rejected, match="session had ended"):
        usage.read_counts(site, items(orders))


def test_a_missing_total_is_no_count_and_a_missing_period_is_not_zero():
    rows = [
        {"content": {"luid": "a"}, "usage": {}},
        {"content": {"luid": "b"}, "usage": {"hitsTotal": 4}},
    ]
    found = usage.read_batch(json.dumps({"content_items": rows}).encode())
    assert {id: (it.totals, it.recent) for id, it in found.items()} == {"b": ((4,), {})}


@pytest.mark.parametrize(
    ("scene", "verdict", "says"),
    [
        ("usual", "ok", "can be read"),
        ("no statistics", "warning", "only the views of workbooks"),
        ("connected app", "warning", "data-driven alerts"),
        ("connected app with a scope", "ok", "can be read"),
        ("creator", "warning", "site administrator"),
    ],
)
def test_doctor_says_whether_use_can_be_read(
    tableau, finance, orders, tmp_path, scene, verdict, says
):
    tableau.switches.usage_stats = scene != "no statistics"
    tableau.switches.usage_has_scope = "scope" in scene
    body = environment_body(tableau, tmp_path, watch_only=True)
    if "app" in scene:
        body |= connected_app_keys(tableau.add_connected_app(), tmp_path)
    elif scene == "creator":
        body = environment_body(tableau, tmp_path, tableau.add_user("ann", [finance]))
    spec = TableauEnvironment.model_validate(body)
    with closing(EnvironmentSessions(spec)) as sessions:
        relayed = RelayedSite("finance", partial(sessions.relay_request, "finance"))
        findings = doctor.check_site(spec, "finance", relayed, {}, {})
    [found] = [it for it in findings if it.check == "usage"]
    assert (found.verdict, says in found.detail) == (verdict, True)
