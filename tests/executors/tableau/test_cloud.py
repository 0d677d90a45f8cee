import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.clock import DAY, HOUR
from slotwise.executors.protocol import Throttled
from slotwise.standin import Plan
from slotwise.tableau.transport import DEFAULT_THROTTLE_S
from tests.executors.contract import poll_one, start
from tests.support.tableau import environment_body, refresh


@pytest.fixture(autouse=True)
def _cloud(tableau, orders):
    tableau.switches.cloud = True
    orders.plan = Plan()


@pytest.mark.parametrize(("says", "wait_s"), [(True, HOUR), (False, DEFAULT_THROTTLE_S)])
def test_a_lower_limit_of_tableaus_own_is_obeyed(tableau, connect, says, wait_s):
    tableau.switches.starts_per_hour, tableau.switches.sends_retry_after = 1, says
    executor = connect(settings={"cloud": True})
    start(executor, refresh())
    with pytest.raises(Throttled) as throttled:
        start(executor, refresh())
    assert throttled.value.wait_s == pytest.approx(wait_s, abs=30)


def test_a_full_day_of_polls_and_ends_fits_the_limit_on_job_queries(tableau, connect, tmp_path):
    executor = connect(settings={"cloud": True})
    poll_one(executor, start(executor, refresh()))
    of_poll_and_end = tableau.counts["list_jobs"] + tableau.counts["query_job"]
    tableau.counts.clear()
    executor.survey("finance")
    of_poll = tableau.counts["list_jobs"]
    spec = TableauEnvironment.model_validate(environment_body(tableau, tmp_path, cloud=True))
    polls, ends = DAY / spec.pace().poll_every_s, 24 * spec.start_limit
    day = polls * of_poll + ends * (of_poll_and_end - of_poll)
    assert 10_000 < day < tableau.switches.job_queries_per_day
