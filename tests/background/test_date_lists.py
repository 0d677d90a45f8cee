from contextlib import closing

import pytest

from slotwise.background.date_lists import DateListWatcher
from slotwise.services.backend import Backend
from slotwise.store.notifications import deadline_warnings, outbox
from tests.support.rig import Rig


@pytest.fixture
def rig(database):
    return Rig(database)


def warnings(rig):
    """Run the watcher as a newly started node would, and return the warnings that it queues."""
    with closing(Backend(rig.database)) as backend:
        DateListWatcher(backend, lambda: True).run_once()
    with rig.database.write() as transaction:
        taken = outbox.take_notices(transaction.connection, 100)
    return [each.notice.detail for each in taken]


def test_a_list_is_warned_of_once_and_again_when_its_extension_runs_out(rig):
    rig.apply({}, schedules={"board": {"daily": "07:00", "dates": ["2027-03-06"]}})
    assert warnings(rig) == []
    rig.until("2027-01-05 00:01")  # 26 more days in January, 28 in February and 6 in March
    assert warnings(rig) == ["The dates of the schedule board end on 2027-03-06."]
    assert warnings(rig) == []

    rig.apply({}, schedules={"board": {"daily": "07:00", "dates": ["2027-03-06", "2027-06-01"]}})
    assert warnings(rig) == []
    rig.until("2027-05-01 00:00")
    assert warnings(rig) == ["The dates of the schedule board end on 2027-06-01."]

    rig.until("2027-06-05 00:00")
    with rig.database.write() as transaction:
        deadline_warnings.forget(transaction, before=rig.database.now())
    assert warnings(rig) == []


def test_periods_and_closures_run_out_too_but_not_what_is_meant_to_end(rig):
    def closed(*dates):
        return {"closed": {"daily": "22:00", "for": "2h", "dates": list(dates)}}

    rig.apply(
        {},
        calendars={"fiscal": {"periods": ["2027-01-03", "2027-01-31"]}},
        sources={"erp": closed("2027-01-09", "2027-02-06"), "once": closed("2027-01-09")},
        schedules={"off": {"daily": "07:00", "dates": ["2027-01-09"], "enabled": False}},
    )
    assert warnings(rig) == [
        "The calendar fiscal does not say when its last period, from 2027-01-31, ends.",
        "The dates on which the source erp closes end on 2027-02-06.",
    ]
