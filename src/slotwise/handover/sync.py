"""Works out what to bring over from Tableau for the schedules that are cut over."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from slotwise.config.imported import content_id
from slotwise.config.keys import Body, Documents, Key
from slotwise.config.merging.values import ValueDifference
from slotwise.config.work import content_of
from slotwise.core.model.clock import Instant
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.imported_work import ImportedWork
from slotwise.handover.importer import Choices, Importer, LeftOut
from slotwise.handover.merging import Side
from slotwise.handover.reconciler import Reconciler, is_disabling
from slotwise.handover.survey import Progress, Survey, is_shared
from slotwise.handover.unused_rules import spare_tasks
from slotwise.store.import_records import ImportRecord

MANY = 10  # it asks before it disables more tasks than this,
FEW = 2  # or more than this, if they are over half of what Slotwise fires


@dataclass(frozen=True, slots=True)
class SyncPlan:
    edits: dict[Key, Body]
    ties: dict[Key, Body]  # the least of those edits: each task as it is, with its content's id
    held: list[Key]  # to be disabled, once an admin agrees
    conflicts: dict[Key, list[ValueDifference]]
    settled: dict[Key, Side]
    left_out: list[LeftOut]  # Tableau would run these, and they cannot be brought over
    untranslatable: dict[str, str]  # by id: what to say of a schedule whose times cannot be read
    unsure: list[Key]  # Tableau did not show enough of these to find every change
    records: list[ImportRecord]


def plan_sync(
    deployment: TableauDeployment,
    survey: Survey,
    imported_work: ImportedWork,
    now: Instant,
    progress: Progress,
    winner: Callable[[Key], Side | None] = lambda _: None,
    asked: Collection[str] = (),
) -> SyncPlan:
    """`asked` has the names of the tasks that an earlier sync held, and that await an answer."""
    stored = imported_work.documents
    reconciler = Reconciler(imported_work, now, winner)
    choices = Choices(imported_work.cut_over, is_reviewed=False)
    importer = Importer(survey, imported_work, reconciler, choices)
    importer.add_all(importer.read_schedules(deployment, progress), now, progress)

    edits = reconciler.documents
    disabled = [key for key in edits if key in stored and is_disabling(stored[key], edits[key])]
    unsure = [
        key
        for key in importer.covered
        if imported_work.runs_as_tableaus(key) and not reconciler.is_read_in_full(key)
    ]
    held = {key for key in unsure if key.name in asked}
    for key in _to_ask_about(disabled, asked, survey, imported_work):
        held.discard(key)
        if (side := winner(key)) is None:
            held.add(key)
            del edits[key]
            continue
        reconciler.settled[key] = side
        if side is Side.SLOTWISE:
            reconciler.keep_enabled(key)
    edits.update(spare_tasks(imported_work, edits, now))
    new_sites = {Key("site", key.site) for key in edits if key.site} - stored.keys()
    return SyncPlan(
        edits={key: {} for key in new_sites} | edits,
        ties=_ties(stored, edits),
        held=sorted(held),
        conflicts=reconciler.conflicts,
        settled=reconciler.settled,
        left_out=[it for it in importer.left_out if _needs_slotwise(it, imported_work)],
        untranslatable=importer.schedules.untranslatable,
        unsure=[*(it for it in unsure if it not in disabled), *importer.schedules.unread],
        records=reconciler.records(),
    )


def is_news(before: Body | None, after: Body) -> bool:
    """Whether an edit does more than tie a definition to what it already stands for."""
    return before is None or _without_ties(before) != _without_ties(after)


def _without_ties(body: Body) -> Body:
    imported = body.get("imported", {})
    return body | {"imported": imported.get("schedule") and (imported["schedule"], imported["id"])}


def _to_ask_about(
    keys: Sequence[Key], asked: Collection[str], survey: Survey, imported_work: ImportedWork
) -> list[Key]:
    """An admin who tidies Tableau up after a cutover does not mean the work to stop."""
    firing = sum(len(imported_work.firing(id)) for id in imported_work.cut_over)
    new = sum(key.name not in asked for key in keys)
    if new > MANY or new > max(FEW, firing / 2):
        return list(keys)

    def has_no_schedule(key: Key) -> bool:
        return is_shared(id := imported_work.schedule_id(key)) and id not in survey.schedules

    return [key for key in keys if key.name in asked or has_no_schedule(key)]


def _ties(stored: Documents, edits: Documents) -> dict[Key, Body]:
    ties = {}
    for key in edits.keys() & stored.keys():
        before, id = stored[key], content_id(edits[key])
        if id and id != content_of(before) and "content_id" not in before["imported"]:
            tie = before["imported"] | {"path": content_of(before), "content_id": id}
            ties[key] = before | {"imported": tie}
    return ties


def _needs_slotwise(left_out: LeftOut, imported_work: ImportedWork) -> bool:
    entry = left_out.entry
    is_ours = is_shared(entry.schedule_id) and imported_work.is_cut_over(entry.schedule_id)
    return entry.work.id in imported_work.by_id or (is_ours and entry.fires)
