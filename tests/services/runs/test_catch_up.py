from contextlib import closing

import pytest

from slotwise.core.model.refusals import Conflict
from slotwise.services.backend import Backend
from slotwise.services.runs import actions
from tests.support.editing import ADMIN
from tests.support.rig import Rig, at, extract, tableau


def test_watched_work_is_refused_and_does_not_hold_back_the_rest(database):
    rig = Rig(database)
    tasks = {f"a/{it}": extract(environment=it, schedule="s") for it in ("prod", "other")}
    rest = {
        "schedules": {"s": {"daily": "01:00"}},
        "environments": {"other": tableau(url="https://other.invalid")},
    }
    rig.apply(tasks, **rest)
    rig.crash(until=at("12:00"))
    rig.apply(tasks, prod=tableau(watch_only=True), **rest)
    with closing(Backend(database)) as backend:
        assert [run.name for run in actions.preview_catch_up(backend, ADMIN)] == ["a/other"]
        with pytest.raises(Conflict, match="prod is watch-only"):
            actions.preview_catch_up(backend, ADMIN, environment="prod")
