"""What only one run may have at a time, in any environment: a task, a target, a serial schedule."""

from typing import Literal, TypeAlias

from slotwise.core.model.runs import Run

Turn: TypeAlias = tuple[Literal["task", "target", "serial"], str]


def turns_of(run: Run) -> list[Turn]:
    turns: list[Turn] = [("task", run.name)]
    if run.target:
        turns.append(("target", run.target))
    if run.serial:
        turns.append(("serial", run.serial))
    return turns


class Turns:
    def __init__(self) -> None:
        self.holders: dict[Turn, Run] = {}

    def take(self, run: Run) -> None:
        for turn in turns_of(run):
            self.holders[turn] = run

    def give_up(self, run: Run) -> list[Turn]:
        turns = turns_of(run)
        for turn in turns:
            del self.holders[turn]
        return turns

    def awaited_by(self, run: Run) -> Turn | None:
        """One of the run's turns that another run has."""
        if self.holders:
            for turn in turns_of(run):
                if turn in self.holders:
                    return turn
        return None
