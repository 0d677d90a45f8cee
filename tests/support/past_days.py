"""A stand-in that has already run for some days, for tests on the real clock."""

import json
import time
from contextlib import contextmanager

from slotwise.core.model.clock import DAY, MINUTE
from slotwise.standin import Plan, StandIn
from tests.support.handover import distant_schedule
from tests.support.tableau import environment_body
from tests.support.waiting import eventually


@contextmanager
def imported_after_two_days(server, folder):
    """Two backgrounders ran A and B side by side each day. The environment has one slot.

    C is imported too, but Tableau never ran it.
    """
    behind_s = 2 * DAY
    with StandIn(clock=lambda: time.time() - behind_s) as tableau:
        finance, timetable = tableau.add_site("finance"), tableau.timetable
        nightly = timetable.add(distant_schedule("Nightly"))
        for name in "AB":
            timetable.refresh(nightly, finance.add_datasource(f"F/{name}", Plan(10 * MINUTE)))
        behind_s = 0
        tableau.jobs()
        timetable.refresh(nightly, finance.add_datasource("F/C"))
        prod = environment_body(tableau, folder, slots=1, policy="fifo")
        server.apply(json.dumps({"environments": {"prod": prod}}))
        errand = server.post("/tableau/imports", environment="prod", timezone="UTC")["id"]
        eventually(lambda: server.get(f"/tableau/errands/{errand}")["ended"])
        server.apply(server.get(f"/tableau/imports/{errand}")["file"])
        yield tableau
