"""The terms in which `routes/*.py` say who may use each route."""

from dataclasses import dataclass, field

# All have their role in the one hidden site, but for the outsider, who is a member of another.
# The neighbour is a member who does not own the tasks.
EVERYONE = ("stranger", "outsider", "neighbour", "viewer", "owner", "manager", "admin")

PUBLIC = EVERYONE
ANYONE = EVERYONE[1:]
# An API client with the role `caller`, of that site and its source. Routes are closed to it unless
# they name it.
CALLER = ("caller",)
MEMBER = ("neighbour", "owner", "manager", "admin")
VIEWER = EVERYONE[3:]
OWNER = EVERYONE[4:]
MANAGER = EVERYONE[5:]
ADMIN = EVERYONE[6:]

# What paths, queries and bodies may name. A path's own `{name}` is the task, unless `url` is given.
SITE, TASK, CHAIN = "hushed", "payroll", "monthend"
SPARE_TASK = "bonuses"  # in no chain, so that it can be deleted
WORK = f"{SITE}/{TASK}"
ENVIRONMENT, SPARE_ENVIRONMENT, TABLEAU = "etl", "spare", "prod"
SOURCE, SPARE_SOURCE = "strongroom", "spare-source"  # only the owner's work uses the first
TABLE = f"{SOURCE}/bullion"
SCHEDULE, SPARE_SCHEDULE = "yearly", "unused"
SPARE_CALENDAR = "spare-calendar"
USER, CLIENT = "zebedee", "pipeline"
# The owner's workbook and the neighbour's both read a data source that the owner's task refreshes.
PROJECT, WORKBOOK, DATASOURCE, NEIGHBOURS_WORKBOOK = "treasury", "dividends", "ingots", "allotment"
WORKBOOK_ID = "5ec2e7ed-0000-4000-8000-000000000001"
NEIGHBOURS_WORKBOOK_ID = "5ec2e7ed-0000-4000-8000-000000000002"
RUN, LIVE_RUN = "{run_id}", "{live_run_id}"  # one that failed, and one that waits


@dataclass(frozen=True)
class Route:
    method: str
    path: str  # as the application declares it
    allowed: tuple[str, ...]
    url: str = ""
    query: dict = field(default_factory=dict)
    json: object = None
    form: dict | None = None
    # What the least of the allowed get, if it is not a success. It shows that they were let in.
    status: int | None = None
    case: str = ""  # names a further row of one route, where what is asked decides who may ask

    @property
    def declared(self):
        return f"{self.method} {self.path}"

    def __str__(self):
        return f"{self.declared} ({self.case})" if self.case else self.declared
