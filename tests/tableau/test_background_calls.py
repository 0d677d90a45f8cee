"""A call in the background borrows the session of a token, which other calls move about."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.standin import Fault, StandIn
from slotwise.tableau import session as sessions
from slotwise.tableau.content import list_contents, list_projects
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.errors import TableauThrottled
from slotwise.tableau.session import BackgroundSite
from tests.support.tableau import environment_body
from tests.support.waiting import eventually


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        tableau.add_site("fin").add_datasource("Finance/Orders")
        tableau.add_site("hr")
        yield tableau


@pytest.fixture
def session(tableau, tmp_path):
    spec = TableauEnvironment.model_validate(environment_body(tableau, tmp_path))
    with closing(EnvironmentSessions(spec)) as opened:
        yield opened.session()


def read_fin(session):
    return [it.name for it in list_contents(BackgroundSite(session, "fin"), "datasource")]


def test_it_is_sent_again_if_the_session_had_moved_on(tableau, session):
    overtaken = tableau.inject(Fault("list_content", code=401002, delay_s=60))
    with ThreadPoolExecutor() as pool:
        read = pool.submit(read_fin, session)
        eventually(lambda: tableau.counts["list_content"])
        list_projects(session.site("hr"))
        overtaken.clear()
        assert read.result() == ["Orders"]
    assert tableau.counts["sign_in"] == 1


def test_with_no_lull_it_waits_for_another_call_to_bring_the_session(tableau, session, monkeypatch):
    monkeypatch.setattr(sessions, "_LULL_S", 20.0)
    list_projects(session.site("hr"))
    with ThreadPoolExecutor() as pool:
        read = pool.submit(read_fin, session)
        for _ in range(5):
            list_projects(session.site("hr"))
        assert tableau.counts["switch_site"] == 0
        list_projects(session.site("fin"))
        assert read.result(timeout=10) == ["Orders"]


def test_it_gives_way_to_a_session_that_stays_busy(tableau, session):
    slow = tableau.inject(Fault("list_projects", delay_s=60))
    with ThreadPoolExecutor() as pool:
        pool.submit(list_projects, session.site("hr"))
        eventually(lambda: tableau.counts["list_projects"])
        session.transport.timeout_s = 0.1
        with pytest.raises(TableauThrottled, match="busy"):
            read_fin(session)
        slow.clear()
