import pytest

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.refusals import NotFound
from slotwise.services import forecast_cache
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.capacity import environments
from slotwise.services.capacity.forecast import get_forecast
from slotwise.services.runs import history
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


def learn_duration(rig, name, takes_s):
    rig.world.takes_s[name] = takes_s
    rig.trigger(name)
    rig.wait(takes_s)


def test_a_waiting_run_has_an_expected_start_unless_it_is_paused(rig, backend):
    rig.apply({"fin/a": extract(), "fin/b": extract()}, prod=tableau(1))
    learn_duration(rig, "fin/a", 10 * MINUTE)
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
    learn_duration(rig, "secret/plan", 50 * MINUTE)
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


def test_a_forecast_covers_the_hours_asked_for_or_says_that_it_was_cut_short(
    rig, backend, monkeypatch
):
    rig.apply({"fin/a": extract(schedule="nightly")}, schedules=NIGHTLY)
    ahead = [get_forecast(backend, ADMIN, hours) for hours in (4, 24, 72)]
    assert [(len(it.runs), it.cut_short) for it in ahead] == [(0, False), (1, False), (3, False)]
    monkeypatch.setattr(forecast_cache, "MAX_WORK_S", 0.01)
    rig.apply({"fin/a": extract(schedule="s")}, schedules={"s": {"every": "1s"}})
    assert get_forecast(backend, ADMIN).cut_short


def test_imported_work_shows_only_as_if_cut_over_and_is_not_caught_up(rig, backend):
    imported = {"environment": "prod", "schedule": "1", "id": "2"}
    rig.apply({"fin/a": extract(schedule="nightly", imported=imported)}, schedules=NIGHTLY)
    rig.now = at("2027-01-06 05:30")

    as_it_is = get_forecast(backend, ADMIN)
    assert (as_it_is.runs, as_it_is.not_cut_over) == ([], 1)
    assert get_forecast(backend, Caller("ann", roles={"hr": Role.VIEWER})).not_cut_over == 0
    for hours, days in ((24, ["07"]), (48, ["07", "08"])):
        as_if = get_forecast(backend, ADMIN, hours, as_if_cut_over=True)
        assert [run.queued_at for run in as_if.runs] == [at(f"2027-01-{it} 05:00") for it in days]
        assert as_if.not_cut_over == 0
    assert get_forecast(backend, ADMIN).runs == []


def test_it_names_the_days_off_of_the_schedules_whose_work_the_caller_sees(rig, backend):
    rig.apply(
        {"fin/a": extract(schedule="first"), "hr/b": extract(schedule="nightly")},
        calendars={"bank": {"holidays": "2027-01-04 Stocktaking"}},
        schedules={
            "first": {"monthly": "05:00", "days": 4, "calendar": "bank"},
            "nightly": {"daily": "05:00", "calendar": "bank"},
            "unused": {"daily": "05:00", "calendar": "bank"},
        },
    )
    assert [(it.schedule, it.text) for it in get_forecast(backend, ADMIN).days_off] == [
        ("first", "moved to Tue 2027-01-05, for Stocktaking"),
        ("nightly", "skipped, for Stocktaking"),
    ]
    assert [it.schedule for it in get_forecast(backend, ADMIN, site="hr").days_off] == ["nightly"]
    assert get_forecast(backend, Caller("stranger")).days_off == []
