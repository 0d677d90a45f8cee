"""Refreshes on the rig, with content whose use the test decides, and the pages that show them."""

from slotwise.core.lifecycle import content
from slotwise.core.model.clock import DAY, HOUR
from slotwise.core.model.content import (
    ContentKey,
    ContentLineage,
    ContentType,
    Count,
    ListedContent,
)
from slotwise.core.model.hosts import Connections
from slotwise.services.backend import Backend
from slotwise.store.cluster.requests import SeedDurations
from tests.support import loads
from tests.support.rig import Rig, extract, tableau

WEEKLY = {"after": "32d", "every": "7d"}
SCHEDULES = {
    "nightly": {"daily": "05:00"},
    "evening": {"daily": "19:00"},
    "hourly": {"every": "1h"},
    "weekdays": {"cron": "0 5 * * 1-5"},
    "monthly": {"cron": "0 5 15 * *"},
    "off": {"daily": "05:00", "enabled": False},
}


def refresh(datasource, schedule="nightly", **keys):
    return extract(datasource, **({"schedule": schedule} if schedule else {}), **keys)


class IdleEstate:
    """Each data source's id is its name, and each refresh takes an hour unless the test says."""

    def __init__(self, database, now=None):
        self.rig, self.backend = Rig(database, now), Backend(database)
        self.rig.world.takes_s.default_factory = lambda: HOUR
        self._views = {}

    def close(self):
        self.backend.close()

    def set_up(self, tasks, *, rule=None, prod=None, **sections):
        keys = {"poll_every": "1h", **({"unused": rule} if rule else {}), **(prod or {})}
        self.tasks = tasks
        loads.set_up(self.rig, tasks, prod=tableau(**keys), schedules=SCHEDULES, **sections)

    def discover(self, idle_days=None, *, followed=(), reads=None, uncounted=(), untimed=()):
        """Take in the content and its first counts. It has been idle for 40 days unless listed."""
        rig, board = self.rig, self.rig.engine.board
        refreshes = {
            name: it["datasource"] for name, it in self.tasks.items() if "datasource" in it
        }
        for name, id in refreshes.items():
            target = board.setup.tasks[name].target
            board.note_on_task(name).connections = Connections((), target, id, id, rig.now)
        board.map_sources()
        board.map_inputs()
        keys = {ContentKey("prod", name.partition("/")[0], id) for name, id in refreshes.items()}
        for site in {it.site for it in keys}:
            listed = [
                ListedContent(id, ContentType.DATASOURCE, id, id, is_followed=id in followed)
                for id in sorted(it.id for it in keys if it.site == site)
            ]
            content.learn_list(board, "prod", site, listed)
        lineage = {it: ContentLineage(reads=(reads or {}).get(it.id, ())) for it in keys}
        content.learn_lineage(board, lineage)
        self._views = {it: 5 for it in keys if it.id not in uncounted}
        self.count(lambda id: {(idle_days or {}).get(id, 40) * DAY: 0})
        timed = [it for it in refreshes if it not in untimed]
        rig.ask(SeedDurations([(it, rig.world.takes_s[it], rig.now - 60 * DAY) for it in timed]))

    def count(self, recent_of=lambda id: {}):
        board = self.rig.engine.board
        board.now = self.rig.now
        counts = {it: Count((n,), recent_of(it.id)) for it, n in self._views.items()}
        content.learn_counts(board, counts)
        for site in {it.site for it in self._views}:
            content.readings_of(board, "prod", site).counted_at = self.rig.now
        board.map_inputs()  # so that the engine looks again, even if no count has changed
        self.rig.settle()

    def view(self, id):
        self._views = {key: n + (key.id == id) for key, n in self._views.items()}
        self.count()

    def pass_days(self, days, each_day=lambda: None):
        for _ in range(days):
            each_day()
            self.rig.wait(DAY)
            self.count()
