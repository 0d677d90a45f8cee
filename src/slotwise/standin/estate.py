"""What a Tableau holds: users, sites, projects and content."""

import re
import secrets
import uuid
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

ContentType: TypeAlias = Literal["datasource", "workbook", "flow"]
Path: TypeAlias = str | Sequence[str]
"""A path such as `Finance/Orders`, or a list of its parts if a name contains a slash."""


def new_id() -> str:
    return str(uuid.uuid4())


@dataclass(frozen=True, slots=True)
class Plan:
    """Scripts how long a job runs once a backgrounder has it, and how it ends."""

    duration_s: float = 0.0
    error: str | None = None
    held: bool = False  # it runs until it is released
    error_in_status_note: bool = False  # it fails under finish code 0
    omit_started_at: bool = False


@dataclass(eq=False, slots=True)
class User:
    name: str
    roles: "dict[Site, str]" = field(default_factory=dict, repr=False)  # for each site they are on
    server_admin: bool = False  # which makes them a member of every site
    email: str | None = None
    full_name: str | None = None
    password: str | None = field(default=None, repr=False)
    id: str = field(default_factory=new_id)

    def role_on(self, site: "Site") -> str | None:
        return "ServerAdministrator" if self.server_admin else self.roles.get(site)

    def belongs_to(self, site: "Site") -> bool:
        return self.role_on(site) is not None

    def administers(self, site: "Site") -> bool:
        return "Administrator" in (self.role_on(site) or "")

    def may_run(self, content: "Content") -> bool:
        return self.administers(content.site) or content.owner is self


@dataclass(eq=False, slots=True)
class ConnectedApp:
    """A connected app with direct trust. Whoever holds its secret can sign in as any user."""

    client_id: str = field(default_factory=new_id)
    secret_id: str = field(default_factory=new_id)
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(32), repr=False)
    withheld_scopes: set[str] = field(default_factory=set)  # not granted, even if asked for
    used_jwt_ids: set[str] = field(default_factory=set, repr=False)  # each JWT's id works once


@dataclass(eq=False, slots=True)
class Token:
    """A personal access token."""

    name: str
    user: User
    secret: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)


@dataclass(eq=False, slots=True)
class Project:
    name: str
    parent: "Project | None" = None
    id: str = field(default_factory=new_id)


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    required: bool = False
    id: str = field(default_factory=new_id)


@dataclass(frozen=True, slots=True)
class Connection:
    type: str  # the connector's class, such as `oracle`, `sqlserver` or `excel-direct`
    address: str = ""
    port: int | None = None
    user: str = ""
    id: str = field(default_factory=new_id)


@dataclass(frozen=True, slots=True)
class Database:
    name: str
    type: str = "postgres"  # the connector's class
    host: str = ""  # none for a file, or for a warehouse such as BigQuery
    port: int | None = None
    is_file: bool = False

    def table(self, name: str) -> "Table":
        """Return the table with a name such as `orders` or `sales.orders`."""
        schema, _, name = name.rpartition(".")
        return Table(self, schema, name)


@dataclass(frozen=True, slots=True)
class Table:
    database: Database
    schema: str
    name: str


@dataclass(frozen=True, slots=True)
class CustomSql:
    database: Database
    tables: tuple[Table, ...] = ()  # none if Tableau cannot parse the query


@dataclass(frozen=True, slots=True)
class VirtualConnection:
    name: str
    tables: tuple[Table, ...] = ()


Upstream: TypeAlias = "Table | CustomSql | VirtualConnection | Content"


@dataclass(eq=False, slots=True)
class Content:
    """A data source, workbook or flow."""

    type: ContentType
    name: str
    site: "Site" = field(repr=False)
    project: Project
    owner: User
    plan: Plan = Plan()
    next_plans: deque[Plan] = field(default_factory=deque)  # used up first, one for each job
    has_extract: bool = True
    bridge: bool = False
    outputs: dict[str, str] = field(default_factory=dict)  # names by id
    parameters: list[Parameter] = field(default_factory=list)
    connections: list[Connection] = field(default_factory=list)
    reads: list[Upstream] = field(default_factory=list, repr=False)  # into its extract, if any
    reads_live: list[Upstream] = field(default_factory=list, repr=False)  # a workbook's others
    writes: "list[Table | Content]" = field(default_factory=list, repr=False)  # a flow's outputs
    indexed: bool = True  # whether the Metadata API knows of it yet
    last_run_s: float = 0.0
    created_at: float | None = None
    republished_at: float | None = None
    refreshed_at: float | None = None
    used_at: float | None = None  # the last view or access, whatever became of the counters
    hits: list[float] = field(default_factory=list, repr=False)  # the times of those counted
    url_name: str = ""  # its `contentUrl`, which a rename leaves as it is
    number: int = 0  # in the address of its page
    id: str = field(default_factory=new_id)

    def reading(self, *upstream: Upstream) -> Self:
        """Add tables or published data sources to what it reads, and connect it to their hosts."""
        self.reads += upstream
        known = {(it.type, it.address, it.port) for it in self.connections}
        databases = (it.database for it in upstream if isinstance(it, Table | CustomSql))
        wanted = dict.fromkeys((it.type, it.host, it.port) for it in databases)
        self.connections += [Connection(*it) for it in wanted if it not in known]
        return self

    def writing(self, *outputs: "Table | Content") -> Self:
        """Add tables or published data sources to what a flow writes."""
        self.writes += outputs
        return self


