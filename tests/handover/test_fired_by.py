import math

from slotwise.config.keys import Key
from slotwise.handover.fired_by import firings_by_schedule, seen_in
from slotwise.handover.survey import survey_tableau
from slotwise.standin import Fault


def look(bench, before=None):
    survey = survey_tableau(bench.deployment(), lambda _: None)
    return {it.id: it for it in seen_in(survey, before or {}, "prod", bench.now())}


def sides(bench, seen, is_off=False):
    firings = firings_by_schedule(bench.imported_work(), seen, is_off=is_off)
    return {it.name.partition("/")[2]: it.fired_by for each in firings.values() for it in each}


def test_each_task_is_fired_by_the_side_that_really_does_so(bench):
    nightly = bench.schedule()
    tasks = {name: bench.refresh(nightly, f"Finance/{name}") for name in ("Plain", "Off", "Gone")}
    bench.take()
    bench.change_task("finance/Off", enabled=False)
    bench.timetable.remove(tasks["Gone"])
    assert set(sides(bench, {}).values()) == {"unknown"}
    assert sides(bench, look(bench)) == {"Plain": "tableau", "Off": "tableau", "Gone": "nobody"}

    bench.timetable.set_active(nightly, False)
    assert set(sides(bench, look(bench)).values()) == {"nobody"}

    bench.cut_over()
    assert sides(bench, look(bench)) == {"Plain": "slotwise", "Off": "nobody", "Gone": "slotwise"}
    assert set(sides(bench, look(bench), is_off=True).values()) == {"nobody"}

    key = Key("schedule", "Nightly")
    bench.edit(key, bench.documents()[key] | {"enabled": False})
    assert set(sides(bench, look(bench)).values()) == {"nobody"}

    bench.timetable.set_active(nightly, True)
    assert sides(bench, look(bench))["Plain"] == "tableau"


def test_a_site_that_cannot_be_read_stays_as_it_was_last_seen(bench):
    bench.refresh(bench.schedule())
    bench.take()
    before = look(bench)
    bench.tableau.inject(Fault("list_extract_tasks", times=math.inf, code=500000))
    assert sides(bench, look(bench, before)) == {"Orders": "tableau"}


def test_what_a_sync_has_disabled_is_no_fault(bench):
    task = bench.refresh(bench.schedule())
    bench.take()
    bench.cut_over()
    bench.timetable.remove(task)
    bench.sync()
    assert sides(bench, look(bench)) == {"Orders": "retired"}
