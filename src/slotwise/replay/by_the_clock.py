"""Takes the waits for data out of a past period, for the replays that ask only about the queue."""

from collections.abc import Sequence
from dataclasses import replace

from slotwise.core.model.runs import Run
from slotwise.core.model.setup import LoadRule, Setup


def without_when(setup: Setup) -> Setup:
    """The set-up with no work that loads start or hold back."""
    return replace(
        setup,
        default_when={},
        tasks={
            name: replace(it, load_rule=_unwaiting(it.load_rule))
            for name, it in setup.tasks.items()
        },
        chains={
            name: replace(it, load_rule=_unwaiting(it.load_rule))
            for name, it in setup.chains.items()
        },
    )


def without_waits_for_data(runs: Sequence[Run]) -> list[Run]:
    """The runs, as if each that waited for data had been queued when that wait ended."""
    released_at = {run.id: run.released_at for run in runs if run.released_at}

    def moved(run: Run) -> Run:
        at = released_at.get(run.coalesced_into or run.id, run.queued_at)
        return replace(run, queued_at=at) if at > run.queued_at else run

    return [moved(run) for run in runs]


def _unwaiting(rule: LoadRule) -> LoadRule:
    return replace(rule, when=None) if rule.when else rule
