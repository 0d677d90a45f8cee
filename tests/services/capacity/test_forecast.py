import pytest

from slotwise.background.deadlines import DeadlineWatcher
from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.refusals import NotFound
from slotwise.services import forecast_cache
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.capacity import environments
from slotwise.services.capacity.forecast import get_forecast
from slotwise.services.runs import history
from slotwise.store.notifications import outbox
from tests.support.rig import Rig, at, extract, tableau

ADMIN = Caller("root", is_admin=True)
NIGHTLY = {"nightly": {"daily": "05:00"}}


@pytest.fixture
def rig(database):
    return Rig(database)


@pytest.fixture
def backend(rig, monkeypatch):
    # So that each answer is of the present state, however slow the machine.
    monkeypatch.setattr(forecast_cache, "_REST_PER_WORK", 0)
    monkeypatch.setattr(history, "WHY_FORECAST_TIMEOUT_S", 60)
    monkeypatch.setattr(environments, "FORECAST_TIMEOUT_S", 60)
    backend = Backend(rig.database)
    yield backend
    backend.close()


def teach(rig, name, takes_s):
    rig.world.takes_s[name] = takes_s
    rig.trigger(name)
    rig.wait(takes_s)


def warnings(rig, leads=True):
    """What a node that has just started adds to the outbox."""
    backend = Backend(rig.database)
    DeadlineWatcher(backend, lambda: leads).run_once()
    backend.close()
    with rig.database.write() as transaction:
        taken = outbox.take_notices(transaction.connection, 100)
    return [each.notice for each in taken if each.notice.cause == "late"]


def test_a_waiting_run_has_an_expected_start_unless_it_is_paused(rig, backend):
    rig.apply({"fin/a": extract(), "fin/b": extract()}, prod=tableau(1))
    teach(rig, "fin/a", 10 * MINUTE)
    running, waiting = rig.trigger("fin/a", "fin/b")

    def expected_start(run_id):
        return history.describe_run(backend, ADMIN, run_id).expected_start

    assert expected_start(waiting) == pytest.approx(at("00:20"), abs=1)
    assert expected_start(running) is None
    rig.pause("name", "fin/b")
    assert expected_start(waiting) is None


def test_one_forecast_serves_until_something_changes(rig, backend):
    rig.apply({"fin/a": extract()})
    first = backend.forecasts.latest(60)
    assert backend.forecasts.latest(60) is first
    run_id = rig.trigger("fin/a")
    assert run_id in backend.forecasts.latest(60).by_id
    rig.now += HOUR
    assert backend.forecasts.cached() is None


def test_nobody_learns_of_work_or_hours_that_are_not_theirs_to_see(rig, backend):
    names = {"fin/mine": "ann", "fin/other": "bob", "secret/plan": "ann"}
    tasks = {name: extract(schedule="nightly", owner=owner) for name, owner in names.items()}
    rig.apply(tasks, schedules=NIGHTLY, prod=tableau(limits={"default": {"daily_hours": 1}}))
    teach(rig, "secret/plan", 50 * MINUTE)
    ann = Caller("ann", roles={"fin": Role.MEMBER})

    assert "secret" in {out.site for out in get_forecast(backend, ADMIN).out_of_hours}
    seen = get_forecast(backend, ann)
    assert [run.name for run in seen.runs] == ["fin/mine"]
    assert [(hour.start, hour.runs) for hour in seen.hours] == [(at("05:00"), 1)]
    assert "secret" not in seen.model_dump_json()
    with pytest.raises(NotFound):
        get_forecast(backend, ann, site="secret")
    [usage] = environments.list_usage(backend, ADMIN, site="secret")
    assert usage.out_of_hours_at == pytest.approx(at("05:10"), abs=1)


def test_it_looks_as_far_as_asked_or_says_that_it_could_not(rig, backend, monkeypatch):
    rig.apply({"fin/a": extract(schedule="nightly")}, schedules=NIGHTLY)
    ahead = [get_forecast(backend, ADMIN, hours) for hours in (4, 24, 72)]
    assert [(len(it.runs), it.cut_short) for it in ahead] == [(0, False), (1, False), (3, False)]
    monkeypatch.setattr(forecast_cache, "MAX_WORK_S", 0.01)
    rig.apply({"fin/a": extract(schedule="s")}, schedules={"s": {"every": "1s"}})
    assert get_forecast(backend, ADMIN).cut_short


def test_an_owner_is_warned_once_for_each_deadline_before_the_firing(rig):
    chain = {"schedule": "nightly", "ready_by": "06:30", "owner": "ann", "steps": ["a"]}
    tasks = {
        "fin/first": extract(schedule="nightly", priority=1, ready_by="08:00"),
        "fin/a": extract(),
    }
    rig.apply(tasks, chains={"fin/c": chain}, schedules=NIGHTLY, prod=tableau(1))
    teach(rig, "fin/first", HOUR)
    teach(rig, "fin/a", HOUR)

    assert warnings(rig, leads=False) == []
    [warning] = warnings(rig)
    assert (warning.name, warning.owner, warning.run_id) == ("fin/c", "ann", None)
    assert warning.detail.startswith(
        "fin/c should be ready by 2027-01-04 06:30 UTC, but is expected"
    )
    assert warning.detail.endswith(
        "30m late: it takes 2h from being queued, of which it waits 1h to start."
    )
    for hour in ("02:30", "05:30", "06:45", "12:00"):
        rig.until(hour)
        rig.restart(node="b")
        assert warnings(rig) == []
    rig.until("13:00")
    assert ["2027-01-05 06:30" in each.detail for each in warnings(rig)] == [True]


def test_the_owner_of_a_paused_run_is_warned(rig):
    rig.apply({"fin/a": extract(ready_by="07:00")})
    rig.pause("site", "fin")
    run_id = rig.trigger("fin/a")
    [warning] = warnings(rig)
    assert warning.run_id == run_id
    assert warning.detail.endswith("no time can be promised: it is paused.")


def test_an_outage_warns_of_held_work_and_not_of_firings_hours_away(rig):
    tasks = {
        "fin/a": extract(ready_by="07:00"),
        "fin/b": extract(ready_by="07:00", schedule="nightly"),
    }
    rig.apply(tasks, schedules=NIGHTLY)
    rig.world.is_down = True
    rig.trigger("fin/a")
    assert [each.name for each in warnings(rig)] == ["fin/a"]
    rig.until("04:30")
    assert [each.name for each in warnings(rig)] == ["fin/b"]


def test_with_no_deadline_the_watcher_makes_no_forecast(rig, backend):
    rig.apply({"fin/a": extract(schedule="nightly")}, schedules=NIGHTLY)
    DeadlineWatcher(backend, lambda: True).run_once()
    assert backend.forecasts.cached() is None
