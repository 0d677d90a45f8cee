from contextlib import closing
from functools import partial

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.jobs import check_can_list_jobs
from slotwise.tableau.relay import RelayedSite
from slotwise.tableau.site import Request
from tests.support.tableau import environment_body

REFUSAL = "watch-only, so Tableau was not asked to change it"


@pytest.fixture
def spec(tableau, tmp_path):
    def spec(**keys):
        return TableauEnvironment.model_validate(environment_body(tableau, tmp_path, **keys))

    return spec


def refresh_of(content, method="POST"):
    """It does not say that it acts, as a careless caller might not."""
    path = f"/datasources/{content.id}/refresh"
    return Request("change it", method, path, repr, body=b"<tsRequest/>")


def changes(tableau):
    return [it.name for it in tableau.requests() if it.method != "GET"]


def test_only_reads_and_the_calls_of_a_session_are_sent(tableau, orders, spec):
    with closing(EnvironmentSessions(spec(watch_only=True))) as sessions:
        relayed = RelayedSite("finance", partial(sessions.relay_request, "finance"))
        for site in (sessions.site("default"), sessions.site("finance"), relayed):
            check_can_list_jobs(site)
            for method in ("POST", "PUT", "DELETE", "PATCH"):
                with pytest.raises(TableauRefused, match=REFUSAL):
                    site.call(refresh_of(orders, method))
    assert changes(tableau) == ["sign_in", "switch_site", "sign_out"]


def test_an_edit_holds_at_once_on_the_same_session(tableau, orders, spec):
    with closing(EnvironmentSessions(spec())) as sessions:
        site = sessions.site("finance")
        check_can_list_jobs(site)
        assert sessions.adjust(spec(watch_only=True))
        with pytest.raises(TableauRefused, match=REFUSAL):
            site.call(refresh_of(orders))
        assert sessions.adjust(spec())
        site.call(refresh_of(orders))
        assert changes(tableau) == ["sign_in", "refresh"]


@pytest.mark.parametrize("before", [False, True])
def test_sessions_that_an_edit_replaces_obey_the_stricter_definition(tableau, orders, spec, before):
    other_token = tableau.add_token("other", tableau.admin)
    with closing(EnvironmentSessions(spec(watch_only=before))) as sessions:
        assert not sessions.adjust(spec(watch_only=not before, token=other_token))
        with pytest.raises(TableauRefused, match=REFUSAL):
            sessions.site("finance").call(refresh_of(orders))


def test_a_cutovers_journal_never_holds_it(spec):
    assert spec(watch_only=True).connection() == spec().connection()
