"""Work that runs after a renamed task goes on as before."""

import pytest

from slotwise.core.model.clock import DAY
from tests.engine.test_renames import rename
from tests.support.loads import after, command, set_up


@pytest.mark.parametrize("keys", [{}, {"schedule": "nightly"}], ids=["on loads", "scheduled"])
def test_a_rename_neither_starts_a_follower_nor_loses_it(rig, keys):
    set_up(rig, {"a/load": command(), "b/next": after("a/load", **keys)})

    def started():
        return sum(run.started_at is not None for run in rig.runs("b/next"))

    rig.run_now("a/load")
    rig.wait(2 * DAY)
    before = started()
    rename(rig, "a/load", "a/build")
    rig.wait(60)
    assert started() == before > 0
    rig.run_now("a/build")
    rig.wait(3600)
    assert started() == before + 1
