import math

import pytest

from slotwise.standin import Fault


@pytest.fixture
def nightly(bench):
    schedule = bench.schedule()
    bench.refresh(schedule, owner=bench.tableau.add_user("ann", [bench.finance]).user)
    bench.refresh(bench.schedule("Never used", active=False), "Finance/Old")
    bench.take()
    return schedule


def found(bench):
    return [(each.key.partition("/")[0], dict(each.owners)) for each in bench.drift()]


def test_there_is_none_before_or_after_a_cutover_or_a_rollback(bench, nightly):
    for act in (bench.now, bench.cut_over, lambda: bench.roll_back(nightly)):
        act()
        assert found(bench) == []


def test_active_in_both_is_found_and_fixed_by_cutting_over_again(bench, nightly):
    bench.cut_over()
    bench.timetable.set_active(nightly, True)
    assert found(bench) == [("both", {"ann": "finance"})]
    bench.cut_over()
    assert found(bench) == []


def test_active_in_neither_is_found_even_if_the_schedule_was_deleted(bench, nightly):
    bench.timetable.set_active(nightly, False)
    assert found(bench) == [("neither", {"ann": "finance"})]
    for work in [work for work, on in bench.timetable.work.items() if on is nightly]:
        bench.timetable.remove(work)
    del bench.timetable.schedules[nightly.id]
    assert found(bench) == [("neither", {"ann": "finance"})]


def test_a_task_published_onto_a_suspended_schedule_is_found_until_it_is_imported(bench, nightly):
    bench.cut_over()
    sales = bench.tableau.add_site("sales")
    bench.refresh(nightly, "Sales/Leads", sales, bench.tableau.add_user("bob", [sales]).user)

    assert found(bench) == [("change", {"bob": "sales"})]
    assert "sales/Leads is new in Tableau, and runs nowhere" in bench.drift()[0].detail
    bench.take()
    assert found(bench) == []
    bench.wait(86400)
    assert bench.rig.states("sales/Leads") == ["succeeded"]


def test_a_task_that_is_moved_to_an_active_schedule_is_found_until_it_is_imported(bench, nightly):
    bench.cut_over()
    task = next(work for work, on in bench.timetable.work.items() if on is nightly)
    bench.timetable.work[task] = bench.schedule("Noon", start="12:00:00")

    assert found(bench) == [("change", {})]
    assert 'schedule: "Nightly" -> "Noon"' in bench.drift()[0].detail
    bench.take()
    bench.wait(86400)
    assert (found(bench), len(bench.tableau.jobs()), bench.rig.runs()) == ([], 1, [])


def test_a_site_that_cannot_be_read_raises_no_false_alarm(bench, nightly):
    bench.tableau.inject(Fault("list_extract_tasks", times=math.inf, code=500000))
    assert found(bench) == []


def test_a_site_that_cannot_be_read_after_a_cutover_is_reported_if_that_lasts(bench, nightly):
    bench.cut_over()
    bench.tableau.inject(Fault("list_extract_tasks", "finance", times=math.inf, code=500000))
    [finding] = bench.drift()
    assert (finding.key, finding.tell_after_s) == ("unread/finance", 3600)
