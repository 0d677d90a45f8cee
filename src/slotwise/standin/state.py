"""Everything that a running stand-in knows."""

import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from slotwise.standin.backgrounders import Backgrounders, Job
from slotwise.standin.estate import ConnectedApp, Content, Site, Token, User
from slotwise.standin.switches import Switches
from slotwise.standin.timetable import Timetable
from slotwise.standin.views import ViewCatalog


@dataclass(eq=False, slots=True)
class Session:
    user: User
    site: Site
    used_at: float
    token: Token | None = None  # if it was opened with one
    scopes: frozenset[str] | None = None  # if it was opened by a connected app
    key: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)


@dataclass(slots=True)
class StandInState:
    clock: Callable[[], float]
    switches: Switches
    backgrounders: Backgrounders
    timetable: Timetable
    view_catalog: ViewCatalog = field(default_factory=ViewCatalog)
    sites: dict[str, Site] = field(default_factory=dict)  # by content URL, in lower case
    users: list[User] = field(default_factory=list)
    tokens: list[Token] = field(default_factory=list)
    connected_apps: list[ConnectedApp] = field(default_factory=list)
    sessions: dict[str, Session] = field(default_factory=dict)  # by key
    call_times: dict[tuple[Site, str], deque[float]] = field(default_factory=dict)  # by limit

    def new_job(self, content: Content, priority: int) -> Job:
        plan = content.next_plans.popleft() if content.next_plans else content.plan
        return Job(content, plan, self.clock(), priority)

    def retains(self, job: Job) -> bool:
        return job.ended_at is None or self.clock() < job.ended_at + self.switches.job_retention_s
