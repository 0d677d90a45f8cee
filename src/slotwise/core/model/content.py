"""What a Tableau site holds, whether or not a task refreshes it, and how it is used.

The names and defaults of these fields are stored, so changing one needs a migration.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from slotwise.core.model.clock import DAY, Instant
from slotwise.core.model.lineage import RemoteContent, RemoteTable

# How far back Tableau's statistics look. Each is the shortest time that its period can stand for,
# so that content never seems idle for too long.
PERIODS_S = (14 * DAY, 28 * DAY, 89 * DAY, 365 * DAY)


class ContentType(StrEnum):
    DATASOURCE = "datasource"
    WORKBOOK = "workbook"
    FLOW = "flow"


class ContentKey(NamedTuple):
    environment: str
    site: str
    id: str


@dataclass(frozen=True, slots=True)
class ListedView:
    id: str
    name: str
    url_name: str = ""  # the last part of its address


@dataclass(frozen=True, slots=True)
class ListedContent:
    """A data source, a workbook or a flow, as Tableau lists it."""

    id: str
    type: ContentType
    path: str  # its projects and its name
    name: str
    owner_id: str | None = None
    owner: str | None = None  # the user's name in Tableau
    owner_email: str | None = None
    url_name: str = ""  # its part of a view's address
    number: str = ""  # in the address of its own page
    views: tuple[ListedView, ...] = ()
    changed_at: Instant | None = None  # by being published, or perhaps by a refresh
    stamp: float | None = None  # that time by Tableau's clock, which no change of ours moves
    is_followed: bool | None = False  # by a subscription or an alert; None if Tableau does not say


@dataclass(frozen=True, slots=True)
class ContentLineage:
    """Where the data comes from that someone sees who opens the content."""

    extracts: tuple[RemoteContent, ...] = ()  # its own, if it has one, and those that it reads live
    tables: tuple[RemoteTable, ...] = ()  # those that it reads live
    reads: tuple[str, ...] = ()  # the ids of the extracts and flows that feed it in any way
    problem: str = ""  # a sentence on why it may be incomplete
    has_all_links: bool = True  # false: it may read other content too


@dataclass(frozen=True, slots=True)
class Count:
    """What Tableau's counters say of one item now. Unlike the others here, it is not stored."""

    totals: tuple[int, ...]  # each counts since it was last reset, and comes in a fixed order
    # If Tableau says so: the uses since the first total was reset, by the seconds looked back.
    recent: Mapping[float, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Use:
    idle_since: Instant  # nobody has used it since
    used_at: Instant | None = None  # when a use was last noticed
    totals: tuple[int, ...] | None = None  # None while Tableau gives no count
    is_guess: bool = False  # nothing shows a use at `idle_since`, where the counting only began


@dataclass(frozen=True, slots=True)
class ContentState:
    key: ContentKey
    listed: ListedContent
    lineage: ContentLineage | None = None
    use: Use | None = None
    told_failing: bool = False  # its owner has heard of a failure upstream, and not of its end

    @property
    def name(self) -> str:
        return f"{self.key.site}/{self.listed.path}"

    @property
    def site(self) -> str:
        return self.key.site

    @property
    def has_all_links(self) -> bool:
        return self.lineage is not None and self.lineage.has_all_links


@dataclass(slots=True)
class SiteReadings:
    """When all of a site's content was last read, in each way."""

    listed_at: Instant | None = None
    described_at: Instant | None = None
    counted_at: Instant | None = None
    problem: str = ""  # why the last reading failed; it names nothing
