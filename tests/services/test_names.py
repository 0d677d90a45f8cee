import pytest

from slotwise.core.model.setup import Chain, Kind, Setup, Step, Task
from slotwise.services.access import Caller
from slotwise.services.names import expand_to_run

TASKS = {
    name: Task(name, "s", "etl", Kind.COMMAND, enabled=name != "s/disabled")
    for name in ("s/disabled", "s/load", "s/other")
}
SETUP = Setup(tasks=TASKS, chains={"s/chain": Chain("s/chain", "s", (Step(("s/load",)),))})


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        (["s/*"], ["s/chain", "s/other"]),
        (["s/l*"], ["s/load"]),
        (["s/chain", "s/load", "s/disabled"], ["s/chain", "s/load", "s/disabled"]),
    ],
)
def test_a_glob_runs_neither_disabled_work_nor_the_steps_of_a_chain_it_runs(patterns, names):
    found = expand_to_run(SETUP, Caller("admin", is_admin=True), patterns)
    assert [work.name for work in found] == names
