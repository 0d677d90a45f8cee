"""Looks whether Tableau fires imported work itself, just before Slotwise would start it."""

from collections.abc import Sequence

from slotwise.core.model.setup import Counterpart
from slotwise.executors.protocol import StoodDown
from slotwise.tableau import scheduled_work
from slotwise.tableau.errors import BadReply, Rejected
from slotwise.tableau.site import SiteClient


def stand_down_if_fired(
    site: SiteClient, counterparts: Sequence[Counterpart], *, is_cloud: bool
) -> None:
    try:
        works = [scheduled_work.query_work(site, it.kind, it.id) for it in counterparts]
        schedules = [it and scheduled_work.fired_by(site, it, is_cloud=is_cloud) for it in works]
    except (Rejected, BadReply):  # work that is done twice is better than work that is not done
        return
    if all(schedules) and (schedule := schedules[0]):
        where = f"on the active schedule '{schedule.name}'" if schedule.name else "scheduled"
        raise StoodDown(f"Tableau has this work {where}, so Slotwise did not run it as well.")
