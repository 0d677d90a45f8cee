"""The demo's content on the stand-in: what it reads, who owns it, and how much it is used."""

from collections import defaultdict
from random import Random

from slotwise.config.keys import Key
from slotwise.core.model.clock import DAY, Instant
from slotwise.demo import sample
from slotwise.replay.estate import Estate
from slotwise.standin import Database, Plan, StandIn, Table
from slotwise.standin.estate import Content, Site, User

MEMBER = "maria"  # she owns the board pack, and none of the tasks that feed it
MEMBER_SITE = "finance"
BOARD_PACK_TASKS = ("finance/gl-extract", "finance/exchange-rates")

_OWNERS = ("amir", "bea", "chen", "dara", "emil", "farah", "goran")
_DATABASES = {"finance": "fin", "marketing": "ads", "support": "helpdesk", "people": "hr"}
_VIEW = "Overview"
_AGE_S = 500 * DAY
_IDLE_DAYS = (45, 130, 130, 400)
_IDLE_EVERY = 5  # of the daily extracts that are in no chain
_IDLE_ON_PURPOSE = ("finance/year-end", "support/old-survey")
_VIEWED_SHARE = 0.8  # of the content in use, on any one day
_SOURCES_PER_DASHBOARD = 3

# What Tableau knows of the inputs of the tasks that are not generated.
_TABLES = {
    "analytics/clicks": "analytics.clicks",
    "analytics/orders": "analytics.orders analytics.customers",
    "analytics/returns": "analytics.returns",
    "analytics/stock": "analytics.stock",
    "analytics/targets": "analytics.targets",
    "analytics/customers": "analytics.customers",
    "finance/gl-extract": "gl.entries gl.accounts gl.cost_centres",
    "finance/exchange-rates": "treasury.rates",
}
_DATA_SOURCES = {
    "analytics/clicks-dashboard": "analytics/clicks",
    "analytics/orders-dashboard": "analytics/orders",
}
# Workbooks with no extract of their own, and the tasks of the data sources that they read.
_BOARD_PACK = "Finance/Board pack", BOARD_PACK_TASKS
_DASHBOARDS = {
    "Analytics/Stock levels": ("analytics/stock", "analytics/orders"),
    "Marketing/Ad spend today": ("marketing/live-ads", "marketing/live-traffic"),
}


class DemoContent:
    """Publishes each task's content, and the dashboards that read it."""

    def __init__(self, estate: Estate, tableau: StandIn, now: Instant) -> None:
        self._estate, self._tableau, self._now = estate, tableau, now
        self._random = Random(1)
        self._sites = [tableau.add_site(it) for it in sample.SITES]
        self._owners = [self._add_user(it, self._sites) for it in _OWNERS]
        self._in_use: list[Content] = []
        self.by_task: dict[str, Content] = {}
        self._publish_for_tasks()
        self._give_inputs()
        self.by_task["support/old-survey"].indexed = False  # so that its use is unknown
        idle = self._leave_idle()
        self._in_use += [it for it in dict.fromkeys(self.by_task.values()) if it not in idle]
        self._publish_overviews()
        for path, tasks in _DASHBOARDS.items():
            self._publish_dashboard(path, [self.by_task[it] for it in tasks])
        path, tasks = _BOARD_PACK
        self._board_pack = self._publish_dashboard(path, [self.by_task[it] for it in tasks])
        self._board_pack.owner = self._add_user(MEMBER, [self._board_pack.site])
        self.sandbox = self._publish(tableau.add_site("sales"), "workbook", "Sales/Sandbox", Plan())
        self._in_use.append(self.sandbox.reading(_table("sales", "sales.orders")))

    @property
    def address(self) -> str:
        """The board pack's, as a browser would show it."""
        site, name = self._board_pack.site.content_url, self._board_pack.url_name
        return f"{self._tableau.url}/#/site/{site}/views/{name}/{_VIEW}"

    def use(self, until: Instant) -> None:
        """Have most of the content in use viewed in the day before that time."""
        for content in self._in_use:
            if content.type != "flow" and self._random.random() < _VIEWED_SHARE:
                days_ago = (self._now - until) / DAY + self._random.random()
                self._tableau.view(content, days_ago=days_ago)

    def _add_user(self, name: str, sites: list[Site]) -> User:
        return self._tableau.add_user(name, sites, email=f"{name}@example.com").user

    def _publish(self, site: Site, type: str, path: str, plan: Plan) -> Content:
        add = {"datasource": site.add_datasource, "workbook": site.add_workbook}
        content = add.get(type, site.add_flow)(path, plan, owner=self._random.choice(self._owners))
        content.created_at = self._now - _AGE_S
        if type == "workbook":
            self._tableau.view_catalog.add_view(content, _VIEW)
        return content

    def _publish_for_tasks(self) -> None:
        published: dict[tuple[Site, str, str], Content] = {}
        for name, usual_s in self._estate.usual_s.items():
            body = self._estate.bodies[Key("task", name)]
            type = next(it for it in ("datasource", "workbook", "flow") if it in body)
            key = self._tableau.add_site(name.partition("/")[0]), type, body[type]
            if key not in published:  # a full and an incremental task share their content
                error = sample.BROKEN_ERROR if name == sample.BROKEN_TASK else None
                published[key] = self._publish(*key, Plan(usual_s, error))
                published[key].connections = [sample.connection_of(key[0].content_url)]
            self.by_task[name] = published[key]

    def _give_inputs(self) -> None:
        upstream = {name: [it] for name, it in _DATA_SOURCES.items()}
        for site, (_flow, sources, workbook) in sample.chain_steps(self._estate):
            upstream[f"{site}/{workbook}"] = [f"{site}/{it}" for it in sources]
        for name, content in self.by_task.items():
            site = content.site.content_url
            if name in upstream:
                content.reading(*(self.by_task[it] for it in upstream[name]))
            elif not content.reads:
                tables = _TABLES.get(name, f"{site}.{_subject_of(content)}")
                content.reading(*(_table(site, it) for it in tables.split()))

    def _leave_idle(self) -> list[Content]:
        """Give some extracts their last views long ago."""
        contents = map(self.by_task.__getitem__, sample.generated_daily_tasks(self._estate))
        daily = [it for it in contents if it.type != "flow"]
        idle = [*daily[::_IDLE_EVERY], *(self.by_task[it] for it in _IDLE_ON_PURPOSE)]
        for content in idle:
            self._tableau.view(content, 3, days_ago=self._random.choice(_IDLE_DAYS))
        return idle

    def _publish_overviews(self) -> None:
        """One for each subject that has several data sources in use."""
        by_subject = defaultdict(list)
        for it in self._in_use:
            if it.type == "datasource" and not it.name.startswith("Live"):
                by_subject[it.project.name, _subject_of(it)].append(it)
        for (project, subject), sources in by_subject.items():
            if len(sources) > 1:
                path = f"{project}/{subject.capitalize()} overview"
                self._publish_dashboard(path, sources[:_SOURCES_PER_DASHBOARD])

    def _publish_dashboard(self, path: str, sources: list[Content]) -> Content:
        workbook = self._publish(sources[0].site, "workbook", path, Plan()).reading(*sources)
        workbook.has_extract = False
        self._in_use.append(workbook)
        return workbook


def _subject_of(content: Content) -> str:
    return content.name.removeprefix("Live ").split()[0].lower()


def _table(site: str, name: str) -> Table:
    host = sample.host_of(site)
    return Database(_DATABASES.get(site, "dw"), host.scheme or "", host.name, host.port).table(name)
