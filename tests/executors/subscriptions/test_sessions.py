import math
import threading

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.jobs import JobState
from slotwise.executors.protocol import Unreachable
from slotwise.executors.subscriptions.sessions import RenderSessions
from slotwise.standin import Fault
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.site import Request
from tests.executors.contract import start
from tests.support.waiting import eventually


def rendering(bench, tableau):
    """A mailing whose first image is being rendered."""
    tableau.inject(Fault("view_image", delay_s=60))
    attempt = start(bench.executor, bench.attempt())
    eventually(lambda: tableau.counts["view_image"])
    return attempt


@pytest.mark.parametrize("failure", [{"status": 502}, {"code": 403004}])
def test_a_site_whose_jobs_cannot_be_listed_is_not_shown_as_idle(bench, tableau, failure):
    attempt = rendering(bench, tableau)
    tableau.inject(Fault("list_jobs", times=math.inf, **failure))
    report = bench.executor.poll([attempt])
    assert (report.statuses[0].state, report.unfinished) == (JobState.RUNNING, {})


def test_a_poll_of_mailings_shows_that_tableau_hangs(bench, tableau):
    attempt = rendering(bench, tableau)
    bench.connect(request_timeout="100ms")
    tableau.inject(Fault(times=math.inf, delay_s=60))
    with pytest.raises(Unreachable, match="No reply"):
        bench.executor.poll([attempt])


@pytest.mark.parametrize("way", ["connected_app", "password", "token"])
def test_closing_signs_out_a_mailing_that_is_under_way(bench, tableau, way):
    tableau.switches.token_impersonation = True
    bench.connect(way)
    rendering(bench, tableau)
    bench.executor.close()
    assert tableau.sessions() == []


def test_an_edit_of_render_with_is_followed_on_the_same_session(bench, tableau, newsroom):
    bench.executor.survey("finance")
    [session] = tableau.sessions()
    spec = TableauEnvironment.model_validate(newsroom.environment("password"))
    assert bench.executor.adjust(spec)
    attempt = rendering(bench, tableau)
    assert b"password=" in tableau.requests("sign_in")[-1].body
    assert session in tableau.sessions()
    bench.executor.cancel(attempt)


def test_a_render_session_that_is_open_follows_an_edit_of_watch_only(tableau, newsroom):
    sessions = RenderSessions(TableauEnvironment.model_validate(newsroom.environment()))
    with sessions.open("finance", threading.Event()) as site:
        sessions.spec = sessions.spec.model_copy(update={"watch_only": True})
        with pytest.raises(TableauRefused, match="watch-only"):
            site.call(Request("cancel a job", "PUT", "/jobs/any", repr))
    assert tableau.sessions() == []
