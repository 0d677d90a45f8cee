"""What a dry run says of a new or stricter rule for unused content."""

from contextlib import closing

import pytest

from slotwise.config.keys import Key
from slotwise.config.planning import plan_edit
from slotwise.core.input_map import lineage_target
from slotwise.core.lifecycle import content
from slotwise.core.model.clock import DAY
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentState,
    ContentType,
    ListedContent,
    Use,
)
from slotwise.core.model.lineage import Lineage
from slotwise.services.backend import Backend
from slotwise.services.setup.effects import large_effects
from slotwise.store.stored_state import save_changes
from tests.support.editing import ADMIN
from tests.support.rig import Rig, extract, tableau

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

SITE = Key("site", "a")
IDLE_DAYS = {"daily": 50, "weekly": 50, "recent": 20, "theirs": 50}


@pytest.fixture
def effects(database):
    """The environment slows what has been unused for 60 days, to once a week."""
    rig = Rig(database)
    tasks = {f"a/{name}": extract(schedule="daily") for name in IDLE_DAYS}
    tasks["a/weekly"]["schedule"] = "weekly"
    tasks["a/theirs"]["imported"] = {"environment": "prod", "schedule": "1", "id": "1"}
    tasks["a/uncounted"] = extract(schedule="daily")
    schedules = {"daily": {"daily": "05:00"}, "weekly": {"weekly": "05:00", "days": "mon"}}
    rig.apply(tasks, schedules=schedules, prod=tableau(unused={"after": "60d", "every": "7d"}))
    board = rig.board()
    for id, days in IDLE_DAYS.items():
        key, listed = ContentKey("prod", "a", id), ListedContent(id, ContentType.DATASOURCE, id, id)
        use = Use(rig.now - days * DAY, None, (1,))
        target = lineage_target(board.setup.tasks[f"a/{id}"])
        board.change_task(f"a/{id}").lineage = Lineage(target, rig.now, id)
        board.set_content({key: ContentState(key, listed, ContentLineage(), use)})
    content.readings_of(board, "prod", "a").counted_at = rig.now
    with database.write() as transaction:
        save_changes(transaction, board.changes)

    def effects(after, every, spared=()):
        current = backend.documents()
        edits = {key: current[key] | {"unused": False} for key in current if key.name in spared}
        edits[SITE] = {"unused": {"after": after, "every": every}}
        return large_effects(backend, ADMIN, plan_edit(current, edits))

    with closing(Backend(database)) as backend:
        yield effects


def test_a_stricter_rule_says_which_tasks_would_run_less(effects):
    [slower] = effects("32d", "7d")
    assert (slower.kind, slower.subject, slower.count) == ("unused", "a", 1)
    assert slower.text == (
        "In a, refreshes that nobody has used for 32d will run only every 7d, after their owners "
        "have had 3d of warning. As things stand, that slows 1 task: a/daily. It may apply to 1 "
        "more once Slotwise takes over from Tableau. The use of 1 task is not known yet."
    )
    assert "stops 2 tasks: a/daily, a/weekly." in effects("32d", "never")[0].text
    assert "stops no task." in effects("60d", "never")[0].text
    assert effects("32d", "never", spared=["a/weekly"])[0].count == 1


def test_the_same_rule_or_a_milder_one_is_an_ordinary_edit(effects):
    assert effects("60d", "7d") == effects("90d", "1d") == []
