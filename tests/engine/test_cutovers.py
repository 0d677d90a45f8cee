from slotwise.core.lifecycle import source_use
from slotwise.core.model.clock import DAY
from slotwise.core.model.hosts import Connections
from slotwise.store.cluster.requests import SeedDurations, SetCutOver
from tests.support.rig import at, extract

ORIGIN = ("prod/their-schedule",)


def import_task(rig, **keys):
    imported = {"environment": "prod", "schedule": "their-schedule", "id": "their-task"}
    task = extract("Orders", schedule="s", imported=imported, **keys)
    rig.apply({"a/t": task}, schedules={"s": {"every": "1h"}})


def dues(rig):
    return [run.due_at for run in rig.runs()]


def test_imported_work_fires_only_between_cutover_and_rollback(rig):
    import_task(rig)
    rig.until("02:30")
    rig.ask(SetCutOver(ORIGIN, True))
    import_task(rig, priority=20)
    rig.restart()
    rig.until("04:30")
    assert rig.ask(SetCutOver(ORIGIN, False)) == at("04:30")
    rig.restart()
    rig.wait(DAY)
    assert dues(rig) == [at("03:00"), at("04:00")]


def test_a_firing_inside_the_handover_is_made_once_however_often_it_is_repeated(rig):
    import_task(rig)
    rig.until("03:01")
    for cut_over in (True, True, False, True):
        rig.ask(SetCutOver(ORIGIN, cut_over, at("02:59")))
        rig.wait(10)
    assert dues(rig) == [at("03:00")]


def test_reading_its_connections_meanwhile_loses_no_firing_of_a_slow_handover(rig):
    import_task(rig)
    rig.until("03:01")
    found = Connections((), "target", "id", "Orders", rig.now)
    source_use.learn_connections(rig.engine.board, {"a/t": found})
    rig.ask(SetCutOver(ORIGIN, True, at("02:59")))
    rig.wait(10)
    assert dues(rig) == [at("03:00")]


def test_earlier_runs_seed_an_estimate_once(rig):
    import_task(rig)
    for seconds in (300.0, 9000.0):
        rig.ask(SeedDurations([("a/t", seconds, at("00:00")), ("a/unknown", 5.0, 0.0)]))
    assert rig.board().queues["prod"].estimates.last_run_s("a/t", since=0) == 300
