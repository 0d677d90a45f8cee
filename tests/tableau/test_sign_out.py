import math
import threading
from contextlib import suppress

import pytest

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.executors.protocol import Refused, Unreachable
from slotwise.handover.deployment import open_deployment
from slotwise.standin import Fault, Plan
from tests.executors.contract import start
from tests.support.tableau import connected_app_keys, environment_body, password_keys, refresh
from tests.support.waiting import eventually

SITES = [f"site{number}" for number in range(12)]


@pytest.fixture(params=["token", "password", "connected app"])
def keys(request, tableau, finance, tmp_path):
    if request.param == "connected app":
        return connected_app_keys(tableau.add_connected_app(), tmp_path)
    tableau.admin.password = "correct horse"
    return password_keys(tableau.admin, tmp_path) if request.param == "password" else {}


@pytest.fixture
def spec_with(tableau, tmp_path):
    return lambda **more: TableauEnvironment.model_validate(
        environment_body(tableau, tmp_path) | more
    )


def in_a_lane(call, *arguments):
    def make():
        with suppress(Unreachable):
            call(*arguments)

    lane = threading.Thread(target=make)
    lane.start()
    return lane


def test_closing_ends_every_session(tableau, connect, keys):
    executor = connect(settings=keys)
    for site in SITES:
        executor.survey(tableau.add_site(site).content_url)
    executor.close()
    eventually(lambda: not tableau.sessions(), 5)


def test_a_former_leader_leaves_the_new_ones_session_alone(tableau, connect, keys):
    former, new = connect(settings=keys), connect(settings=keys)
    former.survey("finance")
    new.survey("finance")
    newest = tableau.sessions()[-1]
    former.close()
    with pytest.raises(Unreachable, match="signed out"):
        former.survey("finance")
    assert tableau.sessions() == [newest]


def test_a_session_that_is_replaced_is_ended(tableau, connect, keys):
    executor = connect(settings=keys, sites=lambda: ["finance"])
    executor.survey("finance")
    tableau.inject(Fault("list_jobs", code=401002))
    executor.survey("finance")
    with pytest.raises(Refused, match="works on other sites"):
        executor.survey("fnance")
    assert len(tableau.sessions()) == 1


def test_a_session_is_ended_though_its_switch_never_arrived(tableau, finance, executor):
    executor.survey("finance")
    tableau.inject(Fault("switch_site", lose_reply=True, acts=False))
    with pytest.raises(Unreachable):
        executor.survey("default")
    executor.close()
    assert tableau.sessions() == []


@pytest.mark.parametrize("call", ["sign_in", "list_jobs"])
def test_closing_does_not_wait_for_a_call_under_way(tableau, connect, keys, call):
    executor = connect(settings=keys)
    hang = tableau.inject(Fault(call, delay_s=20))
    lane = in_a_lane(executor.survey, "finance")
    eventually(lambda: hang.times == 0)
    executor.close()
    assert lane.is_alive()
    hang.clear()
    lane.join()
    assert tableau.sessions() == []


def test_closing_does_not_wait_for_a_hung_tableau(tableau, finance, executor, monkeypatch):
    executor.survey("finance")
    monkeypatch.setattr("slotwise.tableau.sign_out.MAX_WAIT_S", 0.05)
    tableau.inject(Fault(times=math.inf, delay_s=60))
    executor.close()
    assert eventually(lambda: tableau.requests("sign_out"))[0].status is None


def test_a_rollback_without_a_server_signs_out(tableau, keys, spec_with):
    with open_deployment(spec_with(**keys), ["finance"]) as deployment:
        assert deployment.version == tableau.switches.api_version
    assert tableau.sessions() == []


def test_an_edit_that_keeps_the_way_in_keeps_the_session(
    tableau, orders, executor, spec_with, tmp_path
):
    orders.plan = Plan()
    start(executor, refresh())
    [session] = tableau.sessions()
    own = environment_body(tableau, tmp_path, tableau.add_user("ada", [tableau.add_site("hr")]))
    sites = {"money": {"content_url": "finance"}, "hr": {"token": own["token"]}}
    assert executor.adjust(spec_with(sites=sites, starts_per_hour=2, request_timeout="1m"))
    start(executor, refresh(site="money"))
    start(executor, refresh())
    assert tableau.sessions() == [session]
    assert executor.lane("hr") != executor.lane("money")
    assert not executor.adjust(spec_with())


@pytest.mark.parametrize(
    "change",
    [
        {"url": "https://tableau.example.com"},
        {"proxy": "http://localhost:3128"},
        {"ca_file": "/etc/ca.pem"},
        {"token": {"name": "other", "secret_env": "OTHER"}},
    ],
)
def test_another_way_in_needs_another_executor(executor, spec_with, change):
    assert not executor.adjust(spec_with(**change))
