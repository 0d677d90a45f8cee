"""Lists what was made or changed on each side between a cutover and its rollback."""

from collections.abc import Iterator, Mapping, Sequence

from slotwise.handover.journal import Piece, ScheduleRecord
from slotwise.handover.preview import Plan


def changes_in_tableau(
    record: ScheduleRecord, work: Mapping[str, Sequence[Piece]]
) -> Iterator[str]:
    """`work` is what each of Tableau's schedules has now, by the schedule's id."""
    before, now = ({it.id: it for it in each} for each in (record.work, work.get(record.id, ())))
    anywhere = {it.id for pieces in work.values() for it in pieces}
    new = [piece for id, piece in now.items() if id not in before]
    for id, piece in before.items():
        if id in now:
            if now[id].source != piece.source:
                yield f"Changed in Tableau: {now[id]}"
        elif id in anywhere:
            yield f"Moved to another schedule in Tableau: {piece}"
        elif again := next((it for it in new if str(it) == str(piece)), None):
            new.remove(again)
            yield f"Published again in Tableau: {piece}"
        else:
            yield f"Gone from Tableau: {piece}"
    yield from (f"New in Tableau: {piece}" for piece in new)


def changes_in_slotwise(record: ScheduleRecord, plans: Mapping[str, Plan]) -> Iterator[str]:
    edited = plans[record.id].edited if record.id in plans else []
    yield from (f"Changed in Slotwise, and not in Tableau: {name}" for name in edited)
    was_here = {it.id for it in record.work}
    deleted = was_here - {id for each in plans.values() for id in each.held}
    for piece in (piece for each in plans.values() for piece in each.work):
        if piece.id in deleted:
            yield f"Deleted in Slotwise, and still in Tableau: {piece}"