@dataclass(eq=False, slots=True)
class ExtractTask:
    content: Content
    incremental: bool
    priority: int = 50
    failures: int = 0  # the consecutive failures that it reports; they do not stop it running
    suspended: bool = False  # as unused; only a person resumes it, and the API does not show it
    id: str = field(default_factory=new_id)


@dataclass(eq=False, slots=True)
class Site:
    content_url: str  # empty for the Default site
    owner: User  # of new content
    run_now_enabled: bool = True
    flows_enabled: bool = True
    active: bool = True  # false: suspended
    auto_suspend_refresh: bool = False  # of full refreshes, more than weekly, of unused content
    auto_suspend_days: int = 32
    projects: list[Project] = field(default_factory=list, repr=False)
    content: dict[str, Content] = field(default_factory=dict, repr=False)
    extract_tasks: dict[str, ExtractTask] = field(default_factory=dict, repr=False)
    hidden_tables: set[Table] = field(default_factory=set, repr=False)  # for want of permission
    _url_names: set[tuple[str, str]] = field(default_factory=set, repr=False)  # with their types
    _published: int = field(default=0, repr=False)
    id: str = field(default_factory=new_id)

    def add_datasource(
        self,
        path: Path,
        plan: Plan | None = None,
        *,
        owner: User | None = None,
        connections: Iterable[Connection] = (),
    ) -> Content:
        return self._publish("datasource", path, plan, owner, connections)

    def add_workbook(
        self,
        path: Path,
        plan: Plan | None = None,
        *,
        owner: User | None = None,
        connections: Iterable[Connection] = (),
    ) -> Content:
        return self._publish("workbook", path, plan, owner, connections)

    def add_flow(
        self,
        path: Path,
        plan: Plan | None = None,
        *,
        owner: User | None = None,
        connections: Iterable[Connection] = (),
        outputs: Iterable[str] = ("Output",),
        parameters: Iterable[str] = (),
        required_parameters: Iterable[str] = (),
    ) -> Content:
        flow = self._publish("flow", path, plan, owner, connections)
        flow.outputs = {new_id(): name for name in outputs}
        flow.parameters = [Parameter(name) for name in parameters]
        flow.parameters += [Parameter(name, required=True) for name in required_parameters]
        return flow

    def add_extract_task(self, content: Content, *, incremental: bool = False) -> ExtractTask:
        task = ExtractTask(content, incremental)
        self.extract_tasks[task.id] = task
        return task

    def project(self, path: Path) -> Project:
        """Return the project at `path`, creating it and its parents if necessary."""
        *above, name = _parts(path)
        parent = self.project(above) if above else None
        for project in self.projects:
            if project.name == name and project.parent is parent:
                return project
        self.projects.append(Project(name, parent))
        return self.projects[-1]

    def remove(self, content: Content) -> None:
        del self.content[content.id]
        self.extract_tasks = {
            id: task for id, task in self.extract_tasks.items() if task.content is not content
        }

    def _publish(
        self,
        type: ContentType,
        path: Path,
        plan: Plan | None,
        owner: User | None,
        connections: Iterable[Connection],
    ) -> Content:
        *projects, name = _parts(path)
        project = self.project(projects or ["Default"])
        content = Content(type, name, self, project, owner or self.owner, plan or Plan())
        content.connections = list(connections)
        self._published += 1
        content.number, plain = self._published, url_name_of(name)
        is_taken = (type, plain) in self._url_names
        content.url_name = f"{plain}_{content.number}" if is_taken else plain
        self._url_names.add((type, plain))
        self.content[content.id] = content
        return content


def url_name_of(name: str) -> str:
    return re.sub(r"[^\w-]", "", name, flags=re.ASCII) or "_"


def _parts(path: Path) -> Sequence[str]:
    return path.split("/") if isinstance(path, str) else path
