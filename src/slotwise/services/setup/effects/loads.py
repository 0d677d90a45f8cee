"""What an edit does to the work that runs on loads."""

from collections.abc import Iterator, Sequence

from slotwise.config.inputs import idle_keys
from slotwise.config.keys import Documents, with_edits
from slotwise.config.planning import Change, edits_of
from slotwise.core.input_map import InputMap
from slotwise.core.model.setup import When
from slotwise.services.setup.effects.edit import Effect, PlannedEdit, count_work, effect, named


def site_waits_for_loads(edit: PlannedEdit) -> Iterator[Effect]:
    for site in edit.sites_with_new_when():
        was, inputs = edit.input_maps
        when = edit.new.default_when.get(site, When.SCHEDULED)
        asked = [it for it in edit.work_of(site) if inputs.asked_for.get(it.name) is when]
        changed = [it for it in asked if was.asked_for.get(it.name) is not when]
        waiting = [it for it in changed if inputs.inputs_of(it.name).known]
        unknown = [
            it
            for it in changed
            if (own := inputs.inputs_of(it.name)).is_from_tableau and not own.known
        ]
        sentences = []
        if waiting:
            which = "any of the inputs" if when is When.ANY_LOADED else "all the inputs"
            sentences.append(
                f"In {site}, {count_work(waiting)} will then wait for a load of {which}: "
                f"{named(edit, waiting)}."
            )
        if unscheduled := [it for it in waiting if it.schedule is None]:
            sentences.append(
                f"Loads will start {count_work(unscheduled)} with no schedule: "
                f"{named(edit, unscheduled)}."
            )
        if unknown:
            sentences.append(
                f"No input is known yet for {count_work(unknown)} of {site}, which will wait for "
                f"loads once Tableau has listed some: {named(edit, unknown)}."
            )
        if sentences:
            yield effect("waits_for_loads", site, len(waiting) + len(unknown), " ".join(sentences))


def site_ignores_loads(edit: PlannedEdit) -> Iterator[Effect]:
    for site in edit.sites_with_new_when():
        was, inputs = edit.input_maps
        left = [
            it
            for it in edit.work_of(site)
            if was.when_of(it.name) is not When.SCHEDULED and it.name not in inputs.asked_for
        ]
        if not left:
            continue
        text = f"In {site}, {count_work(left)} will no longer wait for loads."
        if stopped := [it for it in left if it.schedule is None]:
            text += (
                f" With no schedule, {count_work(stopped)} will then run only when asked: "
                f"{named(edit, stopped)}."
            )
        yield effect("ignores_loads", site, len(left), text)


def work_left_unstarted(edit: PlannedEdit) -> Iterator[Effect]:
    """Work loses its `when` or its last input, and has no schedule to fall back on."""
    was, inputs = edit.input_maps
    told = edit.sites_with_new_when()
    stopped = [
        work
        for work in filter(None, map(edit.new.find, was.asked_for))
        if work.enabled and work.schedule is None and work.site not in told
        if work.load_rule.when in (None, When.SCHEDULED)  # any other is an idle key
        if _expects_loads(was, work.name) and not _expects_loads(inputs, work.name)
    ]
    if stopped:
        text = (
            f"With no schedule and no loads to go by, {count_work(stopped)} will then run only "
            f"when asked, or as a step of a chain: {named(edit, stopped)}."
        )
        yield effect("never_starts", "", len(stopped), text)


def keys_left_idle(edit: PlannedEdit) -> Iterator[Effect]:
    yield from idle_effects(edit.old_documents, edit.changes)


def idle_effects(current: Documents, changes: Sequence[Change]) -> list[Effect]:
    """Point out the keys that the changes set, and that do nothing."""
    before = {it.key: it.before or {} for it in changes}
    return [
        effect("idle_key", key.name, 1, problem.message)
        for key, problem in idle_keys(before, with_edits(current, edits_of(changes)), before)
    ]


def _expects_loads(inputs: InputMap, name: str) -> bool:
    if name not in inputs.asked_for:
        return False
    own = inputs.inputs_of(name)
    return bool(own.known) or own.is_from_tableau
