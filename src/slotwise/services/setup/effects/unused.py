"""What a new or stricter rule for unused content does to the refreshes under it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy

from slotwise.core.board import Board
from slotwise.core.content_map import ContentMap
from slotwise.core.lifecycle.slowing import WARNING_S, would_run_less
from slotwise.core.model.clock import NEVER, format_duration
from slotwise.core.model.setup import Kind, Setup, Task, UnusedRule
from slotwise.core.use_map import UNKNOWN, UseMap
from slotwise.plurals import pluralize
from slotwise.services.setup.effects.edit import Effect, PlannedEdit, effect, named


def unused_work_slowed(edit: PlannedEdit) -> Iterator[Effect]:
    """Each effect is that of one site's or one environment's rule."""
    by_rule: defaultdict[tuple[str, UnusedRule], list[Task]] = defaultdict(list)
    for task in edit.new.tasks.values():
        rule = edit.new.unused_rule(task)
        if rule and task.kind is Kind.EXTRACT and _is_stricter(rule, _rule_in(edit.old, task)):
            subject = task.site if task.site in edit.new.unused_rules else task.environment
            by_rule[subject, rule].append(task)
    if by_rule:
        board = _board_after(edit)
        uses = UseMap(board)
        for (subject, rule), tasks in by_rule.items():
            yield _describe(edit, board, uses, subject, rule, tasks)


def _rule_in(setup: Setup, task: Task) -> UnusedRule | None:
    if task.environment in setup.environments:
        return setup.unused_rule(task)
    return setup.unused_rules.get(task.site)


def _is_stricter(rule: UnusedRule, old: UnusedRule | None) -> bool:
    return old is None or rule.after_s < old.after_s or rule.every_s > old.every_s


def _board_after(edit: PlannedEdit) -> Board:
    """The live state under the new set-up, since the same edit may exempt tasks. Only read it."""
    board = copy(edit.live.board)
    board.setup, board.input_map = edit.new, edit.input_maps[1]
    board.content_map = ContentMap(board.content_map.by_key, board.input_map)
    return board


def _describe(
    edit: PlannedEdit,
    board: Board,
    uses: UseMap,
    subject: str,
    rule: UnusedRule,
    tasks: Sequence[Task],
) -> Effect:
    found = [(it, uses.of(it, rule.after_s)) for it in tasks]
    idle = [
        task
        for task, use in found
        if not use.exemption and (use.idle_since or NEVER) + rule.after_s <= board.now + WARNING_S
    ]
    slowed = [it for it in idle if would_run_less(board, it, rule)]
    is_stopped = rule.every_s == NEVER
    pace = "no longer run" if is_stopped else f"run only every {format_duration(rule.every_s)}"
    sentences = [
        f"In {subject}, refreshes that nobody has used for {format_duration(rule.after_s)} will "
        f"{pace}, after their owners have had {format_duration(WARNING_S)} of warning.",
        f"As things stand, that {'stops' if is_stopped else 'slows'} "
        + (f"{pluralize(len(slowed), 'task')}: {named(edit, slowed)}." if slowed else "no task."),
    ]
    if theirs := sum(map(board.setup.is_left_to_tableau, idle)):
        sentences.append(f"It may apply to {theirs:,} more once Slotwise takes over from Tableau.")
    if unknown := sum(use.exemption in UNKNOWN for _, use in found):
        sentences.append(f"The use of {pluralize(unknown, 'task')} is not known yet.")
    return effect("unused", subject, len(slowed), " ".join(sentences))
