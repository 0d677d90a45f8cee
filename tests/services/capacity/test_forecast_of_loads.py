"""The forecast and its warnings, for work that runs on loads."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from slotwise.background.deadlines import DeadlineWatcher
from slotwise.core.lifecycle import loads
from slotwise.core.model.clock import DAY, HOUR, MINUTE
from slotwise.core.model.loads import Load, Report, Reporter, Way
from slotwise.replay.as_if import as_if_cut_over
from slotwise.replay.forecast import forecast
from slotwise.services import forecast_cache
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.capacity.forecast import get_forecast
from slotwise.services.runs import history
from slotwise.store.notifications import outbox
from tests.support import loads as set_ups
from tests.support.loads import after, command, on_loads
from tests.support.rig import Rig, extract, tableau

ADMIN = Caller("root", is_admin=True)


@pytest.fixture
def rig(database):
    rig = Rig(database)
    for name in ("prod", "etl"):
        rig.worlds[name].takes_s.default_factory = lambda: 10 * MINUTE
    return rig


@pytest.fixture
def backend(rig, monkeypatch):
    monkeypatch.setattr(forecast_cache, "_REST_PER_WORK", 0)
    monkeypatch.setattr(history, "WHY_FORECAST_TIMEOUT_S", 60)
    with closing(Backend(rig.database)) as backend:
        yield backend


def set_up(rig, tasks, slots=4, **sections):
    set_ups.set_up(rig, tasks, prod=tableau(slots, poll_every="1h"), **sections)


def load_daily(rig, hour, *tables):
    """Three days pass, and at the last midnight the work has every load."""
    for _ in range(3):
        midnight = rig.now
        rig.until(midnight + hour * HOUR)
        rig.loaded(*(f"dw/{it}" for it in tables))
        rig.until(midnight + DAY - HOUR)
        if hour > 5:  # or each firing would find the load of the day before
            rig.trigger("fin/a")
        rig.wait(HOUR)


def clock(instant):
    return instant and f"{datetime.fromtimestamp(round(instant), UTC):%H:%M}"


def starts(backend, hours=12):
    runs = get_forecast(backend, ADMIN, hours).runs
    return [(it.name, clock(it.expected_start), it.guess) for it in runs]


def warnings(rig, backend):
    DeadlineWatcher(backend, lambda: True).run_once()
    with rig.database.write() as transaction:
        taken = outbox.take_notices(transaction.connection, 100)
    return [it.notice for it in taken if it.notice.cause == "late"]


def test_all_that_follows_a_usual_load_is_expected_as_a_guess_and_then_happens(rig, backend):
    tasks = {
        "fin/source": on_loads("orders"),
        "fin/book": after("source"),
        "fin/step": command(),
        "fin/plain": extract(schedule="nightly"),
    }
    chain = {"after": ["book"], "when": "any_loaded", "settle": 0, "steps": ["step"]}
    set_up(rig, tasks, chains={"fin/chain": chain})
    load_daily(rig, 3, "orders")
    expected, known = starts(backend), len(rig.runs())
    assert expected == [
        ("fin/source", "03:00", True),
        ("fin/book", "03:10", True),
        ("fin/chain", "03:20", True),
        ("fin/step", "03:20", True),
        ("fin/plain", "05:00", False),
    ]
    rig.wait(3 * HOUR)
    rig.loaded("dw/orders")
    assert starts(backend) == [(name, start, False) for name, start, _ in expected]
    rig.wait(3 * HOUR)
    assert [(it.name, clock(it.started_at)) for it in rig.runs()[known:]] == [
        it[:2] for it in expected
    ]


def test_a_firing_that_waits_has_a_guessed_start_and_no_warning(rig, backend):
    set_up(rig, {"fin/a": on_loads("orders", schedule="nightly", ready_by="06:00")})
    load_daily(rig, 7, "orders")
    rig.wait(5 * HOUR + 1)
    [run] = get_forecast(backend, ADMIN, 12).runs
    assert (clock(run.expected_start), run.expected_wait_s) == ("07:00", 0)
    assert run.late and run.guess
    why = history.describe_run(backend, ADMIN, run.id)
    assert (why.expected_start, why.start_is_guess) == (run.expected_start, True)
    assert warnings(rig, backend) == []


@pytest.mark.parametrize(("when", "is_guess"), [("any_loaded", False), ("all_loaded", True)])
def test_a_run_is_no_guess_if_its_real_loads_would_do(rig, backend, when, is_guess):
    set_up(rig, {"fin/a": on_loads("orders", "rates", schedule="nightly", when=when)})
    load_daily(rig, 3, "orders")
    rig.loaded("dw/rates")
    assert starts(backend) == [("fin/a", "05:00", is_guess)]


def test_a_run_that_only_a_guess_frees_from_a_failed_load_is_a_guess(rig, backend):
    set_up(rig, {"fin/a": on_loads("orders", "rates")})
    load_daily(rig, 3, "orders")
    rig.loaded("dw/orders", outcome="failed")
    rig.loaded("dw/rates")
    assert starts(backend) == [("fin/a", "03:00", True)]


def test_firings_with_no_load_in_sight_are_not_late_and_end_the_forecast(rig, backend):
    set_up(rig, {"fin/a": on_loads("orders", schedule="nightly", ready_by="06:00")})
    rig.loaded("dw/orders")
    rig.until("12:00")
    rig.until(rig.now + DAY)
    ahead = get_forecast(backend, ADMIN)
    assert [(it.status, it.reason, it.lacks_data, it.late, it.guess) for it in ahead.runs] == [
        ("skipped", "unchanged", True, False, False),
        ("queued", "waiting_for_data", True, False, False),
    ]
    assert [(it.runs, it.lacking_data) for it in ahead.hours] == [(0, 1), (0, 1)]
    board = rig.board()
    forecast(board, 30 * HOUR)
    assert board.now <= rig.now + 30 * HOUR
    assert warnings(rig, backend) == []


def test_a_table_that_a_task_writes_follows_that_task_and_not_its_history(rig, backend):
    tasks = {"fin/a": on_loads("orders"), "fin/etl": command()}
    set_up(rig, tasks)
    load_daily(rig, 3, "orders")
    set_up(rig, tasks | {"fin/etl": command(schedule="nightly", writes=["dw/orders"])})
    rig.trigger("fin/etl")
    rig.wait(HOUR)
    assert starts(backend) == [("fin/etl", "05:00", False), ("fin/a", "05:10", False)]


def test_a_dbt_task_loads_the_tables_that_it_built_last_time(rig):
    dbt = command(schedule="nightly", writes={"dbt": "target", "source": "dw"})
    set_up(rig, {"fin/a": on_loads("orders"), "fin/b": on_loads("rates"), "fin/dbt": dbt})
    board = rig.board()
    loads.record(board, Report((Load("dw/prod.orders"),), Way.DBT), Reporter(task="fin/dbt"))
    _, etl, reader = forecast(board, 12 * HOUR, takes_s=lambda _run: HOUR).runs
    assert (etl.name, reader.name) == ("fin/dbt", "fin/a")
    assert (clock(reader.start), reader.is_guess) == ("06:00", False)


def test_a_view_is_loaded_with_what_it_selects_from(rig, backend):
    set_up(rig, {"fin/a": on_loads("recent")})
    rig.loaded("dw/recent", selects_from=("dw/orders",))
    load_daily(rig, 3, "orders")
    assert starts(backend) == [("fin/a", "03:00", True)]


def test_imported_work_runs_on_guesses_as_if_it_were_cut_over(rig, backend):
    set_up(rig, {"fin/a": on_loads("orders", schedule="nightly")})
    load_daily(rig, 7, "orders")
    setup = rig.board().setup
    setup = replace(setup, tasks={"fin/a": replace(setup.tasks["fin/a"], origin="Nightly")})
    with closing(
        forecast_cache.ForecastCache(
            rig.database, backend.snapshots, DAY, lambda _, *rest: as_if_cut_over(setup, *rest)
        )
    ) as cache:
        [run] = cache.latest(60).runs
    assert (clock(run.start), run.is_guess) == ("07:00", True)


def test_only_awaited_tables_are_guessed_at_and_the_most_read_go_first(rig, backend, monkeypatch):
    monkeypatch.setattr(forecast_cache, "MAX_GUESSED_TABLES", 1)
    tasks = {"fin/a": on_loads("rates"), "fin/b": on_loads("orders"), "fin/c": on_loads("orders")}
    set_up(rig, tasks | {"fin/d": on_loads("stock", when="scheduled")})
    load_daily(rig, 3, "rates", "orders", "stock", "unread")
    ahead = get_forecast(backend, ADMIN)
    assert ([it.name for it in ahead.runs], ahead.tables_left_out) == (["fin/b", "fin/c"], 1)


def test_the_owner_is_warned_when_the_data_is_there_and_the_queue_is_not_free(rig, backend):
    tasks = {
        "fin/a": on_loads("orders", schedule="nightly", ready_by="06:30"),
        "fin/long": extract(schedule="nightly", priority=1),
    }
    rig.world.takes_s["fin/long"] = 2 * HOUR
    set_up(rig, tasks, slots=1)
    load_daily(rig, 3, "orders")
    assert warnings(rig, backend) == []
    rig.wait(3 * HOUR)
    rig.loaded("dw/orders")
    assert [it.name for it in warnings(rig, backend)] == ["fin/a"]


def test_nobody_is_warned_of_a_queue_that_only_a_guess_fills(rig, backend):
    rig.world.takes_s["fin/long"] = 3 * HOUR
    tasks = {"fin/long": on_loads("orders"), "fin/a": extract(schedule="nightly", ready_by="06:00")}
    set_up(rig, tasks, slots=1)
    load_daily(rig, 4, "orders")
    assert [it.name for it in get_forecast(backend, ADMIN).runs if it.late] == ["fin/a"]
    assert warnings(rig, backend) == []
    rig.wait(4 * HOUR)
    rig.loaded("dw/orders")
    assert [it.name for it in warnings(rig, backend)] == ["fin/a"]


def test_data_that_is_late_is_told_of_once_and_by_the_core(rig, backend):
    tasks = {
        "fin/a": on_loads("orders", schedule="nightly", ready_by="06:00"),
        "fin/etl": command(schedule="nightly", writes=["dw/orders"]),
    }
    rig.worlds["etl"].takes_s["fin/etl"] = 2 * HOUR
    set_up(rig, tasks)
    rig.until(rig.now + DAY)
    for hours in (4, 2, 1.05):  # before the firing, while it waits, and while it runs
        rig.wait(hours * HOUR)
        assert [it.name for it in get_forecast(backend, ADMIN, 12).runs if it.late] == ["fin/a"]
        assert warnings(rig, backend) == []
    assert rig.board().task_state("fin/a").loads.told_deadline is not None
