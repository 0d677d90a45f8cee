"""A request to Tableau, the interface through which a site is called, and the paging of lists."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Protocol, TypeVar
from xml.etree.ElementTree import Element

from slotwise.tableau import wire
from slotwise.tableau.errors import Rejected, TableauRefused

MAX_PAGES = 200
METADATA_PATH = "/api/metadata/graphql"
USAGE_PATH = "/api/-/content/usage-stats"
_PAST_LAST_PAGE = 400006


class _Identified(Protocol):
    @property
    def id(self) -> str: ...


T = TypeVar("T")
Row = TypeVar("Row", bound=_Identified)


@dataclass(frozen=True, slots=True)
class Request(Generic[T]):
    """One REST call, and how to read its reply."""

    purpose: str  # completes "Tableau refused to ..."
    method: str
    path: str
    read: Callable[[Element], T]
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = field(default=None, repr=False)
    acts: bool = False  # it starts or stops work
    of_site: bool = True  # false for a path such as /schedules, which is the whole server's


@dataclass(frozen=True, slots=True)
class DownloadRequest(Request[bytes]):
    """A request whose reply is a file."""

    read: Callable[..., bytes] = field(default=bytes, init=False)
    magic: bytes = b""  # what such a file begins with


@dataclass(frozen=True, slots=True)
class JsonQuery(Request[bytes]):
    """A POST that only reads. Its body and its reply are JSON. Its path has no version or site."""

    method: str = field(default="POST", init=False)
    read: Callable[..., bytes] = field(default=bytes, init=False)
    body_type: ClassVar[str] = "application/json"
    reply_type: ClassVar[str] = "application/json"


@dataclass(frozen=True, slots=True)
class MetadataRequest(JsonQuery):
    purpose: str = field(default="query the Metadata API", init=False)
    path: str = field(default=METADATA_PATH, init=False)


@dataclass(frozen=True, slots=True)
class UsageRequest(JsonQuery):
    purpose: str = field(default="give usage statistics", init=False)
    path: str = field(default=USAGE_PATH, init=False)
    body_type = "application/vnd.tableau.usagestats.v1.BatchGetUsageRequest+json"
    reply_type = (
        "application/vnd.tableau.usagestats.v1.ContentItemUsageStatsList+json, application/json"
    )


JSON_QUERIES: Mapping[str, type[MetadataRequest | UsageRequest]] = {
    METADATA_PATH: MetadataRequest,
    USAGE_PATH: UsageRequest,
}


class SiteClient(ABC):
    """Makes calls to one site, through this process's own session or the leader's."""

    content_url: str

    @abstractmethod
    def call(self, request: Request[T]) -> T: ...

    def get(self, purpose: str, path: str, read: Callable[[Element], T]) -> T:
        return self.call(Request(purpose, "GET", path, read))

    def rows(
        self,
        purpose: str,
        path: str,
        read: Callable[[Element], list[Row]],
        query: Mapping[str, str] | None = None,
        page_size: int = 1000,
        *,
        of_site: bool = True,
    ) -> Iterator[Row]:
        """Yield each row of a paged list once. A page is fetched only when it is reached."""
        request = Request(
            purpose,
            "GET",
            path,
            lambda root: (read(root), wire.read_more_pages(root)),
            of_site=of_site,
        )
        seen: set[str] = set()
        for number in range(1, MAX_PAGES + 1):
            paging = {**(query or {}), "pageSize": str(page_size), "pageNumber": str(number)}
            try:
                page, more = self.call(replace(request, query=paging))
            except Rejected as error:
                if error.code == _PAST_LAST_PAGE and number > 1:  # the total counted too many
                    return
                raise
            fresh = [row for row in page if row.id not in seen]
            seen.update(row.id for row in fresh)
            yield from fresh
            if not (len(fresh) >= page_size if more is None else more):
                return
        raise TableauRefused(
            f"Asked to {purpose}, Tableau has over {MAX_PAGES * page_size:,} rows."
        )
