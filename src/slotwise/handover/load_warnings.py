"""Says what stops running on loads when a schedule goes back to Tableau."""

from collections.abc import Iterator

from slotwise.config.keys import WORK_SECTIONS
from slotwise.core.model.setup import When
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.names import listed


def lost_by_rollback(ours: ImportedWork, schedule_id: str) -> Iterator[str]:
    if not ours.is_cut_over(schedule_id):
        return
    inputs = ours.inputs
    work = {key.name for key in ours.by_schedule.get(schedule_id, ())}

    def on_loads(names: set[str]) -> list[str]:
        return sorted(name for name in names if inputs.when_of(name) is not When.SCHEDULED)

    if own := on_loads(work):
        yield (
            f"After a rollback, Tableau runs this work by the clock alone, and no load starts it "
            f"or holds it back: {listed(own)}."
        )
    followers = {follower for name in work for follower in inputs.followers_of(name)}
    others = on_loads(followers - work)
    keys = {key.name: key for key in ours.documents if key.section in WORK_SECTIONS and others}
    unscheduled = {it for it in others if it in keys and ours.runs_on_loads(keys[it])}
    if scheduled := [it for it in others if it not in unscheduled]:
        yield (
            "After a rollback, the scheduled work that comes after this schedule's runs at each "
            f"firing, whether or not there is new data: {listed(scheduled)}."
        )
    if unscheduled:
        yield (
            "After a rollback, Tableau's own refreshes still start the work that comes after "
            f"them, but only once Slotwise has seen them there: {listed(sorted(unscheduled))}."
        )
