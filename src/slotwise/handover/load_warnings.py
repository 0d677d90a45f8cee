"""Says what stops running on loads when a schedule goes back to Tableau."""

from collections.abc import Iterator

from slotwise.core.input_map import InputMap
from slotwise.core.model.setup import When
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.names import listed


def lost_by_rollback(ours: ImportedWork, schedule_id: str, inputs: InputMap) -> Iterator[str]:
    if not ours.is_cut_over(schedule_id):
        return
    work = {key.name for key in ours.by_schedule.get(schedule_id, ())}

    def on_loads(names: set[str]) -> list[str]:
        return sorted(name for name in names if inputs.when_of(name) is not When.SCHEDULED)

    if own := on_loads(work):
        yield (
            f"After a rollback, Tableau runs this work by the clock alone, and no load starts it "
            f"or holds it back: {listed(own)}."
        )
    followers = {follower for name in work for follower in inputs.followers_of(name)}
    if others := on_loads(followers - work):
        yield (
            "Slotwise does not hear of Tableau's own runs as loads, so after a rollback they no "
            f"longer start the work that runs after this schedule's: {listed(others)}."
        )
